"""One graph as a subgraph's tensors and operators."""

from copy import copy
from typing import Any

import numpy as np

from tflite2tf.backends.tflite.options import write_options
from tflite2tf.backends.tflite.tables import Tables
from tflite2tf.ir import Graph, Model, Node, Quantization, Value
from tflite2tf_schema.tflite import bindings, items


def _scale_tensors(tensor: Any) -> list[int]:
    """Blockwise quantization keeps its scales and zero points in other tensors."""
    details = tensor.quantization and tensor.quantization.details
    return [index for index in (details.scales, details.zeroPoints) if index >= 0] if hasattr(details, "scales") else []


class SubgraphWriter:
    def __init__(self, graph: Graph, tables: Tables, as_read: bool) -> None:
        self._tables, self._is_as_read = tables, as_read
        self.file_table = copy(graph.file_table) if graph.file_table else bindings.SubGraphT(name=graph.name or None)
        tensors, slots = self._place_values(graph)
        needed = {*slots.values(), *(index for node in graph.nodes for index in _scratch_operands(node).values())}
        needed.update([index for slot in needed for index in _scale_tensors(tensors[slot])])
        kept = [slot for slot in range(len(tensors)) if as_read or slot in needed]
        self._new_index = {slot: index for index, slot in enumerate(kept)}
        self.indices = {value: self._new_index[slot] for value, slot in slots.items()}
        self.file_table.tensors = [_with_scale_tensors(tensors[slot], self._new_index) for slot in kept]
        self.file_table.inputs = [self.indices[value] for value in graph.inputs]
        self.file_table.outputs = [self.indices[value] for value in graph.outputs]
        self.file_table.operators = [self._operator(node) for node in graph.nodes if node.op != "Const"]

    def _place_values(self, graph: Graph) -> tuple[list[Any], dict[Value, int]]:
        """The original tensors, each replaced by the value that it became, and then a tensor for each new value."""
        tensors = list(self.file_table.tensors or ())
        free = {tensor: slot for slot, tensor in enumerate(tensors)}
        implied = {node.input(1) for node in graph.nodes if _has_implied_shape(node)}
        intermediates = (value for node in graph.nodes for value in node.intermediates)
        slots: dict[Value, int] = {}
        for value in (value for value in (*graph.values(), *intermediates) if value not in implied):
            if value.referent in graph.variables:
                slots[value] = slots[value.referent]
                continue
            tensor, origin = self._tensor(value, value in graph.variables), value.origin
            if origin and origin.subgraph >= 0 and origin.file_table in free:
                # A file may write a tensor twice, but a second form that a pass has made needs one of its own.
                slots[value] = free[origin.file_table] if self._is_as_read else free.pop(origin.file_table)
                tensors[slots[value]] = tensor
            else:
                slots[value] = len(tensors)
                tensors.append(tensor)
        return tensors, slots

    def _tensor(self, value: Value, is_variable: bool) -> Any:
        origin, constant = value.origin, value.constant
        tensor = copy(origin.file_table) if origin else bindings.TensorT()
        if (tensor.name or b"").decode(errors="replace") != value.name:
            tensor.name = value.name
        if constant is not None:
            tensor.buffer = self._tables.buffer(constant)
            tensor.sparsity = constant.file_table.sparsity if self._tables.is_stored(constant) else None
        if origin and (constant.file_table is not None if constant else self._is_as_read):
            if value.quantization is not None and _has_new_scales(value):
                tensor.quantization = _quantization(value.quantization)
            return tensor
        if constant is None and origin and self._tables.has_data(tensor.buffer):  # a constant that became an input
            tensor.buffer, tensor.sparsity = 0, None
        tensor.type, tensor.isVariable = getattr(bindings.TensorType, str(value.dtype).upper()), is_variable
        if not value.is_quantized:
            tensor.quantization = None
        elif value.quantization is not None and not (
            origin and (value.quantization.block_shape or value.quantization.unreadable)
        ):
            tensor.quantization = _quantization(value.quantization)
        _write_shape(tensor, value)
        return tensor

    def _operator(self, node: Node) -> Any:
        operator = copy(node.file_table) if node.file_table else bindings.OperatorT()
        operator.opcodeIndex = self._tables.code(node)
        inputs = node.inputs[:1] if _has_implied_shape(node) else node.inputs
        operator.inputs = [-1 if value is None else self.indices[value] for value in inputs]
        for position, index in _scratch_operands(node).items():
            operator.inputs[position] = self._new_index[index]
        operator.outputs = [self.indices[value] for value in node.outputs]
        operator.intermediates = [self.indices[value] for value in node.intermediates] or None
        write_options(operator, node, [self._tables.graph_indices[graph] for graph in node.graphs])
        return operator


