"""Rectangular slices, and padding. PyTorch takes no negative step."""

from typing import Any

from tflite2tf.backends.source.slices import forward_slice, is_moving_window, window_slices
from tflite2tf.backends.source.windows import margin_pairs
from tflite2tf.backends.torch.members import number
from tflite2tf.backends.torch.primitives.elementwise import fits_any_float, lone_number
from tflite2tf.backends.torch.primitives.registry import translates
from tflite2tf.backends.torch.primitives.shapes import held_axis
from tflite2tf.backends.torch.translator import Translator, ZeroPadding
from tflite2tf.backends.torch.vocabulary import (
    attribute,
    functional,
    indexed,
    indexed_along,
    method,
    torch,
    torch_type,
)
from tflite2tf.backends.torch.windows import Margins, pad
from tflite2tf.codegen.expressions import ALL, Code, call, operation, subscript
from tflite2tf.ir import DType
from tflite2tf.ir.axis_orders import inverse, order_without
from tflite2tf.lowering.builder.scope import Primitive, Tensor
from tflite2tf.ops.slicing import StridedSliceOptions, slice_axes


def _sliced(t: Translator, x: Tensor, code: Code, index: list[Any]) -> Any:
    """Indexes `code`, which is held as `x` is, with an entry for each axis of `x`."""
    order = t.order_of(x) or range(len(index))
    bounds = [bound for entry in index if isinstance(entry, slice) for bound in (entry.start, entry.stop)]
    if x not in t.symbolic and any(isinstance(bound, Code) for bound in bounds):
        code = t.let(method(code, "to", attribute(t.first_input, "device")))  # torch.fx slices only what it traces
    gone = [axis for axis, entry in enumerate(index) if not isinstance(entry, slice)]
    return t.hold(indexed(code, [index[axis] for axis in inverse(order)]), order_without(order, gone))


@translates("Slice")
def _slice(t: Translator, primitive: Primitive, x: Tensor, begin: Tensor, size: Tensor) -> Any:
    shape = primitive.outputs[0].shape
    window, order = t.as_held(x)
    if shape is None or not is_moving_window(t, x, begin, shape):
        return _sliced(t, x, window, window_slices(t, x, begin, size))
    for axis, length in enumerate(shape):
        if length != x.dims[axis]:
            places = t.let(torch("arange", length, device=attribute(t(begin), "device")))
            places = t.let(operation("{} + {}", subscript(t(begin), axis), places))
            window = t.let(method(window, "index_select", order[axis], places))
    return t.hold(window, order)


@translates("StridedSlice")
def _strided_slice(
    t: Translator,
    primitive: Primitive,
    x: Tensor,
    begin: Tensor,
    end: Tensor,
    strides: Tensor,
    *,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Any:
    steps = t.constants(strides)
    # The lowering leaves only masks that TensorFlow and TFLite read alike.
    options = StridedSliceOptions(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    axes = slice_axes(options, len(steps), x.rank)
    old_axes = [axis for axis in axes if axis.role != "new"]
    has_only_whole_ranges = all(axis.from_start and axis.to_end for axis in old_axes if axis.role == "range")
    has_moving_indices = t.sizes(begin) is None and has_only_whole_ranges

    code = t.as_held(x).code
    index: list[Any] = []
    for position, (role, entry, from_start, to_end) in enumerate(old_axes):
        axis = held_axis(t, x, position)
        if role == "whole":
            index.append(ALL)
        elif role == "index" and has_moving_indices:  # a vector as the index needs no look at the data
            code = t.let(indexed_along(code, axis, t.let(subscript(t(begin), slice(entry, entry + 1)))))
            index.append(0)
        elif role == "index":
            index.append(t.integers(begin)[entry])
        else:
            start = None if from_start else t.integers(begin)[entry]
            stop = None if to_end else t.integers(end)[entry]
            index.append(forward_slice(t, start, stop, steps[entry], x.dims[position]))
            if steps[entry] < 0:
                code = t.let(method(code, "flip", axis))
    result = _sliced(t, x, code, index)
    if not new_axis_mask:
        return result
    entries = [None if axis.role == "new" else ALL for axis in axes if axis.role != "index"]
    return indexed(t.in_own_order(result), entries)


def _held_margins(t: Translator, x: Tensor, margins: Tensor) -> Margins:
    pairs = margin_pairs(t.integers(margins))
    return [pairs[axis] for axis in inverse(t.order_of(x) or range(len(pairs)))]


@translates("Pad PadV2")
def _pad(t: Translator, primitive: Primitive, x: Tensor, margins: Tensor, fill: Tensor | None = None) -> Any:
    code, order = t.as_held(x)
    pairs = _held_margins(t, x, margins)
    entry = None if fill is None else lone_number(fill)
    if fill is None or entry == 0:
        padded = t.let(pad(code, pairs))
        if padded is not code:
            t.paddings[padded] = ZeroPadding(code, pairs)
    elif fits_any_float(entry) and x.dtype is not DType.INT64:  # `value` is a float64
        padded = t.let(pad(code, pairs, value=number(entry)))
    else:
        ones = t.let(torch("ones_like", code, dtype=torch_type(DType.BOOL)))
        padded = t.let(torch("where", t.let(pad(ones, pairs)), t.let(pad(code, pairs)), t(fill)))
    return t.hold(padded, order)


@translates("MirrorPad")
def _mirror_pad(t: Translator, primitive: Primitive, x: Tensor, margins: Tensor, *, mode: str) -> Any:
    padded, order = t.as_held(x)
    pairs = _held_margins(t, x, margins)
    is_image = 3 <= len(pairs) <= 5 and pairs[:2] == [(0, 0)] * 2 and x.dtype.is_float
    repeats_edge = mode == "SYMMETRIC"
    if is_image and (not repeats_edge or all(size in (0, 1) for pair in pairs for size in pair)):
        sizes = tuple(size for pair in reversed(pairs[2:]) for size in pair)
        return t.hold(functional("pad", padded, sizes, mode="replicate" if repeats_edge else "reflect"), order)
    for axis, (before, after) in enumerate(pairs):
        if (before, after) != (0, 0):
            padded = t.let(call("pad_mirrored", padded, axis, before, after, repeats_edge=repeats_edge))
    return t.hold(padded, order)
