"""Where the elements of one flat array go in another, in a few numbers."""

import math
from typing import NamedTuple

import numpy as np

from tflite2tf.ir import Array

_MOST_PATTERNS = 2**12


class Axis(NamedTuple):
    length: int
    target_stride: int
    source_stride: int


class Layout(NamedTuple):
    """A strided copy. Along each axis, both positions move on by their strides."""

    target_start: int
    source_start: int
    axes: tuple[Axis, ...]

    @property
    def size(self) -> int:
        return math.prod(axis.length for axis in self.axes)

    def fits(self, target_size: int, source_size: int) -> bool:
        """Returns whether it stays inside arrays of these sizes."""
        target_spans = [(axis.length - 1) * axis.target_stride for axis in self.axes]
        source_spans = [(axis.length - 1) * axis.source_stride for axis in self.axes]
        return (
            all(axis.length > 1 for axis in self.axes)
            and self.size <= target_size
            and _stays_inside(self.target_start, target_spans, target_size)
            and _stays_inside(self.source_start, source_spans, source_size)
        )

    def copy(self, target: Array, source: Array, factor: float) -> None:
        """Copies between two contiguous flat arrays. NumPy refuses a view that would leave either."""
        shape = [axis.length for axis in self.axes]
        written = _view(target, shape, self.target_start, [axis.target_stride for axis in self.axes])
        read = _view(source, shape, self.source_start, [axis.source_stride for axis in self.axes])
        written[...] = read if factor == 1 else read * np.float32(factor)


def _stays_inside(start: int, spans: list[int], size: int) -> bool:
    return start + sum(min(span, 0) for span in spans) >= 0 and start + sum(max(span, 0) for span in spans) < size


def _view(flat: Array, shape: list[int], start: int, strides: list[int]) -> Array:
    return np.ndarray(shape, flat.dtype, flat, start * flat.itemsize, [stride * flat.itemsize for stride in strides])


def layout_of_view(view: Array, source: Array) -> Layout:
    """Reads the layout off a NumPy view of a contiguous array, without touching an element."""
    axes = (
        Axis(length, math.prod(view.shape[axis + 1 :]), stride // view.itemsize)
        for axis, (length, stride) in enumerate(zip(view.shape, view.strides))
        if length > 1
    )
    offset = view.__array_interface__["data"][0] - source.__array_interface__["data"][0]
    return Layout(0, offset // view.itemsize, tuple(axes))


def layouts_between(targets: Array, sources: Array) -> list[Layout] | None:
    """Returns layouts that together copy each of the source positions to its target. None if there is no pattern.

    Runs of equal steps become an axis, and the starts of equally long runs are searched again for the next axis.
    """
    layouts = []
    patterns: list[tuple[Array, Array, tuple[Axis, ...]]] = [(targets, sources, ())]
    for targets, sources, axes in patterns:
        if len(patterns) > _MOST_PATTERNS:
            return None
        if len(targets) == 1:
            layouts.append(Layout(int(targets[0]), int(sources[0]), axes))
            continue
        target_steps, source_steps = np.diff(targets), np.diff(sources)
        breaks = (target_steps != target_steps[0]) | (source_steps != source_steps[0])
        starts = np.flatnonzero(np.concatenate([[True], breaks]))
        lengths = np.diff(starts, append=len(targets))
        for length in sorted(set(lengths.tolist())):
            run = (Axis(length, int(target_steps[0]), int(source_steps[0])),) if length > 1 else ()
            chosen = starts[lengths == length]
            patterns.append((targets[chosen], sources[chosen], run + axes))
    return layouts
