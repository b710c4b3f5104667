"""Rectangular slices."""

from typing import Any, NamedTuple

import numpy as np

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Array, Dim, DType, Node, Shape, Value, dims
from tflite2tf.ops.registry import define, define_integer_kernel
from tflite2tf.ops.rules import describe, entries, like, one_type, ranked, traced
from tflite2tf.ops.traits import (
    Axes,
    Scaling,
    moving,
)


def _slice_shape(node: Node, x: Value, begin: Value, size: Value) -> Shape:
    starts, lengths = entries(begin), entries(size)
    if starts is None or lengths is None:
        return None if x.shape is None else (None,) * len(x.shape)
    dims.unify(len(starts), len(lengths), "the lengths of begin and size")
    result = []
    for extent, start, length in zip(ranked(x, len(starts), "input"), starts, lengths):
        rest = dims.subtract(extent, start)
        result.append(rest if length == -1 else length)
        if any(isinstance(n, int) and n < 0 for n in (start, result[-1], dims.subtract(rest, result[-1]))):
            raise ShapeError(f"{length} elements from {start} lie outside a size of {extent} in {describe(x, 'input')}")
    return tuple(result)


def _fold_slice(node: Node, x: Array, begin: Array, size: Array) -> Array:
    starts, lengths = begin.ravel().tolist(), size.ravel().tolist()
    ranges = (slice(start, None if length == -1 else start + length) for start, length in zip(starts, lengths))
    index: list[Any] = [*ranges, ...]
    return np.asarray(x[tuple(index)])


define(
    "SLICE",
    "input begin size",
    dtype=like(0),
    shape=_slice_shape,
    fold=_fold_slice,
    folds_lazily=True,
    trace=traced(_fold_slice, 0),
    traits=moving(Axes.OWN_RULE, carries_layout=True),
)


class StridedSliceOptions(NamedTuple):
    begin_mask: int = 0
    end_mask: int = 0
    ellipsis_mask: int = 0
    new_axis_mask: int = 0
    shrink_axis_mask: int = 0
    offset: bool = False  # `end` counts from `begin`


class SliceAxis(NamedTuple):
    """What STRIDED_SLICE does to one axis, with its masks spelled out."""

    role: str  # "whole", "new", "index" or "range"
    entry: int = 0  # the position in begin, end and strides
    from_start: bool = False
    to_end: bool = False


def slice_axes(options: StridedSliceOptions, count: int, rank: int) -> list[SliceAxis]:
    """Unlike TensorFlow, LiteRT has an ellipsis cover at least one axis, and ignores the entries left over."""
    masks = (
        options.ellipsis_mask,
        options.new_axis_mask,
        options.shrink_axis_mask,
        options.begin_mask,
        options.end_mask,
    )
    flags = [[bool(mask >> entry & 1) for mask in masks] for entry in range(count)]
    total = rank + sum(new and not ellipsis for ellipsis, new, *_ in flags)
    if sum(ellipsis for ellipsis, *_ in flags) > 1:
        raise ShapeError(f"ellipsis_mask {options.ellipsis_mask} has more than one ellipsis")
    axes = []
    for entry, (ellipsis, new, shrink, from_start, to_end) in enumerate(flags):
        if ellipsis:
            axes += [SliceAxis("whole")] * max(1, total - count + 1)
        else:
            axes.append(SliceAxis("new" if new else "index" if shrink else "range", entry, from_start, to_end))
    axes = (axes + [SliceAxis("whole")] * total)[:total]
    if sum(axis.role != "new" for axis in axes) != rank:
        raise ShapeError(f"its {count} entries are too many for rank {rank}")
    return axes


def _offset_length(size: Dim, axis: SliceAxis, start: Dim, extent: int, stride: int) -> int:
    """With `offset`, LiteRT takes the length as given, even if that reads past the input."""
    steps = range(0, extent, stride)
    if steps and isinstance(size, int) and isinstance(start, int) and not axis.to_end:
        first = (0 if stride > 0 else size - 1) if axis.from_start else start + size * (start < 0)
        if not (0 <= first < size and 0 <= first + steps[-1] < size):
            raise ShapeError(f"{extent} elements from {start} lie outside a size of {size}")
    return len(steps)


