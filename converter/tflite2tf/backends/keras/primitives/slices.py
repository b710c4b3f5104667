"""Rectangular slices. PyTorch takes no negative step, and a compiled loop no Python slice that moves."""

from typing import Any

from tflite2tf.backends.keras.code import Code, indexed, operation, ops
from tflite2tf.backends.keras.primitives.shapes import sliced
from tflite2tf.backends.keras.primitives.translator import Translator, translates
from tflite2tf.ir import Dim
from tflite2tf.lowering.builder.scope import Primitive, Tensor
from tflite2tf.ops.slicing import StridedSliceOptions, slice_axes


def _entry(t: Translator, vector: Tensor, index: int) -> Code:
    """Of an operand that depends on the data, as a tensor."""
    return t.let(indexed(t(vector), [index]))


@translates("Slice")
def _slice(t: Translator, primitive: Primitive, x: Tensor, begin: Tensor, size: Tensor) -> Code:
    shape = primitive.outputs[0].shape
    if t.sizes(begin) is None and shape is not None:
        lengths = [
            n if isinstance(n, int) else None if n is None or n != whole else -1 for n, whole in zip(shape, x.dims)
        ]
        if None not in lengths:
            return _moving_window(t, x, [_entry(t, begin, axis) for axis in range(x.rank)], lengths)
    index = []
    for start, length, whole in zip(t.integers(begin), t.integers(size), x.dims):
        if length == -1 or (isinstance(length, int) and isinstance(start, int) and start + length == whole):
            index.append(slice(start or None, None))
        elif isinstance(length, int) and isinstance(start, int):
            index.append(slice(start or None, start + length))
        else:  # a computed length may be -1 too
            end = t.body.assign(operation("{} + {}", start, length), "end")
            may_be_open = t.sizes(size) is None
            index.append(
                slice(
                    start or None,
                    t.body.assign(Code("None if {} < 0 else {}", [length, end]), "end") if may_be_open else end,
                )
            )
    return sliced(t, x, index)


def _moving_window(t: Translator, x: Tensor, starts: list[Code], lengths: list[Any]) -> Code:
    window = t(x)
    for axis, (start, length) in enumerate(zip(starts, lengths)):
        if length not in (-1, x.dims[axis]):
            window = t.let(
                ops("take", window, t.let(ops("add", ops("arange", length, dtype="int32"), start)), axis=axis)
            )
    return window


@translates("StridedSlice")
def _strided_slice(t: Translator, primitive: Primitive, x: Tensor, begin: Tensor, end: Tensor, strides: Tensor) -> Code:
    options = StridedSliceOptions(**{name: primitive.attrs.get(name, 0) for name in StridedSliceOptions._fields[:5]})
    steps, result = t.constants(strides), t(x)
    axes = slice_axes(options, len(steps), x.rank)  # the lowering leaves only those that TensorFlow reads alike
    old = [axis for axis in axes if axis.role != "new"]
    is_moving = t.sizes(begin) is None and all(a.role != "range" or (a.from_start and a.to_end) for a in old)
    index: list[Any] = []
    for position, (role, entry, from_start, to_end) in enumerate(old):
        if role == "index" and is_moving:
            result = t.let(ops("take", result, _entry(t, begin, entry), axis=len(index)))
        elif role != "range":
            index.append(slice(None) if role == "whole" else t.integers(begin)[entry])
        else:
            start, stop = (
                None if is_open else t.integers(v)[entry] for v, is_open in ((begin, from_start), (end, to_end))
            )
            index.append(_forward(t, start, stop, steps[entry], x.dims[position]))
            result = t.let(ops("flip", result, len(index) - 1)) if steps[entry] < 0 else result
    result = indexed(result, index)
    for position, axis in enumerate(axis for axis in axes if axis.role != "index"):
        result = ops("expand_dims", t.let(result), position) if axis.role == "new" else result
    return result


def _forward(t: Translator, start: Any, stop: Any, step: int, size: Dim) -> slice:
    """The same elements of the flipped axis, if the step is negative."""

    def flipped(bound: Any) -> Any:
        if bound is None or isinstance(bound, int):
            return None if bound is None else -1 - bound
        return t.body.assign(operation("-1 - {}", bound), "bound")

    start, stop = (flipped(start), flipped(stop)) if step < 0 else (start, stop)
    reaches_end = isinstance(stop, int) and isinstance(size, int) and stop >= size
    return slice(start or None, None if reaches_end else stop, abs(step) if abs(step) > 1 else None)
