"""Orders of axes, for back ends that put a transpose off until something needs it.

A tensor is "held in an order" if it is that transpose of what has been computed. An NHWC image that a convolution has
left as NCHW is held in `channels_last_order(4)`, which is (0, 2, 3, 1).
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from tflite2tf.ir.dims import Dim, Shape

Order: TypeAlias = Sequence[int]


class Operand(NamedTuple):
    """An operand of an operator that works in any layout."""

    shape: tuple[Dim, ...]
    order: Order | None  # that it is held in, if any
    is_stored: bool  # so it can be stored in any order


def channels_last_order(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def inverse(order: Order) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def permuted(shape: Shape, order: Order) -> tuple[Dim, ...]:
    return tuple(None if shape is None else shape[axis] for axis in order)


def moves_only_unit_axes(shape: Shape, order: Order) -> bool:
    moved = [axis for axis in order if shape is None or shape[axis] != 1]
    return moved == sorted(moved)


def order_without(order: Order, axes: Sequence[int]) -> list[int]:
    """Returns the order that is left once these axes of the transpose's result are gone."""
    kept = [source for axis, source in enumerate(order) if axis not in axes]
    return [sorted(kept).index(source) for source in kept]


def order_with_other_units(order: Order, before: Sequence[Dim], after: Sequence[Dim]) -> list[int]:
    """Returns the order to hold a tensor in, after a reshape that only adds or removes axes of size 1.

    [1,C,T] to [1,T,C] to [1,1,T,C] becomes [1,C,T] to [1,1,C,T] to [1,1,T,C].
    """
    sources = [order[axis] for axis, size in enumerate(before) if size != 1]
    places = [axis for axis, size in enumerate(after) if size != 1]
    new_order = list(range(len(after)))
    for place, source in zip(places, sources):
        new_order[place] = places[sorted(sources).index(source)]
    return new_order


def common_order(operands: Sequence[Operand]) -> Order | None:
    """Returns a transpose to put off, if no more are needed for that, or if it is the one that ends a convolution."""
    rank = max(len(x.shape) for x in operands)
    held = [(x.order, x.shape) for x in operands if len(x.shape) == rank and x.order]
    if not held:
        return None
    order, _ = min(held, key=lambda pair: moves_only_unit_axes(pair[1], inverse(pair[0])))
    if rank > 3 and list(order) == channels_last_order(rank):
        return order
    return order if all(_follows_freely(x, order) for x in operands) else None


def _follows_freely(x: Operand, order: Order) -> bool:
    padded = (1,) * (len(order) - len(x.shape)) + x.shape
    return x.is_stored or x.order == order or moves_only_unit_axes(padded, inverse(order))