def _scratch_operands(node: Node) -> dict[int, int]:
    """The tensors, by position, that a compiled operator lists as its memory. They are no values of the op graph."""
    if node.op != "CUSTOM" or node.file_table is None or node.file_table.inputs is None:
        return {}
    listed = enumerate(zip(node.inputs, node.file_table.inputs))
    return {position: int(index) for position, (value, index) in listed if value is None and index >= 0}


def _has_implied_shape(node: Node) -> bool:
    """A one-input RESHAPE, whose second operand the importer made from its options."""
    is_unchanged = node.options is node.imported_options and node.file_table is not None
    return node.implied_operand is not None and is_unchanged and node.input(1).constant is node.implied_operand


def is_as_read(model: Model) -> bool:
    """Whether it has the operators and the inputs that the file had, so that what the file says of them still holds."""
    for graph in model.graphs:
        operators = [node.file_table for node in graph.nodes if node.op != "Const"]
        inputs = [value.origin and value.origin.tensor for value in graph.inputs]
        if graph.file_table is None or (operators, inputs) != (
            graph.file_table.operators or [],
            list(map(int, () if graph.file_table.inputs is None else graph.file_table.inputs)),
        ):
            return False
    edited = (node for node in model.nodes() if node.op != "Const" and node.options is not node.imported_options)
    if any(value.origin and _sizes(value) != value.origin.shape for node in edited for value in node.outputs):
        return False
    fed = [(value, value.origin) for signature in model.signatures.values() for value in signature.graph.inputs]
    return all(o and not o.batch and (value.dtype, _sizes(value)) == (o.dtype, o.shape) for value, o in fed)


def _has_new_scales(value: Value) -> bool:
    """Whether the user has edited them."""
    recorded, edited = value.origin and value.origin.file_table.quantization, value.quantization
    if not value.origin or edited is None or edited.block_shape or edited.unreadable:
        return False
    if recorded is None or not np.array_equal(items(recorded.scale), edited.scale.ravel()):
        return True
    return value.dtype is value.origin.dtype and not (np.asarray(recorded.zeroPoint) == edited.zero_point).all()


def _sizes(value: Value) -> tuple[int | None, ...] | None:
    return None if value.shape is None else tuple(size if isinstance(size, int) else None for size in value.shape)


def _write_shape(tensor: Any, value: Value) -> None:
    """A dynamic size keeps the original's default, which is known to suit the model."""
    sizes, origin = _sizes(value), value.origin
    if value.producer is not None and value.producer.op == "READ_VARIABLE" and None in (sizes or ()):
        sizes = None  # LiteRT resizes that output only if it has no shape
    defaults = (
        origin.default_shape if origin and len(origin.default_shape) == len(sizes or ()) else (1,) * len(sizes or ())
    )
    if origin and origin.permutation and sizes:
        defaults = tuple(defaults[axis] for axis in origin.permutation)
    tensor.shape = [default if size is None else size for size, default in zip(sizes or (), defaults)]
    tensor.shapeSignature = [-1 if size is None else size for size in sizes] if sizes and None in sizes else None
    tensor.hasRank = sizes is not None


def _quantization(quantization: Quantization) -> Any:
    scale, zero_point = quantization.scale.astype(np.float32).ravel(), quantization.zero_point.astype(np.int64).ravel()
    axis = 0 if quantization.is_per_tensor else quantization.axis
    return bindings.QuantizationParametersT(scale=scale, zeroPoint=zero_point, quantizedDimension=axis)


def _with_scale_tensors(tensor: Any, new_index: dict[int, int]) -> Any:
    if _scale_tensors(tensor):
        tensor = copy(tensor)
        tensor.quantization = copy(tensor.quantization)
        details = tensor.quantization.details = copy(tensor.quantization.details)
        details.scales, details.zeroPoints = new_index[details.scales], new_index.get(details.zeroPoints, -1)
    return tensor
