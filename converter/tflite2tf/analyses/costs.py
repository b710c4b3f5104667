"""What each operator costs: its parameters, its multiply-adds, and the memory that is in use while it runs."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tflite2tf.analyses.stored_weights import weights_of
from tflite2tf.ir import Constant, DType, Graph, Model, Node, Value
from tflite2tf.ops import definition_of, traits_of
from tflite2tf.ops.traits import Axes


class Cost(NamedTuple):
    """None where a size is not known before the model runs."""

    node: Node
    parameters: frozenset[Constant]
    multiply_adds: int | None
    live_bytes: int  # of the tensors whose sizes are known
    has_unknown_sizes: bool


class Costs:
    """An operator that calls graphs has their costs: each graph once, but only the dearer branch of a choice."""

    def __init__(self, model: Model) -> None:
        self._weights = {value.constant for value in weights_of(model) if value.constant}
        self._known: dict[Graph, list[Cost]] = {}

    def of(self, graph: Graph) -> list[Cost]:
        """In execution order. An operator that only unpacks a weight is part of the one that uses it."""
        if graph not in self._known:
            self._known[graph] = list(self._costs(graph))
        return self._known[graph]

    def _costs(self, graph: Graph) -> Iterator[Cost]:
        stored: dict[Value, frozenset[Constant]] = {}
        nodes = []
        for node in graph.nodes:
            if node.op == "Const":
                stored[node.output] = frozenset(self._weights & {node.options})
            elif node.op in ("DEQUANTIZE", "DENSIFY") and node.input(0) in stored:
                stored[node.output] = stored[node.input(0)]
            else:
                nodes.append(node)
        state = _state(graph)
        for node, (live, unknown) in zip(nodes, _live_bytes(graph, nodes, state)):
            called = [self.of(callee) for callee in node.graphs]
            inner = [cost for costs in called for cost in costs]
            parameters = [*(stored.get(value, ()) for value in node.operands), *(cost.parameters for cost in inner)]
            totals = [total(cost.multiply_adds for cost in costs) for costs in called]
            if node.op == "IF" and None not in totals:
                totals = [max(filter(None, totals), default=0)]
            yield Cost(
                node,
                frozenset[Constant]().union(*parameters),
                total(totals) if called else _multiply_adds(node),
                live + max((self._further_bytes(callee, state) for callee in node.graphs), default=0),
                unknown or any(cost.has_unknown_sizes for cost in inner),
            )

    def _further_bytes(self, callee: Graph, counted: set[Value]) -> int:
        """Its peak, without the state that its caller has counted."""
        shared = sum(_bytes(slot) or 0 for slot in _state(callee) & counted)
        return max((cost.live_bytes - shared for cost in self.of(callee)), default=0)


def _state(graph: Graph) -> set[Value]:
    return {*graph.variables, *(value.referent for value in graph.values() if value.referent)}


def total(counts: Iterable[int | None]) -> int | None:
    listed = list(counts)
    return None if None in listed else sum(filter(None, listed))


def _elements(value: Value, axes: slice = slice(None)) -> int | None:
    if value.shape is None:
        return None
    sizes = [size for size in value.shape[axes] if isinstance(size, int)]
    return math.prod(sizes) if len(sizes) == len(value.shape[axes]) else None


def _bytes(value: Value) -> int | None:
    if value.dtype is not None and value.dtype.is_handle:
        return 0
    count = _elements(value)
    return None if count is None or value.dtype in (None, DType.STRING) else -(-count * value.dtype.bits // 8)


def _live_bytes(graph: Graph, nodes: list[Node], state: set[Value]) -> Iterator[tuple[int, bool]]:
    """A tensor lives from the operator that makes it to the last that reads it. State lives throughout."""
    last_use = {value: step for step, node in enumerate(nodes) for value in (*node.outputs, *node.operands)}
    kept = {*graph.outputs, *state}
    sizes = {value: _bytes(value) for value in (*graph.inputs, *state) if value in last_use or value in kept}
    live, unknown = sum(filter(None, sizes.values())), list(sizes.values()).count(None)
    for step, node in enumerate(nodes):
        for value in node.outputs:
            sizes[value] = size = 0 if value.referent else _bytes(value)  # what is stored into state is that state
            live, unknown = live + (size or 0), unknown + (size is None)
        yield live, bool(unknown)
        for value in {*node.operands, *node.outputs} - kept:
            if last_use[value] == step and value in sizes:
                live, unknown = live - (sizes[value] or 0), unknown - (sizes[value] is None)


def _times(*factors: int | None) -> int | None:
    return None if None in factors else math.prod(factor or 0 for factor in factors)


def _multiply_adds(node: Node) -> int | None:
    """Of convolutions, matrix products and recurrences. As is usual, biases and other operators have none."""
    traits, definition = traits_of(node), definition_of(node)
    if definition is None:
        return None
    if traits.axes is Axes.RECURRENT:  # each step multiplies by every matrix
        operands = ((definition.operand_name(index), value) for index, value in enumerate(node.inputs) if value)
        matrices = [_elements(v) for name, v in operands if v.rank == 2 and "weights" in name]
        return _times(_elements(node.input(0), slice(-1)), total(matrices))
    if traits.product is None:
        return 0
    x, weights = node.input(traits.product.input), node.input(traits.product.weights)
    if not weights.shape or not x.shape:
        return None
    if "transpose" in node.kind.lower():  # each input position is spread over the whole filter
        return _times(_elements(x, slice(-1)), _elements(weights))
    shape = weights.shape
    axis = traits.product.channel_axis_of(node) % len(shape)
    first = len(shape) - 2 if node.op == "BATCH_MATMUL" else 0  # its other axes are batches
    depth = _times(_elements(weights, slice(first, axis)), _elements(weights, slice(axis + 1, None)))
    return _times(_elements(node.output), depth)
