"""Rectangular slices. PyTorch takes no negative step, and a compiled loop no Python slice that moves."""

from collections.abc import Sequence
from typing import Any

from tflite2tf.backends.keras.primitives.registry import translates
from tflite2tf.backends.keras.primitives.translator import Translator
from tflite2tf.backends.keras.vocabulary import indexed, ops
from tflite2tf.backends.source.slices import forward_slice, is_moving_window, window_slices
from tflite2tf.codegen.expressions import ALL, Code
from tflite2tf.ir import Dim
from tflite2tf.lowering.builder.scope import Primitive, Tensor
from tflite2tf.ops.slicing import StridedSliceOptions, slice_axes


def _entry(t: Translator, vector: Tensor, index: int) -> Code:
    """Returns one entry of an operand that depends on the data, as a tensor."""
    return t.let(indexed(t(vector), [index]))


@translates("Slice")
def _slice(t: Translator, primitive: Primitive, x: Tensor, begin: Tensor, size: Tensor) -> Code:
    shape = primitive.outputs[0].shape
    if shape is not None and is_moving_window(t, x, begin, shape):
        return _moving_window(t, x, begin, shape)
    return indexed(t(x), window_slices(t, x, begin, size))


def _moving_window(t: Translator, x: Tensor, begin: Tensor, lengths: Sequence[Dim]) -> Code:
    """Takes a window whose start depends on the data, by looking up its places on each axis."""
    starts = [_entry(t, begin, axis) for axis in range(x.rank)]
    window = t(x)
    for axis, (start, length) in enumerate(zip(starts, lengths)):
        if length != x.dims[axis]:
            places = t.let(ops("add", ops("arange", length, dtype="int32"), start))
            window = t.let(ops("take", window, places, axis=axis))
    return window


@translates("StridedSlice")
def _strided_slice(t: Translator, primitive: Primitive, x: Tensor, begin: Tensor, end: Tensor, strides: Tensor) -> Code:
    masks = {name: primitive.attrs.get(name, 0) for name in StridedSliceOptions._fields if name.endswith("_mask")}
    steps = t.constants(strides)
    result = t(x)
    # The lowering leaves only masks that TensorFlow and TFLite read alike.
    axes = slice_axes(StridedSliceOptions(**masks), len(steps), x.rank)
    old_axes = [axis for axis in axes if axis.role != "new"]
    has_only_whole_ranges = all(axis.from_start and axis.to_end for axis in old_axes if axis.role == "range")
    has_moving_indices = t.sizes(begin) is None and has_only_whole_ranges

    index: list[Any] = []
    for position, (role, entry, from_start, to_end) in enumerate(old_axes):
        if role == "whole":
            index.append(ALL)
        elif role == "index" and has_moving_indices:
            result = t.let(ops("take", result, _entry(t, begin, entry), axis=len(index)))
        elif role == "index":
            index.append(t.integers(begin)[entry])
        else:
            start = None if from_start else t.integers(begin)[entry]
            stop = None if to_end else t.integers(end)[entry]
            index.append(forward_slice(t, start, stop, steps[entry], x.dims[position]))
            if steps[entry] < 0:
                result = t.let(ops("flip", result, len(index) - 1))
    result = indexed(result, index)

    result_axes = [axis for axis in axes if axis.role != "index"]
    for position, axis in enumerate(result_axes):
        if axis.role == "new":
            result = ops("expand_dims", t.let(result), position)
    return result
