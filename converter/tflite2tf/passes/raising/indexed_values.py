"""A value with its layout: how to follow it back to earlier operators, and how to give it another layout."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from tflite2tf.ir import Array, Constant, DType, Node, Value, dims
from tflite2tf.ops.layout import ReshapeOptions
from tflite2tf.passes.raising.chains import NoMatch, require
from tflite2tf.passes.raising.indices import (
    Index,
    Indices,
    Layout,
    before_move,
    broadcast_from,
    dims_of,
    flat,
    is_move,
    is_same,
    listed,
    size_of,
)
from tflite2tf.passes.rewiring import NodeList, uncompared

MOST_STEPS = 24  # between two operators that a pattern looks for, which keeps a pass linear in the graph
SLICES = ("SLICE", "STRIDED_SLICE", "SPLIT", "SPLIT_V", "UNPACK")


class Indexed(NamedTuple):
    value: Value
    layout: Layout

    @property
    def indices(self) -> Indices:
        return flat(*self.layout)

    def operand(self, value: Value) -> Indexed:
        """One of the operands that were broadcast to make this value."""
        return Indexed(value, broadcast_from(self.layout, dims_of(value)))

    def views(self) -> Iterator[Indexed]:
        """Itself, and then what it was before each reshape or transpose."""
        view = self
        for _ in range(MOST_STEPS):
            yield view
            node = view.value.producer
            if node is None or not is_move(node):
                return
            try:
                view = Indexed(node.input(0), before_move(node, view.layout))
            except NoMatch:
                return

    def source(self) -> Indexed:
        return list(self.views())[-1]

    def before_slice(self, node: Node) -> Indexed:
        """For one of several equal parts, such as the keys of a packed projection. A fixed index tells which."""
        whole = node.input(1 if node.op == "SPLIT" else 0)
        starts, dropped = _slice_starts(node, self.value, len(dims_of(whole)))
        kept = iter(zip(self.layout, dims_of(self.value)))
        layout = []
        for axis, (size, start) in enumerate(zip(dims_of(whole), starts)):
            indices, length = ((), 1) if axis in dropped else next(kept)
            if size is None or size != length:
                if not (isinstance(size, int) and isinstance(length, int)) or size % length or start % length:
                    raise NoMatch
                require(-size <= start < size)
                indices = (Index(size // length, fixed=start % size // length), *indices)
            layout.append(indices)
        return Indexed(whole, tuple(layout))


def _slice_starts(node: Node, part: Value, rank: int) -> tuple[list[int], list[int]]:
    """Where the part begins on each axis, and the axes that it lacks."""
    if node.op == "SLICE":
        return listed(node.input(1)), []
    if node.op == "STRIDED_SLICE":
        options, begin = node.options, listed(node.input(1))
        require(not options.ellipsis_mask and not options.new_axis_mask and set(listed(node.input(3))) == {1})
        starts = [0 if axis >= len(begin) or options.begin_mask >> axis & 1 else begin[axis] for axis in range(rank)]
        return starts, [axis for axis in range(len(begin)) if options.shrink_axis_mask >> axis & 1]
    earlier = node.outputs[: node.outputs.index(part)]
    if node.op == "UNPACK":
        along = node.options.axis % rank
        return [len(earlier) * (axis == along) for axis in range(rank)], [along]
    along = listed(node.input(0 if node.op == "SPLIT" else 2))[0] % rank
    start = dims.total(dims_of(value)[along] for value in earlier)
    if not isinstance(start, int):
        raise NoMatch
    return [start * (axis == along) for axis in range(rank)], []


def static_shape(layout: Layout) -> tuple[int, ...]:
    shape = tuple(map(size_of, layout))
    if not dims.is_static(shape):
        raise NoMatch
    return shape


class Rearrangement(NamedTuple):
    """What makes a constant of another layout: a reshape to one axis for each index, a pick, a transpose, a reshape."""

    source: Value
    sizes: tuple[int, ...]
    picks: tuple[int | None, ...]
    order: tuple[int, ...]
    shape: tuple[int, ...]
    factor: float = 1.0

    @staticmethod
    def of(constant: Indexed, target: Layout) -> Rearrangement:
        indices = constant.indices
        free = [index for index in indices if index.fixed is None]
        require(constant.value.constant and len(free) == len(flat(*target)) and set(free) == set(flat(*target)))
        require(static_shape(constant.layout) == constant.value.shape)
        sizes, picks = static_shape(tuple((index,) for index in indices)), tuple(index.fixed for index in indices)
        return Rearrangement(constant.value, sizes, picks, tuple(map(free.index, flat(*target))), static_shape(target))

    @property
    def changes_nothing(self) -> bool:
        return self.shape == self.source.shape and self.factor == 1 and list(self.order) == sorted(self.order)

    def constant(self) -> Constant:
        stored, (_, sizes, picks, order, shape, factor) = self.source.constant, self
        assert stored is not None

        def rearrange(array: Array) -> Array:
            picked = array.reshape(sizes)[tuple(slice(None) if pick is None else pick for pick in picks)]
            data = np.transpose(picked, order).reshape(shape)
            return data if factor == 1 else data * np.float32(factor)

        return Constant.derived(stored.dtype, shape, rearrange, stored)


class Rearranged(dict[Hashable, Value]):
    """The weights that a pass has made, so that layers which shared theirs still do."""

    def weights(self, nodes: NodeList, how: Rearrangement | None) -> Value | None:
        if how is None or how.changes_nothing:
            return how and how.source
        if how not in self:
            self[how] = nodes.constant(how.constant(), DType.FLOAT32, how.source.name)
            self[how].origin = uncompared(how.source.origin)
        return self[how]


class Moves(NamedTuple):
    """The reshapes and the transpose that give a computed value another layout."""

    steps: tuple[tuple[str, tuple[int, ...]], ...]

    @staticmethod
    def between(source: Layout, target: Layout) -> Moves:
        have, want = tuple(map(flat, source)), tuple(map(flat, target))
        require(set(flat(*have)) == set(flat(*want)))
        steps = []
        if flat(*have) != flat(*want):
            if sorted(map(len, have)) != sorted(map(len, want)) or set(have) != set(want):
                have = tuple((index,) for index in flat(*have))
                steps += [] if is_same(have, source) else [_reshape_to(have)]
            is_permutation = len(have) == len(want) and set(have) == set(want)
            ordered = want if is_permutation else tuple((index,) for index in flat(*want))
            order: list[int] = []
            for indices in ordered:
                order.append(next(axis for axis in range(len(have)) if have[axis] == indices and axis not in order))
            steps.append(("TRANSPOSE", tuple(order)))
            have = ordered
        return Moves(tuple(steps if have == want else [*steps, _reshape_to(want)]))

    def apply(self, nodes: NodeList, value: Value) -> Value:
        for op, numbers in self.steps:
            operand = nodes.constant(numbers, DType.INT32, f"{value.name}/{op.lower()}/axes")
            value = nodes.op(op, value, operand, options=ReshapeOptions(numbers) if op == "RESHAPE" else None)
        return value


def _reshape_to(layout: Layout) -> tuple[str, tuple[int, ...]]:
    target = tuple(size if isinstance(size, int) else -1 for size in map(size_of, layout))
    require(target.count(-1) < 2)
    return "RESHAPE", target
