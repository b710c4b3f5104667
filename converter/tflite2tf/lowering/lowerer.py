"""Walks op graphs, and has each node's lowering emit its primitives."""

from collections import Counter
from collections.abc import Container, Hashable, Sequence

import numpy as np

from tflite2tf.analyses.non_finite import NonFiniteValues
from tflite2tf.errors import ShapeError, UnsupportedError
from tflite2tf.ir import Constant, DType, Graph, Node, Value
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.op_specs import BYTE_TYPES
from tflite2tf.lowering.builder.scope import Primitive, Tensor, current
from tflite2tf.lowering.registry import Lowering, lowering_of, refusal_line
from tflite2tf.lowering.target import Target
from tflite2tf.ops import definition_of


class Lowerer:
    """State is plain data flow here: `state` holds each variable's latest tensor, so effects keep their order."""

    def __init__(self, target: Target, non_finite: NonFiniteValues, parameters: Container[Value]) -> None:
        self.target = target
        self.non_finite = non_finite
        self._parameters = parameters
        self.state: dict[Value, Tensor] = {}
        self.tables: dict[Value, Tensor] = {}
        self.initializers: list[Primitive] = []  # to be run once, when the export is loaded
        self.problems: dict[str, None] = {}  # in order, without repeats
        self.assumed_axes: dict[Value, set[int]] = {}  # those whose sizes a lowering has built in
        self._constants: dict[Hashable, Tensor] = {}

    def call(self, graph: Graph, arguments: Sequence[Tensor]) -> list[Tensor]:
        tensors = self.lower(graph, arguments)
        return [self.read(value, tensors) for value in graph.outputs]

    def lower(self, graph: Graph, arguments: Sequence[Tensor]) -> dict[Value, Tensor]:
        """Returns the tensor of every input and op output. A node that is refused is noted, and the walk goes on."""
        tensors = dict(zip(graph.inputs, arguments))
        scope = current()
        for node in graph.nodes:
            if node.op == "Const":
                continue
            scope.label = node.output.name if node.outputs else node.op.lower()
            try:
                results = self._lower_node(node, tensors)
            except UnsupportedError as error:
                self.problems[refusal_line(node, error)] = None
                results = [stand_in(value) for value in node.outputs]
            except ShapeError as error:
                raise ShapeError(f"{node.place}: {error}") from error
            tensors.update(zip(node.outputs, results))
        return tensors

    def read(self, value: Value, tensors: dict[Value, Tensor]) -> Tensor:
        if value in tensors:
            return tensors[value]
        constant = value.constant
        return self.state[value] if constant is None else self._constant(value, constant)

    def _constant(self, value: Value, constant: Constant) -> Tensor:
        """One node for the whole export, however many subgraphs and signatures share the buffer."""
        is_weight = constant.dtype.is_float or not constant.is_small
        key = (constant, value.name if constant.is_small and value not in self._parameters else "")
        if key not in self._constants:
            tensor = self._constants[key] = current().root.constant(constant)
            tensor.node.set_label(value.name)
            tensor.node.weight = is_weight
        self._constants[key].node.is_parameter |= value in self._parameters
        return self._constants[key]

    def lowering_for(self, node: Node) -> Lowering:
        """A back end that has forms of its own for some operators overrides this."""
        return lowering_of(node)

    def apply(self, lowering: Lowering, node: Node, *operands: Tensor | None) -> Tensor | Sequence[Tensor]:
        if lowering.with_lowerer:
            return lowering.function(self, node, *operands)
        return lowering.function(node, *operands)

    def _lower_node(self, node: Node, tensors: dict[Value, Tensor]) -> list[Tensor]:
        lowering, definition = self.lowering_for(node), definition_of(node)
        assert definition is not None
        operands = [None if value is None else self.read(value, tensors) for value in definition.arguments(node)]
        scope = current()
        first_new, first_assumed = len(scope.nodes), len(scope.assumed)
        with np.errstate(all="ignore"):  # a ratio of scales may overflow, as it does in C; lowerings then refuse it
            lowered = self.apply(lowering, node, *operands)
        results = [lowered] if isinstance(lowered, Tensor) else list(lowered)

        updated = [value for index in definition.updates if (value := node.optional_input(index))]
        for variable, tensor in zip(updated, results[len(node.outputs) :], strict=True):
            if variable in self.state:
                self.state[variable] = tensor
            else:  # a graph input, which the caller feeds anew each time
                tensors[variable] = tensor
        values = {tensor: value for value, tensor in zip(node.inputs, operands) if value and value.constant is None}
        for tensor, axis in scope.assumed[first_assumed:]:
            if tensor in values:
                self.assumed_axes.setdefault(values[tensor], set()).add(axis)
        self._rewrite_for_target(first_new)
        for primitive in scope.nodes[first_new:]:
            self.target.check(primitive)
        new_nodes = set(scope.nodes[first_new:])
        new_nodes -= _entangled(results, new_nodes)
        outputs = [_as_output(value, tensor, new_nodes) for value, tensor in zip(node.outputs, results)]
        for value, tensor in zip(node.outputs, outputs, strict=True):
            if value.referent is not None and value.dtype is not DType.RESOURCE:
                self.state[value.referent] = tensor
        return outputs

    def _rewrite_for_target(self, first_new: int) -> None:
        """A primitive that the back end rewrites becomes a copy of the new result, and so keeps its readers."""
        scope = current()
        pending, shared = scope.nodes[first_new:], scope.shared
        del scope.nodes[first_new:]
        try:
            for primitive in pending:
                if rewrite := self.target.rewrite_for(primitive):
                    scope.shared = {}  # what is shared may come later in the order
                    result = rewrite(primitive)
                    primitive.op, primitive.inputs, primitive.attrs = "Identity", [result], {"T": result.dtype}
                scope.nodes.append(primitive)
        finally:
            scope.shared = shared


def _entangled(results: list[Tensor], new_nodes: set[Primitive]) -> set[Primitive]:
    """The nodes of results that are, or go into, another result too, as an LSTM's output is also its next state.

    To feed such a tensor would change both.
    """
    if len(results) < 2:
        return set()
    read = {tensor for primitive in new_nodes for tensor in primitive.inputs}
    counts = Counter(results)
    return {tensor.node for tensor in results if tensor in read or counts[tensor] > 1}


def _as_output(value: Value, tensor: Tensor, new_nodes: set[Primitive]) -> Tensor:
    """Gives the value a tensor of its own, so that it can be named, fetched and fed."""
    if value.dtype is DType.RESOURCE:
        return tensor
    if tensor.dtype is not primitive_type(value):
        raise UnsupportedError(f"no lowering that gives {value.dtype}")
    if tensor.node not in new_nodes or tensor.node.op == "Const" or (tensor.node.is_labelled and not tensor.index):
        tensor = emit.op("Identity", tensor)
    if not tensor.node.is_labelled:
        tensor.node.set_label(value.name or tensor.node.op)
    return emit.shaped(tensor, value.shape)


def primitive_type(value: Value) -> DType:
    assert value.dtype is not None, "types are inferred before lowering"
    return BYTE_TYPES.get(value.dtype, value.dtype)


def stand_in(value: Value) -> Tensor:
    """A tensor that is never computed: a handle, which lowerings follow by `referent`, or a refused node's output."""
    return current().argument(primitive_type(value), value.shape)
