"""The reference for an export with other input sizes: the original, with the operators that follow them rewritten.

LiteRT cannot run the file as it is at those sizes, or it pools only a part of the image. So the validator checks that
the export computes what LiteRT makes of the rewritten operators. It takes the rewriting itself on trust.
"""

from copy import copy
from typing import Any

import numpy as np

from tflite2tf.backends.tflite.options import write_options
from tflite2tf.ir import Graph, Model, Node, Value, dims
from tflite2tf.ir.copying import copy_model
from tflite2tf.ir.graph import TensorOrigin
from tflite2tf.options import Options
from tflite2tf.passes.input_shapes import set_input_shapes
from tflite2tf.passes.new_sizes import FOLLOWING
from tflite2tf.passes.references import with_plain_names
from tflite2tf.planning import cut_down
from tflite2tf_schema.tflite import bindings, items

RESIZED_NOTE = "LiteRT was given the original with the same operators rewritten for the new sizes"
_NEW_TENSOR = b"tflite2tf/for the new sizes"
_LAST_SHORT_CODE = 127  # of the older, 8-bit field for an operator's code


def resized_part(original: Model, options: Options) -> Model | None:
    """Returns what the options keep of the original, at their sizes; or None if no operator had to be rewritten."""
    if not options.input_shape:
        return None
    shapes = dict(with_plain_names(original, options).input_shape)
    part = set_input_shapes(cut_down(copy_model(original), options), shapes)
    if not is_rewritten(part):
        return None
    for graph in part.graphs:
        _number_new_tensors(graph, _subgraph_of(graph, original))
    return part


def is_rewritten(part: Model) -> bool:
    return any(note.startswith(FOLLOWING) for note in part.notes)


def _has_changed(node: Node) -> bool:
    if node.file_table is None or node.options is not node.imported_options:
        return True
    implied = node.implied_operand  # the shape of a RESHAPE that has it among its options
    return any(_is_new(value) for value in node.operands if implied is None or value.constant is not implied)


def _is_new(value: Value) -> bool:
    return value.origin is None or value.origin.subgraph < 0 or value.origin.file_table.name == _NEW_TENSOR


def _subgraph_of(graph: Graph, original: Model) -> int:
    return next(index for index, other in enumerate(original.graphs) if other.file_table is graph.file_table)


def _number_new_tensors(graph: Graph, subgraph: int) -> None:
    """Gives each an index behind the file's own, since the validator knows every tensor by its index."""
    new_values = [value for value in graph.values() if _is_new(value)]
    for index, value in enumerate(new_values, len(items(graph.file_table.tensors))):
        assert value.dtype is not None
        default_shape = tuple(size if isinstance(size, int) else 1 for size in value.shape or ())
        record = bindings.TensorT(name=_NEW_TENSOR)
        if value.origin:
            default_shape, record.quantization = value.origin.default_shape, value.origin.file_table.quantization
        value.origin = TensorOrigin(subgraph, index, value.dtype, value.shape, default_shape, record)


def write_rewritten(record: Any, part: Model, original: Model, file_operators: list[Any]) -> None:
    """Puts the part's operators and shapes into a copy of the file's record. Its tensors keep their indices."""
    for graph in part.graphs:
        index = _subgraph_of(graph, original)
        subgraph, operators = record.subgraphs[index], file_operators[index]
        subgraph.tensors = list(items(subgraph.tensors))
        for value in graph.values():
            if value.tensor_index >= len(subgraph.tensors):
                subgraph.tensors.append(_new_tensor(record, value))
            if value.constant is None:
                _write_shape(subgraph.tensors[value.tensor_index], value)
        subgraph.operators = [
            operators[node.position[1]] if node.position and not _has_changed(node) else _new_operator(record, node)
            for node in graph.nodes
            if node.op != "Const"
        ]


def _new_tensor(record: Any, value: Value) -> Any:
    assert value.origin is not None
    tensor = bindings.TensorT(list(value.origin.default_shape), getattr(bindings.TensorType, str(value.dtype).upper()))
    tensor.quantization = value.origin.file_table.quantization
    if value.constant is not None:
        tensor.buffer = len(record.buffers)
        record.buffers.append(bindings.BufferT(np.frombuffer(value.constant.numpy().tobytes(), np.uint8)))
    return tensor


def _write_shape(tensor: Any, value: Value) -> None:
    """XNNPACK goes by the recorded shapes, so they must fit the rewritten operators. A free size keeps its old one."""
    recorded = list(items(tensor.shape))
    if value.shape is None or len(value.shape) != len(recorded):
        return
    tensor.shape = [size if isinstance(size, int) else int(old) for size, old in zip(value.shape, recorded)]
    signature = [size if isinstance(size, int) else -1 for size in value.shape]
    tensor.shapeSignature = None if dims.is_static(value.shape) else signature


def _new_operator(record: Any, node: Node) -> Any:
    operator = copy(node.file_table) if node.file_table else bindings.OperatorT(len(record.operatorCodes))
    if node.file_table is None:
        code = getattr(bindings.BuiltinOperator, node.op)
        record.operatorCodes.append(bindings.OperatorCodeT(min(code, _LAST_SHORT_CODE), None, node.version, code))
    operator.inputs = [-1 if value is None else value.tensor_index for value in node.inputs]
    operator.outputs = [value.tensor_index for value in node.outputs]
    write_options(operator, node, [])
    return operator
