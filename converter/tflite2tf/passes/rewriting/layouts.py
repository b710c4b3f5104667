"""A value with its layout: how to follow it back to earlier operators, and how to give it another layout."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tflite2tf.ir import Value
from tflite2tf.passes.rewriting.declining import present, require
from tflite2tf.passes.rewriting.indices import (
    MOVES,
    Index,
    Indices,
    Layout,
    before_move,
    broadcast_from,
    flat,
    is_same,
    new_layout,
    size_of,
)
from tflite2tf.passes.rewriting.matching import dims_of, made_by, static
from tflite2tf.passes.rewriting.new_nodes import NewNodes
from tflite2tf.passes.rewriting.reshapes import reshape_target
from tflite2tf.passes.rewriting.slices import WHOLE, part_of
from tflite2tf.passes.rewriting.walks import end_of_trail, trail
from tflite2tf.passes.rewriting.weights import Weight


class Indexed(NamedTuple):
    value: Value
    layout: Layout

    @staticmethod
    def of(value: Value) -> Indexed:
        """Returns the value with a new index for each axis."""
        return Indexed(value, new_layout(dims_of(value)))

    @property
    def indices(self) -> Indices:
        return flat(*self.layout)

    def operand(self, value: Value) -> Indexed:
        """Returns one of the operands that were broadcast to make this value."""
        return Indexed(value, broadcast_from(self.layout, dims_of(value)))

    def before_move(self) -> Indexed:
        """Returns what the value was reshaped or transposed from."""
        node = present(made_by(self.value, *MOVES))
        return Indexed(node.input(0), before_move(node, self.layout))

    def views(self) -> Iterator[Indexed]:
        """Yields the value, and then what it was before each reshape or transpose."""
        return trail(self, Indexed.before_move)

    def source(self) -> Indexed:
        """Returns the earliest of its views."""
        return end_of_trail(self, Indexed.before_move)

    def before_slice(self) -> Indexed:
        """Returns the tensor of which this is one of several equal parts, such as the keys of a packed projection.

        A fixed index tells which part.
        """
        whole, spans, dropped_axes = present(part_of(self.value))
        require(len(self.layout) + len(dropped_axes) == len(spans))
        own_axes = zip(self.layout, dims_of(self.value))
        layout = []
        for axis, (size, span) in enumerate(zip(dims_of(whole), spans)):
            indices, length = ((), 1) if axis in dropped_axes else next(own_axes)
            if size is None or size != length:
                size, length = static((size, length))
                require(size % length == 0 and span.start % length == 0)
                indices = (Index(size // length, fixed=span.start // length), *indices)
            layout.append(indices)
        return Indexed(whole, tuple(layout))

    def as_weight(self, target: Layout) -> Weight:
        """Returns a constant in another layout, which must have all of its indices but the fixed ones."""
        indices = self.indices
        fixed = [index for index in indices if index.fixed is not None]
        ordered = [*fixed, *flat(*target)]
        require(len(ordered) == len(indices) and set(ordered) == set(indices))
        require(static_shape(self.layout) == present(self.value.constant).shape)
        weight = Weight.of(self.value).reshaped(static(tuple(index.size for index in indices)))
        picked = weight.part(*(WHOLE if i.fixed is None else slice(i.fixed, i.fixed + 1) for i in indices))
        return picked.transposed(list(map(indices.index, ordered))).reshaped(static_shape(target))


def static_shape(layout: Layout) -> tuple[int, ...]:
    return static(tuple(map(size_of, layout)))


class Move(NamedTuple):
    op: str  # RESHAPE or TRANSPOSE
    operand: tuple[int, ...]


def moves_between(source: Layout, target: Layout) -> tuple[Move, ...]:
    """Returns the reshapes and the transpose that take a computed value from one layout to the other."""
    have = tuple(map(flat, source))
    want = tuple(map(flat, target))
    require(set(flat(*have)) == set(flat(*want)))
    moves = []
    if flat(*have) != flat(*want):
        if len(have) != len(want) or set(have) != set(want):
            have = _one_index_each(have)
            if not is_same(have, source):
                moves.append(_reshape_to(have))
        is_permutation = len(have) == len(want) and set(have) == set(want)
        transposed = want if is_permutation else _one_index_each(want)
        moves.append(_transpose_between(have, transposed))
        have = transposed
    if have != want:
        moves.append(_reshape_to(want))
    return tuple(moves)


def _one_index_each(layout: Layout) -> Layout:
    return tuple((index,) for index in flat(*layout))


def _reshape_to(layout: Layout) -> Move:
    return Move("RESHAPE", tuple(present(reshape_target(tuple(map(size_of, layout))))))


def _transpose_between(source: Layout, target: Layout) -> Move:
    order: list[int] = []
    for indices in target:
        order.append(next(axis for axis, own in enumerate(source) if own == indices and axis not in order))
    return Move("TRANSPOSE", tuple(order))


def append_moves(new: NewNodes, value: Value, moves: tuple[Move, ...]) -> Value:
    for op, operand in moves:
        value = new.op(op, value, new.integers(operand, f"{value.name}/{op.lower()}/axes"))
    return value
