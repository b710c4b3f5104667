"""Writes the expressions of `models.py` as the tables of a flatbuffer."""

import numpy as np

from tests.support.model_parts import Subgraph
from tflite2tf.ir import DType
from tflite2tf.ops import DEFINITIONS
from tflite2tf_schema.tflite import OPTION_ENUMS, TENSOR_TYPE_OPTIONS, attribute_name, enum_names
from tflite2tf_schema.tflite import bindings as fb


def stored_bytes(array, dtype):
    if dtype == "string":
        ends = np.cumsum([4 * (array.size + 2), *map(len, array.flat)])
        return np.array([array.size, *ends], np.int32).tobytes() + b"".join(array.flat)
    bits = DType(dtype).bits
    if bits >= 8:
        return array.tobytes()
    return np.packbits(
        np.unpackbits(array.astype(np.uint8).reshape(-1, 1), 1, bits, "little"), bitorder="little"
    ).tobytes()


def _blockwise(index_of, scales, block, zero_points=None):
    size, shape = (block, None) if isinstance(block, int) else (0, list(block))
    details = fb.BlockwiseQuantizationT(index_of(scales), index_of(zero_points), size, shape)
    return fb.QuantizationParametersT(detailsType=2, details=details)


class ModelWriter:
    def __init__(self, rewrite):
        self.record = fb.ModelT(version=3, operatorCodes=[], subgraphs=[], buffers=[fb.BufferT()])
        self._rewrite, self._graphs, self._codes, self._buffers = rewrite, {}, {}, {}

    def reserve(self, graph):
        self._graphs[graph] = len(self.record.subgraphs)
        self.record.subgraphs.append(fb.SubGraphT(tensors=[], operators=[]))

    def write(self, graph, is_entry=False):
        record, indices, specs = self.record.subgraphs[self._graphs[graph]], {}, {}

        def index_of(tensor):
            if tensor is not None and tensor not in indices:
                spec = specs[tensor] = self._rewrite(tensor) if is_entry else tensor
                blocks = spec.blocks and _blockwise(index_of, *spec.blocks)
                indices[tensor] = len(record.tensors)
                record.tensors.append(self._tensor(spec, indices[tensor], blocks))
            return -1 if tensor is None else indices[tensor]

        for node in _ops_in_order(graph):
            operator = fb.OperatorT(self._code(node), [*map(index_of, node.inputs)], [*map(index_of, node.outputs)])
            operator.intermediates = [*map(index_of, node.intermediates)] or None
            operator.customOptions = node.custom_options and np.frombuffer(node.custom_options, np.uint8)
            self._set_options(operator, node)
            record.operators.append(operator)
        record.outputs = [*map(index_of, graph.outputs)]
        for tensor in graph.inputs or ():
            index_of(tensor)
        fed = [
            t
            for t in dict.fromkeys([*(graph.inputs or ()), *sorted(specs, key=lambda t: t.order)])
            if specs[t].role == "input"
        ]
        record.inputs = [*map(index_of, fed if is_entry or graph.inputs is None else graph.inputs)]
        return (
            self._graphs[graph],
            {record.tensors[indices[t]].name: (indices[t], specs[t].data) for t in fed},
            {record.tensors[index].name: index for index in record.outputs},
        )

    def _tensor(self, spec, index, blocks):
        tensor = fb.TensorT(list(spec.shape), getattr(fb.TensorType, spec.dtype.upper()))
        tensor.name = f"t{index}" if spec.name is None else spec.name
        tensor.isVariable, tensor.hasRank = spec.role == "variable", spec.role != "result"
        if spec.dynamic:
            tensor.shapeSignature = [-1 if axis in spec.dynamic else size for axis, size in enumerate(spec.shape)]
        if spec.role == "constant":
            if id(spec.data) not in self._buffers:
                self._buffers[id(spec.data)] = len(self.record.buffers)
                self.record.buffers.append(fb.BufferT(np.frombuffer(stored_bytes(spec.data, spec.dtype), np.uint8)))
            tensor.buffer = self._buffers[id(spec.data)]
        if spec.scale is not None:
            scale = np.ravel(np.asarray(spec.scale, np.float32))
            zero_point = np.broadcast_to(spec.zero_point, scale.shape).astype(np.int64)
            tensor.quantization = fb.QuantizationParametersT(
                None, None, scale, zero_point, quantizedDimension=spec.axis
            )
        tensor.quantization = blocks or tensor.quantization
        vars(tensor).update(spec.fields)
        return tensor

    def _code(self, node):
        if (node.name, node.version) not in self._codes:
            number = getattr(fb.BuiltinOperator, node.name, fb.BuiltinOperator.CUSTOM)
            custom = node.name if number == fb.BuiltinOperator.CUSTOM else None
            self._codes[node.name, node.version] = len(self.record.operatorCodes)
            self.record.operatorCodes.append(fb.OperatorCodeT(min(number, 127), custom, node.version, number))
        return self._codes[node.name, node.version]

    def _set_options(self, operator, node):
        if not node.options and not node.table:
            return
        options = getattr(DEFINITIONS.get(node.name), "options", None)
        name = node.table or (options.__name__ if options else node.name.title().replace("_", "") + "Options")
        table = getattr(fb, name + "T")()
        for key, value in node.options.items():
            assert hasattr(table, attribute_name(key)), f"{name} has no {key}"
            setattr(table, attribute_name(key), self._option(key, value))
        union = "" if hasattr(fb.BuiltinOptions, name) else "2"
        setattr(operator, f"builtinOptions{union}", table)
        setattr(operator, f"builtinOptions{union}Type", getattr(getattr(fb, f"BuiltinOptions{union}"), name))

    def _option(self, key, value):
        if isinstance(value, Subgraph):
            if value not in self._graphs:
                self.reserve(value)
                self.write(value)
            return self._graphs[value]
        if isinstance(value, list | tuple):
            return [self._option(key, item) for item in value]
        if isinstance(value, str) and (key in OPTION_ENUMS or key in TENSOR_TYPE_OPTIONS):
            names = OPTION_ENUMS.get(key) or enum_names("TensorType")
            return next(code for code, name in names.items() if name == value.upper())
        return value


def _ops_in_order(graph):
    found, pending = set(), [*graph.effects, *(tensor.producer for tensor in graph.outputs)]
    while pending:
        node = pending.pop()
        if node is not None and node not in found:
            found.add(node)
            pending += [tensor.producer for tensor in node.inputs if tensor is not None]
    return sorted(found, key=lambda node: node.order)
