"""The fixed-point functions that LiteRT takes from gemmlowp, on tensors or arrays of int64.

A number is the raw value of an int16 or int32, `dtype`, with `integer_bits` bits before the point. Unless stated,
a result has none, so that the greatest raw value stands for one.
"""

import math
from typing import Any

from tflite2tf.ir import DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.quantized.fixed_point import (
    INT32_MAX,
    Int64,
    bit_length,
    doubling_high_multiply,
    equal,
    rounding_shift,
    saturate,
    wrap,
)


def _raw(real: float, integer_bits: int = 0, dtype: DType = DType.INT32) -> int:
    """A constant. The int16 ones are rounded from the int32 ones."""
    wide, dropped = round(real * (1 << 31 - integer_bits)), 32 - dtype.bits
    return (wide + (1 << dropped >> 1)) >> dropped


def _multiply(a: Int64, b: Any, dtype: DType = DType.INT32) -> Int64:
    return doubling_high_multiply(a, b, dtype)


def _exp_near_zero(a: Int64, dtype: DType) -> Int64:
    """For -1/4 <= a < 0, by a Taylor series around -1/8."""
    x = a + _raw(1 / 8, 0, dtype)
    x2 = _multiply(x, x, dtype)
    x3, x4 = _multiply(x2, x, dtype), _multiply(x2, x2, dtype)
    tail = rounding_shift(_multiply(rounding_shift(x4, 2) + x3, _raw(1 / 3, 0, dtype), dtype) + x2, 1)
    center = _raw(math.exp(-1 / 8), 0, dtype)
    return emit.minimum(_multiply(x + tail, center, dtype) + center, dtype.limits[1])  # type: ignore[no-any-return]


def exp_of_negative(a: Int64, integer_bits: int, dtype: DType = DType.INT32) -> Int64:
    """exp(a) for a <= 0."""
    fraction_bits = dtype.bits - 1 - integer_bits
    quarter = 1 << fraction_bits - 2
    part = (a & quarter - 1) - quarter
    result, quarters = _exp_near_zero(part * (1 << integer_bits), dtype), part - a
    for exponent in range(-2, min(integer_bits, 5)):
        scaled = _multiply(result, _raw(math.exp(-(2.0**exponent)), 0, dtype), dtype)
        result = emit.where((quarters & 1 << fraction_bits + exponent) > 0, scaled, result)
    if integer_bits > 5:
        result = emit.where(a < -32 << fraction_bits, 0, result)
    return emit.where(equal(a, 0), dtype.limits[1], result)  # type: ignore[no-any-return]


def _two_over_one_plus(a: Int64, dtype: DType) -> Int64:
    """For 0 <= a <= 1, by Newton's method. The result has two integer bits."""
    half_denominator = (a + (dtype.limits[1] + 1)) >> 1
    x = _multiply(half_denominator, _raw(-32 / 17, 2, dtype), dtype) + _raw(48 / 17, 2, dtype)
    for _ in range(3):
        error = _raw(1, 2, dtype) - _multiply(half_denominator, x, dtype)
        x = x + _multiply(x, error, dtype) * 4
    return x  # type: ignore[no-any-return]


def one_over_one_plus(a: Int64, dtype: DType = DType.INT32) -> Int64:
    """1 / (1 + a) for 0 <= a <= 1."""
    return emit.minimum(_two_over_one_plus(a, dtype) * 2, dtype.limits[1])


def logistic(a: Int64, integer_bits: int, dtype: DType = DType.INT16) -> Int64:
    upper = one_over_one_plus(exp_of_negative(emit.minimum(a, -a), integer_bits, dtype), dtype)
    lower = emit.where(a < 0, dtype.limits[1] - upper, _raw(1 / 2, 0, dtype))
    return emit.where(a > 0, upper, lower)  # type: ignore[no-any-return]


def tanh(a: Int64, integer_bits: int, dtype: DType = DType.INT16) -> Int64:
    exponential = exp_of_negative(emit.minimum(a, -a), integer_bits + 1, dtype)
    magnitude = saturate((_two_over_one_plus(exponential, dtype) - _raw(1, 2, dtype)) * 4, dtype)
    return magnitude * emit.clip(a, -1, 1)  # type: ignore[no-any-return]


def reciprocal(x: Int64, integer_bits: int) -> tuple[Int64, Int64]:
    """GetReciprocal for a positive int32: a fraction, and the bits by which a product with it is shifted right."""
    headroom = 32 - bit_length(x)
    return one_over_one_plus((x << headroom) - 2**31), integer_bits - headroom


def inverse_sqrt(x: Int64) -> tuple[Int64, Int64]:
    """GetInvSqrtQuantizedMultiplierExp for an int32: a fraction, and the bits by which a product is shifted right."""
    # Powers of four bring it between 2**27 and 2**29.
    positive = emit.maximum(x, 2)
    pairs = (29 - bit_length(positive)) >> 1
    half = rounding_shift((positive << 2 * pairs + 2) >> 3, 1)
    # Five steps of Newton's method from one, with three integer bits.
    root = saturate((_raw(3 / 2, 6) - _multiply(half, _raw(1, 3))) * 8, DType.INT32)
    for _ in range(4):
        cube = saturate(_multiply(_multiply(root, root), root) * 64, DType.INT32)
        root = saturate((_multiply(root, _raw(3 / 2, 3)) - _multiply(half, cube)) * 8, DType.INT32)
    fraction = wrap(_multiply(root, _raw(math.sqrt(1 / 2))) << emit.maximum(pairs - 11, 0), DType.INT32)
    return emit.where(x > 1, fraction, INT32_MAX), emit.maximum(11 - pairs, 0)


def log(x: Int64, integer_bits: int, result_integer_bits: int) -> Int64:
    """The logarithm of an int32 number that is at least one."""
    working_bits = result_integer_bits + 1
    one, quarter = 1 << 31 - working_bits, _raw(1 / 4, working_bits)
    root_half, fourth_root = _raw(math.sqrt(1 / 2)), 2 ** (1 / 4)

    # Two ways to write x as r * 2**power, of which one has r near the fourth root of a half.
    headroom_a, headroom_b = 31 - bit_length(x), 31 - bit_length(_multiply(x, root_half))
    r = emit.minimum(emit.minimum(_multiply(x << headroom_a, root_half) * 2, x << headroom_b), INT32_MAX)
    power = emit.maximum((integer_bits - 1 - headroom_a) * one + quarter, (integer_bits - headroom_b) * one - quarter)

    p, q = (r + (_raw(1 / fourth_root) + 1)) >> 1, (r - _raw(1 / fourth_root)) * 2
    square = _multiply(q, q)
    numerator = _multiply(q, r) + _multiply(_multiply(q, square), _raw(11 / 240 * fourth_root))
    factor = _raw(2 / fourth_root - fourth_root) + q + _multiply(square, _raw(fourth_root / 20))
    inverse = one_over_one_plus(_multiply(p, factor) + _multiply(q, _raw(fourth_root / 4)))
    total = _multiply(power, _raw(math.log(2))) + _multiply(rounding_shift(numerator, working_bits), inverse)
    return saturate(total * 2, DType.INT32)  # type: ignore[no-any-return]
