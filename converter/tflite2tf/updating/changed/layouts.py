"""How the axes of a tuned model's input or output lie, against those of a tensor of the original."""

from typing import NamedTuple, TypeAlias

from tflite2tf.cards import plain_shape
from tflite2tf.ir import Value

Sizes: TypeAlias = tuple[int | None, ...]


class Layout(NamedTuple):
    shape: Sizes | None  # that the original's tensor has with the tuned model in place
    order: tuple[int, ...] = ()  # transposes the tuned model's end into that tensor
    is_reshaped: bool = False  # the two differ by axes of size 1
    resized: int | None = None  # the axis of the original's tensor that gets another size, as for other classes


def layout_of(end: Value, place: Value) -> Layout | None:
    """Returns None unless the two differ in at most one of these ways, and perhaps in the size of one axis."""
    ours, theirs = plain_shape(end.shape), plain_shape(place.shape)
    if ours is None or theirs is None:
        return Layout(theirs)
    if len(ours) != len(theirs):
        return _reshaped(ours, theirs)
    axes = tuple(range(len(ours)))
    orders = [axes]
    if len(ours) > 2:
        orders += [(0, *axes[2:], 1), (0, axes[-1], *axes[1:-1])]
    found = []
    for order in dict.fromkeys(orders):
        shape = tuple(ours[axis] for axis in order)
        others = [axis for axis in axes if None not in (shape[axis], theirs[axis]) and shape[axis] != theirs[axis]]
        if not others:
            return Layout(shape, () if order == axes else order)
        if len(others) == 1 and (others[0] > 0 or len(ours) == 1):
            found.append(Layout(shape, () if order == axes else order, resized=others[0]))
    return found[0] if len(found) == 1 else None


def _reshaped(ours: Sizes, theirs: Sizes) -> Layout | None:
    """A free batch counts as one row."""

    def long_axes(shape: Sizes) -> list[int]:
        return [axis for axis, size in enumerate(shape) if size != 1 and (axis > 0 or size is not None)]

    own, other = ([shape[axis] for axis in long_axes(shape)] for shape in (ours, theirs))
    if None in own or None in other:
        return None
    if own == other:
        return Layout(theirs, is_reshaped=True)
    if own and len(own) == len(other) and own[:-1] == other[:-1] and long_axes(theirs)[-1] == len(theirs) - 1:
        return Layout((*theirs[:-1], own[-1]), is_reshaped=True, resized=len(theirs) - 1)
    return None
