"""Rectangular slices."""

from typing import Any

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.registry import lowers
from tflite2tf.ops.slicing import slice_axes

_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


@lowers("SLICE", moves_codes=True)
def _slice(node: Node, x: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    return emit.op("Slice", x, begin, emit.cast(size, begin.dtype))


@lowers("STRIDED_SLICE", moves_codes=True)
def _strided_slice(node: Node, x: Tensor, begin: Tensor, end: Tensor, strides: Tensor) -> Tensor:
    options, steps = node.options, strides.known()
    count = begin.dims[0]
    if not isinstance(count, int):
        raise UnsupportedError("the length of begin is not static")
    masks = {name: getattr(options, name) & ((1 << count) - 1) for name in _MASKS}
    if options.offset and (masks["end_mask"] or masks["ellipsis_mask"] or masks["new_axis_mask"]):
        raise UnsupportedError("offset together with end_mask, ellipsis_mask or new_axis_mask")
    shrunk = masks["shrink_axis_mask"]
    shrinks_plainly = not shrunk or (not shrunk & masks["begin_mask"] and steps is not None and (steps > 0).all())
    if shrunk and x.shape is not None:
        begin = _floor_indices(node, x, begin, count)
    ellipsis_is_empty = (
        masks["ellipsis_mask"] and x.shape is not None and x.rank + masks["new_axis_mask"].bit_count() < count
    )
    if shrinks_plainly and not options.offset and not ellipsis_is_empty and strides.shape == begin.shape:
        return emit.op("StridedSlice", x, begin, end, strides, **masks)
    return _spelled_out_slice(node, x, *(emit.elements(operand, count) for operand in (begin, end, strides)))


def _floor_indices(node: Node, x: Tensor, begin: Tensor, count: int) -> Tensor:
    """An index that counts back past the start of its axis picks the first element in LiteRT."""
    starts = begin.known()
    floors: list[Size] = [DType.INT32.limits[0]] * count
    is_needed = False
    axes = [axis for axis in slice_axes(node.options, count, x.rank) if axis.role != "new"]
    for position, (axis, size) in enumerate(zip(axes, x.dims)):
        if axis.role == "index" and (starts is None or starts[axis.entry] < -(size if isinstance(size, int) else 1)):
            floors[axis.entry], is_needed = -emit.size(x, position), True
    return emit.op("Maximum", begin, emit.cast(emit.vector(floors), begin.dtype)) if is_needed else begin


def _spelled_out_slice(node: Node, x: Tensor, begin: list[Size], end: list[Size], strides: list[Size]) -> Tensor:
    """One entry for each axis, with what TensorFlow reads differently worked into the numbers."""
    masks: dict[str, Any] = dict.fromkeys(_MASKS, 0)
    rows: list[tuple[Size, Size, Size]] = []
    extents = iter(emit.sizes(x))
    for position, (role, entry, from_start, to_end) in enumerate(slice_axes(node.options, len(begin), x.rank)):
        bit, size = 1 << position, 1 if role == "new" else next(extents)
        start, stop, stride = (0, 0, 1) if role in ("whole", "new") else (begin[entry], end[entry], strides[entry])
        if role == "index" or (role == "range" and node.options.offset):
            start = emit.where(stride > 0, 0, size - 1) if from_start else emit.where(start < 0, start + size, start)
            from_start = False
        if role == "index":
            masks["shrink_axis_mask"] |= bit
            stop, stride = start + 1, 1
        elif role == "range" and node.options.offset:
            stop = emit.where(start + stop < 0, -size - 1, start + stop)
        masks["new_axis_mask"] |= bit * (role == "new")
        masks["begin_mask"] |= bit * (role == "whole" or from_start)
        masks["end_mask"] |= bit * (role == "whole" or (to_end and role == "range"))
        rows.append((start, stop, stride))
    return emit.op("StridedSlice", x, *map(emit.vector, zip(*rows)), **masks) if rows else x


@lowers("DYNAMIC_UPDATE_SLICE", moves_codes=True)
def _dynamic_update_slice(node: Node, x: Tensor, update: Tensor, start: Tensor) -> Tensor:
    """The update is padded out to the whole shape, and selected where it lies. The start is clamped to fit."""
    room = emit.cast(emit.shape_of(x) - emit.shape_of(update), start.dtype)
    before = emit.clip(start, 0, room)
    paddings = emit.op("Pack", [before, room - before], axis=1, out_shape=(*(room.shape or [None]), 2))
    inside = emit.op("Fill", emit.shape_of(update), emit.constant(True, DType.BOOL), out_shape=update.shape)
    covered, placed = (emit.op("Pad", part, paddings, out_shape=x.shape) for part in (inside, update))
    return emit.op("SelectV2", covered, placed, x)
