"""A value with its layout: how to follow it back to earlier operators, and how to give it another layout."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from tflite2tf.ir import Value
from tflite2tf.passes.rewriting.declining import attempt, present, require
from tflite2tf.passes.rewriting.indices import (
    MOVES,
    Index,
    Indices,
    Layout,
    after_move,
    before_move,
    broadcast_from,
    flat,
    new_layout,
    size_of,
)
from tflite2tf.passes.rewriting.matching import dims_of, leaves_graph, made_by, static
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

    def after_move(self) -> Indexed:
        """Returns what the value is reshaped or transposed to, if it is used for nothing else."""
        reader = present(self.value.only_reader)
        require(reader.op in MOVES and not leaves_graph(self.value))
        return Indexed(reader.output, after_move(reader, self.layout))

    def last_view(self) -> Indexed:
        """Returns the value after all the moves that alone use it."""
        return end_of_trail(self, Indexed.after_move)

    def moved_to(self, layout: Layout) -> Moved:
        """Returns the earliest of its views among those that need the fewest moves to have this layout."""
        choices = []
        for view in self.views():
            if (moves := attempt(moves_between, view.layout, layout)) is not None:
                choices.append(Moved(view.value, moves))
        require(choices)
        return min(reversed(choices), key=lambda choice: len(choice.moves))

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


class Moved(NamedTuple):
    """A value, and the moves that are still to be made with it."""

    value: Value
    moves: tuple[Move, ...]


def moves_between(source: Layout, target: Layout) -> tuple[Move, ...]:
    """Returns the reshapes and the transpose that take a computed value from one layout to the other."""
    have = tuple(map(flat, source))
    want = tuple(map(flat, target))
    require(set(flat(*have)) == set(flat(*want)))
    moves = []
    if flat(*have) != flat(*want):
        if not all(_lie_together(axis, flat(*want)) for axis in have):
            have = _in_pieces(have, want)
            moves.append(_reshape_to(have))
        is_permutation = len(have) == len(want) and set(have) == set(want)
        transposed = want if is_permutation else _in_order_of(have, flat(*want))
        moves.append(_transpose_between(have, transposed))
        have = transposed
    if have != want:
        moves.append(_reshape_to(want))
    return tuple(moves)


def _lie_together(indices: Indices, order: Indices) -> bool:
    return all(order.index(b) == order.index(a) + 1 for a, b in pairwise(indices))


def _in_pieces(source: Layout, target: Layout) -> Layout:
    """Returns the source with an axis for each run of indices that share an axis in both layouts.

    A first axis of size 1 stays if the target has a place for it, since it may be the batch.
    """
    neighbors = {pair for axis in target for pair in pairwise(axis)}
    pieces: list[Indices] = [()] if not source[0] and () in target else []
    for axis in source:
        for previous, index in zip((None, *axis), axis):
            if (previous, index) in neighbors:
                pieces[-1] += (index,)
            else:
                pieces.append((index,))
    return tuple(pieces)


def _in_order_of(layout: Layout, order: Indices) -> Layout:
    """Returns the layout with its axes sorted as their indices are. Those of size 1 stay where they are."""
    axes = iter(sorted(filter(None, layout), key=lambda axis: order.index(axis[0])))
    return tuple(next(axes) if axis else () for axis in layout)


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
