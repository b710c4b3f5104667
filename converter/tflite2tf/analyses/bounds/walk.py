"""Follows bounds through a signature's graph, and through the graphs that it calls."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from tflite2tf.analyses.bounds.intervals import ANY, LARGEST_SIZE, ZERO_OR_ONE, Interval, of_type, spanning, union
from tflite2tf.analyses.bounds.rules import bounds_of_result
from tflite2tf.analyses.bounds.uses import is_mask, limits_by_use
from tflite2tf.analyses.operands import moves_data
from tflite2tf.ir import Constant, DType, Graph, Node, Signature, Value
from tflite2tf.ops import definition_of

Step = Callable[[Sequence[Interval]], Sequence[Interval]]
_SIZE_ARITHMETIC = ("ADD", "CAST", "DIV", "FLOOR_DIV", "MAXIMUM", "MINIMUM", "MUL", "REDUCE_PROD", "SUB")
_LARGEST_SIZE_FACTOR = 2**16


def _of_constant(constant: Constant) -> Interval:
    if constant.dtype.numpy.kind not in "biuf":
        return ANY
    data = constant.numpy()
    return spanning([np.min(data), np.max(data)] if data.size else [])


class Bounds:
    """The bounds of each tensor over all valid inputs. An int64 input that is used as a mask is taken for one."""

    def __init__(self, signature: Signature) -> None:
        graph = signature.graph
        self._found: dict[Value, Interval] = {}  # over all calls of its graph
        self._constants: dict[Constant, Interval] = {}
        self._limits = {value: limit for each in graph.reachable() for value, limit in limits_by_use(each).items()}
        self._sizes: set[Value] = set()  # computed from shapes alone
        self._is_searching = False  # for the bounds of a loop, so that what is found is not yet true
        self.masks = {
            name: value
            for name, value in signature.inputs.items()
            if value.dtype is DType.INT64 and value not in self._limits and is_mask(name, value, graph)
        }

        given = graph.inputs[: len(graph.inputs) - len(signature.state)]
        inputs = [ZERO_OR_ONE if value in self.masks.values() else of_type(value.dtype) for value in given]

        def next_state(state: Sequence[Interval]) -> Sequence[Interval]:
            return self._run(graph, [*inputs, *state])[len(graph.outputs) - len(state) :]

        next_state(self._settled([_of_constant(state.initial) for state in signature.state], next_state))

    def __getitem__(self, value: Value) -> Interval:
        return self._read(self._found, value)

    def _read(self, known: Mapping[Value, Interval], value: Value) -> Interval:
        if value.constant is None:
            return known.get(value, of_type(value.dtype))
        if value.constant not in self._constants:
            self._constants[value.constant] = _of_constant(value.constant)
        return self._constants[value.constant]

    def _run(self, graph: Graph, inputs: Sequence[Interval]) -> list[Interval]:
        """Returns the bounds of the graph's outputs."""
        known = {value: self._held(value, bounds) for value, bounds in zip(graph.inputs, inputs)}
        bounds_of = partial(self._read, known)
        for node in graph.nodes:
            if node.op == "Const":
                continue
            if node.graphs:
                results = self._call(node, bounds_of)
            else:
                results = [self._result(node, value, bounds_of) for value in node.outputs]
            known.update((value, self._held(value, bounds)) for value, bounds in zip(node.outputs, results))
        if not self._is_searching:
            for value, bounds in known.items():
                self._found[value] = union([bounds, self._found.get(value, bounds)])
        return [bounds_of(value) for value in graph.outputs]

    def _result(self, node: Node, value: Value, bounds_of: Callable[[Value], Interval]) -> Interval:
        bounds = bounds_of_result(node, value, bounds_of)
        if node.op == "SHAPE" or self._computes_with_sizes(node):
            self._sizes.add(value)
            return bounds.clamped_to(Interval(-LARGEST_SIZE, LARGEST_SIZE))
        return bounds

    def _computes_with_sizes(self, node: Node) -> bool:
        if not (node.op in _SIZE_ARITHMETIC or moves_data(node)) or self._sizes.isdisjoint(node.operands):
            return False
        others = [value for value in node.operands if value not in self._sizes]
        return all(value.constant and self[value].magnitude <= _LARGEST_SIZE_FACTOR for value in others)

    def _held(self, value: Value, bounds: Interval) -> Interval:
        """Narrows the bounds of a number to what the tensor's type and its use allow."""
        if value.dtype is DType.INT64:  # one that wraps is far beyond any narrower type at that end already
            bounds = bounds.clamped_to(of_type(value.dtype))
        elif not bounds.lies_in(of_type(value.dtype)):
            bounds = of_type(value.dtype)
        limit = self._limits.get(value, math.inf)
        return bounds.clamped_to(Interval(-limit, limit))

    def _call(self, node: Node, bounds_of: Callable[[Value], Interval]) -> Sequence[Interval]:
        if node.op == "WHILE":
            return self._loop(node, [bounds_of(value) for value in node.operands])
        definition = definition_of(node)
        calls = definition.calls(node) if definition and definition.calls else []
        branches = [self._run(graph, [bounds_of(value) for value in operands]) for graph, operands in calls]
        if not branches or node.op not in ("IF", "STABLEHLO_CASE", "STABLEHLO_COMPOSITE"):
            return [ANY] * len(node.outputs)
        return [union(results) for results in zip(*branches)]

    def _loop(self, node: Node, first: list[Interval]) -> Sequence[Interval]:
        condition, body = node.graphs

        def step(carried: Sequence[Interval]) -> Sequence[Interval]:
            return self._run(body, self._while_true(condition, carried))

        last = step(self._settled(first, step))
        carried = [union(pair) for pair in zip(first, last)]
        self._run(condition, carried)
        return carried

    def _while_true(self, condition: Graph, carried: Sequence[Interval]) -> list[Interval]:
        """Narrows the counters that a loop's condition keeps below or above something."""
        known = dict(zip(condition.inputs, carried))
        tests = [condition.outputs[0].producer]
        for test in tests:
            if test is None:
                continue
            if test.op in ("LOGICAL_AND", "RESHAPE", "SQUEEZE"):
                tests += [value.producer for value in test.operands]
            elif test.op in ("LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
                lesser, greater = test.operands if test.op.startswith("LESS") else test.operands[::-1]
                below, above = self._read(known, lesser), self._read(known, greater)
                known[lesser] = below.clamped_to(Interval(-math.inf, above.high))
                known[greater] = above.clamped_to(Interval(below.low, math.inf))
        return [known[value] for value in condition.inputs]

    def _settled(self, first: Sequence[Interval], step: Step) -> Sequence[Interval]:
        """Finds bounds that hold for the first values, and that a step does not leave."""
        if not first:
            return first
        was_searching, self._is_searching = self._is_searching, True
        carried = [union(pair) for pair in zip(first, step(first))]
        while (wider := [_widened(*pair) for pair in zip(carried, step(carried))]) != carried:
            carried = wider
        self._is_searching = was_searching
        return carried


def _widened(old: Interval, new: Interval) -> Interval:
    """Opens each end that has moved as far as any integer reaches, so that the search ends."""
    limits = of_type(DType.INT64)
    low = old.low if new.low >= old.low else limits.low if new.low >= limits.low else -math.inf
    high = old.high if new.high <= old.high else limits.high if new.high <= limits.high else math.inf
    return Interval(low, high)
