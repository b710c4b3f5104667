"""What the inputs have exercised. Agreement on NaNs, on a constant or on a branch that nobody took proves nothing."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from copy import copy

import numpy as np

from tflite2tf.analyses.dependence import data_dependent
from tflite2tf.ir import Array, DType, Graph, Node
from tflite2tf.ops import traits_of
from tflite2tf.ops.activation import fused_bounds


def _is_number(array: Array) -> Array:
    return np.isfinite(array) if array.dtype.kind in "fc" else np.ones(array.shape, bool)


def _branches_of(node: Node) -> list[Graph]:
    """Returns the subgraphs, at any depth, that run only for some inputs: the branches, and the bodies of loops."""
    callers = [node, *(inner for graph in node.graphs for callee in graph.reachable() for inner in callee.nodes)]
    branches: list[Graph] = []
    for caller in callers:
        if caller.op == "WHILE":
            branches += caller.graphs[1:]  # its condition always runs
        elif len(caller.graphs) > 1:
            branches += caller.graphs
    return branches


def _clamps(node: Node) -> list[float]:
    """Returns the values at which a float operator cuts its result off."""
    if node.op in ("MAXIMUM", "MINIMUM"):
        return [float(v.constant.numpy().flat[0]) for v in node.operands if v.constant and v.constant.size]
    traits = traits_of(node)
    if not traits.fuses_clamp and "RELU" not in node.op:
        return []
    bounds = fused_bounds(node) if traits.fuses_clamp else traits.bounds
    return [bound for bound in bounds if np.isfinite(bound)]


class Coverage:
    """What is still to be exercised in one signature of the original. Tensors go by their index."""

    def __init__(self, graph: Graph, compared: Collection[int]) -> None:
        varying = data_dependent(graph)
        nodes = {v.tensor_index: v.producer for v in graph.values() if v in varying and v.producer and v.origin}
        self.nodes = {index: node for index, node in nodes.items() if index in compared}
        self.calls = 0
        self.unvaried = set(self.nodes)
        self.untaken = {(node, branch) for node in self.nodes.values() for branch in _branches_of(node)}
        # These are worth a few more inputs, but an operator is exercised without them.
        self.unreached_clamps = {
            (index, bound)
            for index, node in self.nodes.items()
            if node.output.dtype is DType.FLOAT32
            for bound in _clamps(node)
        }
        self.without_numbers: set[Node] = set()  # those that gave only NaNs in some call of the current run
        self._first: dict[int, Array] = {}

    @property
    def open_goals(self) -> int:
        return len(self.unvaried) + len(self.untaken) + len(self.unreached_clamps)

    @property
    def watched(self) -> set[int]:
        """The tensors that can still show a goal to be reached."""
        branching = {node for node, _ in self.untaken}
        results = {index for index, node in self.nodes.items() if node in branching}
        return self.unvaried | results | {index for index, _ in self.unreached_clamps}

    def stuck_nodes(self) -> set[Node]:
        """Returns the operators that are not exercised, or if all are, those with a clamp that was not reached."""
        stuck = {self.nodes[index] for index in self.unvaried} | {node for node, _ in self.untaken}
        return stuck or {self.nodes[index] for index, _ in self.unreached_clamps}

    def snapshot(self) -> Coverage:
        other = copy(self)
        vars(other).update((name, copy(field)) for name, field in vars(self).items())
        return other

    def adopt(self, snapshot: Coverage) -> None:
        vars(self).update(vars(snapshot))

    def observe(self, calls: Iterable[Mapping[int, Array]]) -> None:
        for tensors in calls:
            self._observe_call(tensors)

    def _observe_call(self, tensors: Mapping[int, Array]) -> None:
        self.calls += 1
        for index in self.watched & tensors.keys():
            array = tensors[index]
            if array.size and not _is_number(array).any():
                self.without_numbers.add(self.nodes[index])
            elif index in self.unvaried and self._differs_from_first(index, array):
                self.unvaried.remove(index)
                del self._first[index]
        self.unreached_clamps -= {(i, b) for i, b in self.unreached_clamps if i in tensors and (tensors[i] == b).any()}

    def _differs_from_first(self, index: int, array: Array) -> bool:
        first = self._first.setdefault(index, array)
        if first.shape != array.shape:
            return True
        self._first[index] = np.where(_is_number(first), first, array)
        return bool(((first != array) & _is_number(first) & _is_number(array)).any())

    def is_exercised(self, index: int) -> bool:
        return self.has_varied(index) and not any(node is self.nodes.get(index) for node, _ in self.untaken)

    def has_varied(self, index: int) -> bool:
        """Returns whether the tensor has differed between calls, or is one that no input could change."""
        if index not in self.unvaried:
            return True
        first = self._first.get(index)
        if first is None:
            return False
        if first.size == 0:
            return True
        # After the user's one call, it can only vary within itself.
        return self.calls == 1 and (first.size == 1 or len(np.unique(first[_is_number(first)])) > 1)
