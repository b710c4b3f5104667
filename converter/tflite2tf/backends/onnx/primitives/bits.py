"""Shifts, and reading the bits of one type as another."""

import math

import numpy as np

from tflite2tf.backends.onnx.graph.build import cast, onnx
from tflite2tf.backends.onnx.primitives.registry import translates
from tflite2tf.ir import DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Primitive, Tensor


def _unsigned(bits: int) -> DType:
    return DType(f"uint{bits}")


def _shifted(x: Tensor, count: Tensor, direction: str) -> Tensor:
    """ONNX shifts only unsigned integers. TensorFlow keeps the count within the type's bits."""
    counts, most, unsigned = count.known(), x.dtype.bits - 1, _unsigned(x.dtype.bits)
    count = emit.clip(count, 0, most) if counts is None else emit.constant(counts.clip(0, most), x.dtype)
    return cast(onnx("BitShift", cast(x, unsigned), cast(count, unsigned), direction=direction), x.dtype)


@translates("LeftShift")
def _left_shift(primitive: Primitive, x: Tensor, count: Tensor) -> Tensor:
    return _shifted(x, count, "LEFT")


@translates("RightShift")
def _right_shift(primitive: Primitive, x: Tensor, count: Tensor) -> Tensor:
    if x.dtype.limits[0] == 0:
        return _shifted(x, count, "RIGHT")
    if (
        (counts := count.known()) is not None
        and counts.min(initial=0) >= 0
        and counts.max(initial=0) < x.dtype.bits - 1
    ):
        units = np.left_shift(np.ones_like(counts), counts)
        return onnx("Div", x & -units, emit.constant(units))
    sign = -cast(x < 0, x.dtype)  # a negative number is inverted before the shift, and after it
    return onnx("BitwiseXor", _shifted(onnx("BitwiseXor", x, sign), count, "RIGHT"), sign)


@translates("Bitcast")
def _bitcast(primitive: Primitive, x: Tensor) -> Tensor:
    dtype = primitive.outputs[0].dtype
    if x.dtype is DType.FLOAT64 and dtype is DType.INT64 and _is_whole(x):
        return _bits_of_whole_number(x)
    words, wide, narrow = _same_width(x, _unsigned(x.dtype.bits)), *sorted((x.dtype.bits, dtype.bits), reverse=True)
    if wide > narrow:  # the narrow type has a further axis, with the lowest bits first
        places = emit.constant(list(range(0, wide, narrow)), _unsigned(wide))
        if x.dtype.bits == wide:
            words = cast(_shifted(emit.expand_dims(words, -1), places, "RIGHT"), _unsigned(narrow))
        else:
            words = _combined(_shifted(cast(words, _unsigned(wide)), places, "LEFT"), wide // narrow)
    return _same_width(words, dtype)


def _combined(parts: Tensor, count: int) -> Tensor:
    word = emit.gather(parts, emit.constant(0), -1)
    for index in range(1, count):
        word = onnx("BitwiseOr", word, emit.gather(parts, emit.constant(index), -1))
    return word


def _same_width(x: Tensor, dtype: DType) -> Tensor:
    if x.dtype is dtype or (x.dtype.is_integer and dtype.is_integer):
        return cast(x, dtype)
    return onnx("BitCast", x, to=dtype)


def _is_whole(x: Tensor) -> bool:
    node = x.node.inputs[0].node if x.node.op == "Transpose" else x.node
    return node.op == "Cast" and node.inputs[0].dtype.is_integer


def _bits_of_whole_number(x: Tensor) -> Tensor:
    """Fixed-point code counts bits this way. BitCast would need opset 26 for every model that has a softmax."""
    magnitude, two = emit.maximum(onnx("Abs", x), 1), emit.constant(2, DType.FLOAT64)
    nearest = onnx("Round", onnx("Log", magnitude) * (1 / math.log(2)))
    exponent = nearest - cast(onnx("Pow", two, nearest) > magnitude, DType.FLOAT64)
    fraction = cast((magnitude / onnx("Pow", two, exponent) - 1) * 2.0**52, DType.INT64)
    bits = (cast(exponent, DType.INT64) + 1023) * 2**52 + fraction
    return bits * cast(emit.op("NotEqual", x, 0), DType.INT64) + cast(x < 0, DType.INT64) * DType.INT64.limits[0]
