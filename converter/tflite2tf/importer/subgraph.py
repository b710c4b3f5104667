"""One subgraph's tensors and operators, as values and nodes."""

from __future__ import annotations

import struct
from collections.abc import Hashable
from typing import Any

import numpy as np

from tflite2tf.errors import InvalidModelError
from tflite2tf.importer.buffers import buffer_bytes
from tflite2tf.importer.constants import read_constant
from tflite2tf.importer.operands import normalize
from tflite2tf.importer.options import called_subgraphs, options_table, read_dtype, read_options
from tflite2tf.importer.quantization import read_quantization
from tflite2tf.ir import Array, Constant, Graph, Node, Shape, TensorOrigin, Value
from tflite2tf.ir.origins import GraphOrigin
from tflite2tf.limits import MOST_ENDS, Budget, check_count, check_shape
from tflite2tf.ops import OpDef, definition_of
from tflite2tf.ops.accelerators import compiled_for
from tflite2tf.text.quoting import quoted
from tflite2tf_schema.tflite import OPERATOR_NAMES, items, text


class ModelTables:
    """What the subgraphs of a model share."""

    def __init__(self, root: Any, budget: Budget) -> None:
        self.root = root
        self.budget = budget  # for what constants decode to
        self.codes = items(root.operatorCodes)
        self.graphs = [Graph(text(subgraph.name), file_table=subgraph) for subgraph in items(root.subgraphs)]
        self.constants: dict[Hashable, Constant] = {}  # one for all the tensors that view a buffer alike


