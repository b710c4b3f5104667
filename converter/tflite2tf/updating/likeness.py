"""Whether two slots store the same real numbers, in whatever type and order of axes."""

import math
from collections.abc import Callable, Iterator
from itertools import permutations, product
from typing import NamedTuple, TypeAlias

import ml_dtypes
import numpy as np

from tflite2tf.ir import Array
from tflite2tf.passes.slots import Slot
from tflite2tf.quantization.codes import steps_of
from tflite2tf.updating.rounding import stored_reals

Layout: TypeAlias = Callable[[Array], Array]  # rearranges one slot's numbers as another has them

_MOST_AXES = 5  # that are tried in every order
_FIRST_LOOK = 32  # elements, or channels
_LEAST_COSINE = 0.98
_LEAST_CHANNEL_SIZE = 4


class Numbers(NamedTuple):
    reals: Array
    slack: Array  # how far storing may have moved each


def numbers_of(slot: Slot) -> Numbers:
    reals = stored_reals(slot).astype(np.float32)
    if slot.quantization is not None:
        slack = 0.51 * np.abs(steps_of(slot.quantization, reals.shape)) + 1e-6 * np.abs(reals)
    else:
        limits = ml_dtypes.finfo(slot.stored.dtype.numpy)
        slack = float(limits.eps) * np.abs(reals) + float(limits.smallest_subnormal)
    return Numbers(reals, np.asarray(slack, np.float32))


def layout_between(source: Numbers, target: Numbers) -> Layout | None:
    """Returns the rearrangement that makes the source's numbers the target's, to within their slack."""
    for layout in _layouts(source.reals.shape, target.reals.shape):
        arrays = layout(source.reals), target.reals, layout(source.slack), target.slack
        if _are_close(*(array.flat[:_FIRST_LOOK] for array in arrays)) and _are_close(*arrays):
            return layout
    return None


def leading_rows(source: Numbers, target: Numbers) -> Layout | None:
    """Returns the layout between two tables of which one begins the other, as positions for two lengths do."""
    size = min(source.reals.size, target.reals.size)
    shape = target.reals.shape
    arrays = [array.ravel()[:size] for array in (source.reals, target.reals, source.slack, target.slack)]
    if _are_close(*(array[:_FIRST_LOOK] for array in arrays)) and _are_close(*arrays):
        return lambda array: np.pad(array.ravel()[:size], (0, math.prod(shape) - size)).reshape(shape)
    return None


def resembles(source: Array, target: Array) -> bool:
    """Returns whether the target is the source with a factor on each channel, or very nearly."""
    axes = [axis for axis, size in enumerate(target.shape) if target.size >= _LEAST_CHANNEL_SIZE * size]
    for layout, axis in product(_layouts(source.shape, target.shape), axes):
        ours, theirs = (_first_channels(array, axis) for array in (layout(source), target))
        aligned = np.abs((ours * theirs).sum(axis=1)).sum()
        if aligned > _LEAST_COSINE * (np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)).sum():
            return True
    return False


def _first_channels(array: Array, axis: int) -> Array:
    channels = np.moveaxis(array, axis, 0)[:_FIRST_LOOK]
    return channels.reshape(len(channels), -1).astype(np.float64)


def _are_close(ours: Array, theirs: Array, our_slack: Array, their_slack: Array) -> bool:
    return bool((np.abs(ours - theirs) <= our_slack + their_slack).all())


def _layouts(source: tuple[int, ...], target: tuple[int, ...]) -> Iterator[Layout]:
    """Yields the reshaping, and each way to reorder the axes of the side that has more of them."""
    if math.prod(source) != math.prod(target):
        return
    ours, theirs = ([size for size in shape if size != 1] for shape in (source, target))
    yield lambda array: array.reshape(target)
    rank = max(len(ours), len(theirs))
    if rank > _MOST_AXES:
        return
    for order in list(permutations(range(rank)))[1:]:
        if len(ours) == len(theirs) and [ours[axis] for axis in order] != theirs:
            continue
        split = ours if len(ours) == rank else [theirs[order.index(axis)] for axis in range(rank)]
        yield _reordering(split, order, target)


def _reordering(split: list[int], order: tuple[int, ...], target: tuple[int, ...]) -> Layout:
    return lambda array: array.reshape(split).transpose(order).reshape(target)
