"""Which operators of the original lie behind one compared tensor of the export.

Mostly that is one operator. But where the export has a layer normalization, the original has nine, whose inner tensors
the export lacks. Those cannot be pinned, so their roundings add up in LiteRT and not in a dequantized export.
"""

from collections.abc import Container, Iterator
from typing import NamedTuple

import numpy as np

from tflite2tf.ir import DType, Graph, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.rules import same_quantization
from tflite2tf.ops.traits import Axes, Values


class Span(NamedTuple):
    nodes: tuple[Node, ...]  # in execution order, back to the tensors that are pinned; without constants
    main: Node  # the last one, or the one whose result the last ones only copy
    is_chain: bool  # whether any other computes, too


def values_within(node: Node) -> Iterator[Value]:
    """Yields the values of the subgraphs that it calls, at any depth."""
    for graph in node.graphs:
        for callee in graph.reachable():
            yield from callee.values()


def is_quantized(node: Node) -> bool:
    return any(value.is_quantized for value in (*node.operands, *node.outputs, *values_within(node)))


def feeds_back(node: Node) -> bool:
    return bool(node.graphs) or traits_of(node).axes is Axes.RECURRENT


def given_tensors(graph: Graph) -> Iterator[int]:
    """Yields the tensors at which every span ends, pinned or not: sizes, and what is read from a variable."""
    for node in graph.nodes:
        if traits_of(node).reads_only_shape or any(value.dtype is DType.RESOURCE for value in node.operands):
            yield from (value.tensor_index for value in node.outputs if value.dtype and not value.dtype.is_handle)


def only_copies(node: Node) -> bool:
    """Returns whether it moves real numbers, and leaves them on their steps."""
    sources = [value for value in node.operands if value.holds_reals]
    return traits_of(node).values is Values.COPIED and all(same_quantization(value, node.output) for value in sources)


def _loses_nothing(node: Node) -> bool:
    if node.op == "DEQUANTIZE" or not any(value.holds_reals for value in (*node.operands, *node.outputs)):
        return not node.graphs
    if node.op == "QUANTIZE":  # as from uint8 to int8
        before, after = node.input(0).quantization, node.output.quantization
        return before is not None and after is not None and np.array_equal(before.scale, after.scale)
    return only_copies(node)


class Spans:
    """Finds the spans in one graph of the original. Tensors go by their index."""

    def __init__(self, graph: Graph, pinned: Container[int]) -> None:
        self._pinned = pinned
        self._given = set(given_tensors(graph))
        self._order = {node: position for position, node in enumerate(graph.nodes)}
        self._producers = {value.tensor_index: node for node in graph.nodes for value in node.outputs if value.origin}
        self._constants: set[Node] = set()  # those whose results no input changes, as a DEQUANTIZE of weights
        for node in graph.nodes:
            reads_constants = all(value.producer in self._constants for value in node.operands)
            if node.op == "Const" or (node.operands and reads_constants and not node.graphs):
                self._constants.add(node)

    def behind(self, result: Value) -> Span | None:
        """Returns the span behind a value of the export.

        It does not end at the other results of the same operator, such as an LSTM's cell state: to pin those changes
        nothing for this one.
        """
        main = self._producers.get(result.tensor_index)
        if main is None:
            return None
        outputs = result.producer.outputs if result.producer else []
        fellows = {value.tensor_index for value in outputs if value.origin and value.origin.subgraph >= 0}
        found = {main}
        pending = [main]
        while pending:
            earlier = set(self._unpinned_producers(pending.pop(), fellows)) - found
            found |= earlier
            pending += earlier
        while only_copies(main) and (source := self._copied(main, fellows)):
            main = source
        is_chain = not all(map(_loses_nothing, found - self._constants - {main}))
        return Span(tuple(sorted(found, key=self._order.__getitem__)), main, is_chain)

    def _unpinned_producers(self, node: Node, fellows: Container[int]) -> Iterator[Node]:
        for value in node.operands:
            if value.producer and value.constant is None and not self._is_known(value, fellows):
                yield value.producer

    def _is_known(self, value: Value, fellows: Container[int]) -> bool:
        if value.origin is None or value.tensor_index in fellows:
            return False
        return value.tensor_index in self._pinned or value.tensor_index in self._given

    def _copied(self, node: Node, fellows: Container[int]) -> Node | None:
        """Returns the operator that all of a copy's real numbers come from, unless they are pinned."""
        sources = [value for value in node.operands if value.holds_reals]
        if len(sources) != 1 or sources[0].constant or self._is_known(sources[0], fellows):
            return None
        return sources[0].producer
