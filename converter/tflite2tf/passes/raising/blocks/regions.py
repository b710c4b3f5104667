"""Finds regions: the steps between a tensor that forks and the operator that joins its branches again.

        fork ─▶ expand ─▶ depthwise ─▶ project ─▶ join
          └──────────────────────────────────────▶┘

A join's fork is its nearest dominator, so a branch that leaves for elsewhere does not matter. Regions are alike if
the layers on their main paths are, whatever their shortcuts hold.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Sequence

from tflite2tf.ir import Node, Value
from tflite2tf.passes.raising.blocks.flow import Flow
from tflite2tf.passes.raising.blocks.parts import POINTWISE, Part, steps_of

_LONGEST = 300  # steps. A longer branch is no part of a block, and to follow it would take more than linear time.
_LIKE_LENGTHS = 8  # main paths whose steps differ by more than this are never alike
_NEAR = 6  # steps
_MOST_JOINS = 3  # that take one tensor from the side, before it counts as shared by the whole model


def with_regions(flow: Flow) -> list[Part]:
    """Returns the graph's steps, with each region as one part."""
    steps = steps_of(flow)
    forks = _Forks(flow, steps)
    numbers: dict[Hashable, int] = {}  # short tokens for long ones
    parts: list[Part] = []
    starts: list[int] = []  # the position of each part's first step
    for position, step in enumerate(steps):
        parts.append(step)
        starts.append(position)
        branches = forks.branches.get(position)
        if not branches or not any(branches):
            continue
        start = min(min(branch) for branch in branches if branch)
        first = bisect_left(starts, start)
        if starts[first] != start:  # it would cross an earlier region
            continue
        region = _region(parts[first:], {steps[member].main for member in branches[0]}, numbers)
        parts[first:] = [region]
        del starts[first + 1 :]
    return parts


def _region(children: list[Part], on_main_path: set[Node], numbers: dict[Hashable, int]) -> Part:
    *branches, join = children
    main_path = [child for child in branches if child.main in on_main_path]
    telling = [child for child in main_path if child.layers] or branches
    skeleton = tuple("CONV_2D" if child.token == POINTWISE else child.token for child in telling)
    region = Part.of(
        numbers.setdefault((join.token, skeleton, len(main_path) // _LIKE_LENGTHS), len(numbers)), children
    )
    region.main_path = main_path
    layers_aside = region.layers - sum(child.layers for child in main_path)
    region.has_bypass = join.main.op in ("ADD", "MUL") and (not layers_aside or 2 * layers_aside < region.layers)
    return region


class _Forks:
    """The dominators of the steps, which go by their positions. The model's inputs have negative ones."""

    def __init__(self, flow: Flow, steps: Sequence[Part]) -> None:
        self.branches: dict[int, list[list[int]]] = {}  # of each join: the steps on each path from its fork, main first
        self._positions = {value: -1 - index for index, value in enumerate(flow.graph.inputs)}
        for position, step in enumerate(steps):
            self._positions.update((value, position) for node in step.nodes for value in node.outputs)
        self._main_sources: dict[int, int] = {}
        self._dominators: dict[int, int] = {}

        operands = [self._operands(flow, step, position) for position, step in enumerate(steps)]
        joins = Counter(value for values in operands for value in values[1:])
        for position, values in enumerate(operands):
            if not values:
                continue
            main, *others = values
            local = [value for value in others if self._is_local(flow, value, joins[value], position)]
            self._add(position, self._positions[main], [self._positions[value] for value in local])

    def _is_local(self, flow: Flow, value: Value, joins: int, position: int) -> bool:
        """Tells whether an operand may be a branch of this block, and not what the whole model shares, as a mask is."""
        layers_before, _ = flow.depth(value.producer)
        if not layers_before:
            return joins == 1
        return joins <= _MOST_JOINS or position - self._positions[value] <= _NEAR

    def _operands(self, flow: Flow, step: Part, position: int) -> list[Value]:
        values = (value for node in step.nodes for value in flow.computed_operands(node))
        return [value for value in values if self._positions.get(value, position) != position]

    def _add(self, position: int, main_source: int, other_sources: Sequence[int]) -> None:
        dominator = self._main_sources[position] = main_source
        joined = [main_source]
        for source in other_sources:
            common = self._common_dominator(dominator, source, earliest=position - _LONGEST)
            if common is not None:
                dominator = common
                joined.append(source)
        self._dominators[position] = dominator
        if len(joined) > 1:
            self.branches[position] = [self._path(dominator, source) for source in joined]

    def _common_dominator(self, a: int, b: int, earliest: int) -> int | None:
        while a != b:
            a, b = max(a, b), min(a, b)
            if a not in self._dominators or b < earliest:
                return None
            a = self._dominators[a]
        return a

    def _path(self, fork: int, last: int) -> list[int]:
        path = []
        while last > max(fork, -1):
            path.append(last)
            last = self._main_sources.get(last, fork)
        return path