class SubgraphReader:
    def __init__(self, tables: ModelTables, index: int) -> None:
        self._tables = tables
        self._index = index
        self.graph = tables.graphs[index]
        self._tensors = items(self.graph.file_table.tensors)
        self._latest: dict[int, Value] = {}  # a file may write one tensor twice; each write is a new value
        self._fed: dict[int, Value] = {}

    def read(self) -> None:
        graph, place = self.graph, f"subgraph {self._index}"
        inputs = tuple(items(graph.file_table.inputs))
        outputs = tuple(items(graph.file_table.outputs))
        graph.origin = GraphOrigin(self._index, inputs, outputs, len(self._tensors))
        try:
            check_count(len(inputs), MOST_ENDS, "inputs")
            graph.inputs = [self._define_input(index) for index in inputs]
        except InvalidModelError as error:
            raise type(error)(f"{place}, inputs: {error}") from error
        for position, operator in enumerate(items(graph.file_table.operators)):
            self._read_operator(operator, position)
        try:
            check_count(len(outputs), MOST_ENDS, "outputs")
            graph.outputs = [self.current(index) for index in outputs]
        except InvalidModelError as error:
            raise type(error)(f"{place}, outputs: {error}") from error

    def fed(self, index: int) -> Value:
        if index not in self._fed:
            raise InvalidModelError(f"tensor {index} is not an input of subgraph {self._index}")
        return self._fed[index]

    def current(self, index: int) -> Value:
        """The value that a tensor holds at this point of the execution."""
        if index not in self._latest:
            value, tensor = self._new_value(index), self._tensors[index]
            if tensor.isVariable:
                self.graph.variables.append(value)
                check_count(len(self.graph.variables), MOST_ENDS, "variables")
            elif constant := self._constant(index):
                self.graph.nodes.append(Node.const(constant, value))
            else:
                raise InvalidModelError(
                    f"tensor {index} {quoted(value.name)} has no data and is read before anything writes it"
                    " (a cycle, or a missing buffer)"
                )
            self._latest[index] = value
        return self._latest[index]

    def _define_input(self, index: int) -> Value:
        # The caller feeds an input even if it is marked as a variable.
        value = self._latest[index] = self._fed[index] = self._new_value(index)
        return value

    def _define_output(self, index: int) -> Value:
        value = self._new_value(index)
        if self._tensors[index].isVariable and index not in self._fed:
            previous = self.current(index)
            value.referent = previous.referent or previous
        self._latest[index] = value
        return value

    def _tensor(self, index: int) -> Any:
        if not 0 <= index < len(self._tensors):
            raise InvalidModelError(f"tensor {index} is out of range: the subgraph has {len(self._tensors)}")
        return self._tensors[index]

    def _new_value(self, index: int) -> Value:
        tensor = self._tensor(index)
        try:
            dtype, default_shape = read_dtype(tensor.type), _default_shape(tensor)
            quantization = read_quantization(tensor.quantization, dtype, default_shape, self._constant_data)
        except InvalidModelError as error:
            raise type(error)(f"tensor {index}: {error}") from error
        shape = _declared_shape(tensor, default_shape)
        origin = TensorOrigin(
            self._index,
            index,
            dtype,
            shape,
            default_shape,
            tensor,
            is_sparse=tensor.sparsity is not None,
            marks_unknown_sizes=tensor.hasRank or tensor.shapeSignature is not None,
            quantization=quantization,
        )
        return Value(text(tensor.name), dtype, shape, quantization, origin=origin)

    def _constant(self, index: int) -> Constant | None:
        tensor = self._tensor(index)
        dtype, shape = read_dtype(tensor.type), _default_shape(tensor)
        key = (tensor.buffer, dtype, shape, tensor.sparsity)
        if key not in self._tables.constants:
            try:
                raw = buffer_bytes(self._tables.root, tensor.buffer)
                if raw is None and tensor.sparsity is None and 0 not in shape:
                    return None
                place = f"subgraph {self._index}, tensor {index}"
                stored = np.zeros(0, np.uint8) if raw is None else raw
                self._tables.constants[key] = read_constant(stored, dtype, shape, tensor.sparsity, place)
                self._tables.constants[key].file_table = tensor
                self._tables.budget.spend(_working_bytes(self._tables.constants[key]))
            except InvalidModelError as error:
                raise type(error)(f"tensor {index} {quoted(text(tensor.name))}: {error}") from error
        return self._tables.constants[key]

    def _constant_data(self, index: int) -> Array:
        constant = self._constant(index)
        if constant is None:
            raise InvalidModelError(f"its quantization refers to tensor {index}, which has no data")
        if not (constant.dtype.is_float or constant.dtype.is_integer):
            raise InvalidModelError(f"its quantization refers to tensor {index}, which is {constant.dtype}")
        if constant.file_table.sparsity is not None or constant.dtype.bits < 8:  # decoded anew for each tensor
            self._tables.budget.spend(_working_bytes(constant))
        return constant.numpy()

    def _read_operator(self, operator: Any, position: int) -> None:
        node = Node("operator", [], [], position=(self._index, position), file_table=operator)
        try:
            self._identify(node, operator.opcodeIndex)
            node.inputs = [self._operand(node, *entry) for entry in enumerate(items(operator.inputs))]
            written = items(operator.outputs)
            check_count(len(written), MOST_ENDS, "outputs")
            node.outputs = [self._define_output(index) for index in written]
            node.intermediates = tuple(self._new_value(index) for index in items(operator.intermediates))
            node.graphs = tuple(self._callee(index) for index in called_subgraphs(options_table(operator)))
            definition = definition_of(node)
            if definition and definition.calls and not node.graphs:
                raise InvalidModelError("its options name no subgraph")
            node.options = self._options(node, definition)
        except InvalidModelError as error:
            raise type(error)(f"{node.place}: {error}") from error
        if definition:
            definition.check_arity(node)
            self.graph.nodes += normalize(node)
        node.imported_options = node.options
        self.graph.nodes.append(node)

    def _operand(self, node: Node, position: int, index: int) -> Value | None:
        if index == -1:
            return None
        # A compiled op lists its scratch memory as operands, and RESHAPE never reads a shape that is no vector.
        is_unread_shape = (node.op, position) == ("RESHAPE", 1) and len(items(self._tensor(index).shape)) != 1
        if (compiled_for(node) or is_unread_shape) and index not in self._latest and not self._constant(index):
            return None
        return self.current(index)

    def _identify(self, node: Node, code_index: int) -> None:
        if code_index >= len(self._tables.codes):
            raise InvalidModelError(f"operator code {code_index} is out of range: there are {len(self._tables.codes)}")
        code = self._tables.codes[code_index]
        # Old files fill only the 8-bit field; new ones put 127 there for codes that do not fit.
        number = max(code.builtinCode, code.deprecatedBuiltinCode)
        node.op, node.version = OPERATOR_NAMES.get(number) or f"BUILTIN_{number}", code.version
        node.custom_code = text(code.customCode) if node.op == "CUSTOM" else ""

    def _callee(self, index: int) -> Graph:
        if not 0 <= index < len(self._tables.graphs):
            raise InvalidModelError(f"subgraph {index} is out of range: the model has {len(self._tables.graphs)}")
        return self._tables.graphs[index]

    def _options(self, node: Node, definition: OpDef | None) -> Any:
        operator = node.file_table
        if node.op != "CUSTOM":
            return definition and definition.options and read_options(definition.options, options_table(operator))
        data = b"" if operator.customOptions is None else operator.customOptions.tobytes()
        try:
            return definition.decode(data) if definition and definition.decode else data
        except (ValueError, LookupError, TypeError, struct.error) as error:
            raise InvalidModelError(f"its options cannot be read ({error!r})") from error


def _working_bytes(constant: Constant) -> int:
    """Narrow types count as float32, which they may be converted to."""
    return constant.size * max(constant.dtype.numpy.itemsize, 4)


def _default_shape(tensor: Any) -> tuple[int, ...]:
    shape = tuple(items(tensor.shape))
    check_shape(shape)
    if shape and min(shape) < -1:
        raise InvalidModelError(f"its shape {list(shape)} has a negative size")
    return tuple(map(abs, shape))  # a few writers put the -1 of a dynamic size in `shape` too


def _declared_shape(tensor: Any, default_shape: tuple[int, ...]) -> Shape:
    """An empty shape is a scalar only with `has_rank`. Old files lack the flag, so their scalars read as unknown."""
    if not default_shape:
        return () if tensor.hasRank or tensor.isVariable else None
    signature = items(tensor.shapeSignature)
    if len(signature) != len(default_shape):
        signature = items(tensor.shape)
    return tuple(None if dynamic < 0 else size for dynamic, size in zip(signature, default_shape))