def _range_length(size: Dim, axis: SliceAxis, start: Dim, stop: Dim, stride: Dim, offset: bool) -> Dim:
    if stride == 0:
        raise ShapeError("a stride is 0")
    if not isinstance(stride, int):
        return None
    if offset:
        return _offset_length(size, axis, start, stop, stride) if isinstance(stop, int) else None
    bounds: list[Any] = [None if masked else bound for masked, bound in ((axis.from_start, start), (axis.to_end, stop))]
    if isinstance(size, int) and all(masked or isinstance(b, int) for masked, b in zip(axis[2:], (start, stop))):
        return len(range(size)[slice(bounds[0], bounds[1], stride)])
    if (axis.from_start or (start == 0 and stride > 0)) and (axis.to_end or (stride > 0 and stop == size)):
        return dims.ceil_divide(size, abs(stride))
    return None


def _strided_slice_shape(node: Node, x: Value, begin: Value, end: Value, strides: Value) -> Shape:
    ranked(begin, 1, "begin")
    starts, stops, steps = entries(begin), entries(end), entries(strides)
    if x.shape is None or starts is None or stops is None or steps is None:
        return None
    if not len(starts) == len(stops) <= len(steps):
        raise ShapeError(f"begin, end and strides have {len(starts)}, {len(stops)} and {len(steps)} entries")
    extents, result = iter(x.shape), []
    for axis in slice_axes(node.options, len(starts), len(x.shape)):
        size = 1 if axis.role == "new" else next(extents)
        if axis.role == "range":
            entry = axis.entry
            size = _range_length(size, axis, starts[entry], stops[entry], steps[entry], node.options.offset)
        elif axis.role == "index" and isinstance(size, int):
            start = 0 if axis.from_start else starts[axis.entry]
            if isinstance(start, int) and max(start, 0) >= size:
                raise ShapeError(f"index {start} lies outside a size of {size} in {describe(x, 'input')}")
        if axis.role != "index":
            result.append(size)
    return tuple(result)


def _fold_strided_slice(node: Node, x: Array, begin: Array, end: Array, strides: Array) -> Array | None:
    index: list[Any] = []
    for role, entry, from_start, to_end in slice_axes(node.options, begin.size, x.ndim):
        if role in ("whole", "new"):
            index.append(slice(None) if role == "whole" else None)
            continue
        start, stop, step = (int(operand.flat[entry]) for operand in (begin, end, strides))
        if node.options.offset or (role == "index" and (step < 0 or start < -min(x.shape))):
            return None
        if role == "index":
            index.append(0 if from_start else start)
        else:
            index.append(slice(None if from_start else start, None if to_end else stop, step))
    return x[(*index, ...)]


define(
    "STRIDED_SLICE",
    "input begin end strides",
    options=StridedSliceOptions,
    dtype=like(0),
    shape=_strided_slice_shape,
    fold=_fold_strided_slice,
    trace=traced(_fold_strided_slice, 0),
    traits=moving(Axes.OWN_RULE, carries_layout=True),
)


def _update_type(node: Node) -> list[DType | None]:
    one_type(node.operands[:2], "its input and its update")
    return [node.input(0).dtype]


def _update_shape(node: Node, x: Value, update: Value, start: Value) -> Shape:
    if x.shape is not None:
        for size, length in zip(x.shape, ranked(update, len(x.shape), "update")):
            if isinstance(size, int) and isinstance(length, int) and length > size:
                raise ShapeError(f"{describe(update, 'update')} is larger than {describe(x, 'input')}")
    return x.shape


define(
    "DYNAMIC_UPDATE_SLICE",
    "input update start_indices",
    dtype=_update_type,
    shape=_update_shape,
    traits=moving(Axes.OWN_RULE),
)

define_integer_kernel("SLICE STRIDED_SLICE DYNAMIC_UPDATE_SLICE", Scaling.SHARED)
