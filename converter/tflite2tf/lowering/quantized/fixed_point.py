"""LiteRT's fixed-point arithmetic, on int64.

Each function takes tensors, and then emits ops; or NumPy arrays, and then computes, which is how tables are made.
"""

from typing import Any, NamedTuple, TypeVar

import numpy as np

from tflite2tf.ir import Array, DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.registry import no_exact_lowering

Int64 = TypeVar("Int64", Tensor, Array)

INT32_MIN, INT32_MAX = DType.INT32.limits


class Multiplier(NamedTuple):
    """A real factor as `fraction * 2**(shift - 31)`: int64 scalars, or arrays or tensors that broadcast."""

    fraction: Any
    shift: Any

    @staticmethod
    def of(real: Any) -> "Multiplier":
        """LiteRT's QuantizeMultiplier. Compute `real` in the precision that the kernel does."""
        if not (np.abs(real) < 2.0**31).all():
            raise no_exact_lowering("scales whose ratio is beyond 2**31")
        mantissa, exponent = np.frexp(np.asarray(real, np.float64))
        fraction = round_half_away(mantissa * 2**31).astype(np.int64)
        carries = fraction == 2**31
        fraction, shift = np.where(carries, 2**30, fraction), exponent.astype(np.int64) + carries
        vanishes = shift < -31
        return Multiplier(np.where(vanishes, 0, fraction), np.where(vanishes, 0, shift))

    @staticmethod
    def wrapping(real: Any) -> "Multiplier":
        """The same for `rescale` alone, and of any size: x86 takes the count of its left shift modulo 32.

        Converters give a tensor that was always zero a scale such as 1e-35.
        """
        excess = np.maximum(np.frexp(real)[1] - 16, 0)
        fraction, shift = Multiplier.of(np.ldexp(real, -excess))
        return Multiplier(fraction, np.where(excess, (shift + excess) % 32, shift))


def round_half_away(x: Any) -> Any:
    """C's `round`, for a float array or tensor. Adding a half first would round the value just below it up."""
    if isinstance(x, Tensor):
        nearest = emit.op("Round", x)
        return emit.where(emit.op("Equal", emit.op("Abs", x - nearest), 0.5), x + 0.5 * emit.op("Sign", x), nearest)
    nearest = np.rint(x)
    return np.where(np.abs(x - nearest) == 0.5, x + np.sign(x) / 2, nearest)


def equal(x: Int64, other: Any) -> Int64:
    return emit.op("Equal", x, other) if isinstance(x, Tensor) else np.equal(x, other)  # type: ignore[no-any-return]


def bit_length(x: Int64) -> Int64:
    """Of a value from 0 to 2**53, read from the exponent that it has as a float."""
    if isinstance(x, Tensor):
        bits = emit.op("Bitcast", emit.cast(x, DType.FLOAT64), type=DType.INT64, out_shape=x.shape)
        return emit.maximum((bits >> 52) - 1022, 0)
    return np.frexp(x)[1].astype(np.int64)


def doubling_high_multiply(a: Int64, b: Any, dtype: DType = DType.INT32) -> Int64:
    """SaturatingRoundingDoublingHighMul, whose ties go upward. The operands may not both be the least of `dtype`."""
    return (a * b + (1 << dtype.bits - 2)) >> dtype.bits - 1  # type: ignore[no-any-return]


def rounding_shift(x: Int64, bits: Any) -> Int64:
    """RoundingDivideByPOT, whose ties go away from zero. `bits` may be a tensor."""
    if isinstance(bits, Tensor):
        return (x + emit.maximum(((1 << bits) >> 1) + (x >> 63), 0)) >> bits  # type: ignore
    bits = np.asarray(bits, np.int64)
    if not bits.any():
        return x
    negative = x >> 63 if bits.all() else (x >> 63) * (bits > 0)
    return (x + ((1 << bits) >> 1) + negative) >> bits  # type: ignore[no-any-return]


def wrap(x: Int64, dtype: DType) -> Int64:
    """What is left of a value after C has stored it in a narrower type."""
    if isinstance(x, Tensor):
        return emit.cast(emit.cast(x, dtype), DType.INT64)
    return x.astype(dtype.numpy).astype(np.int64)


def saturate(x: Int64, dtype: DType) -> Int64:
    return emit.clip(x, *dtype.limits)


def rescale(x: Int64, multiplier: Multiplier) -> Int64:
    """MultiplyByQuantizedMultiplier for an int32 value: it rounds twice."""
    left, right = emit.maximum(multiplier.shift, 0), emit.maximum(-multiplier.shift, 0)
    if isinstance(left, Tensor) or np.any(left):
        x = wrap(x * (1 << left), DType.INT32)
    return rounding_shift(doubling_high_multiply(x, multiplier.fraction), right)


def rescale_wide(x: Int64, multiplier: Multiplier) -> Int64:
    """MultiplyByQuantizedMultiplier for an int64 accumulator: a 15-bit fraction, and one rounding."""
    fraction = np.where(multiplier.fraction < 0x7FFF0000, (multiplier.fraction + 2**15) >> 16, 0x7FFF)
    bits = 15 - multiplier.shift
    return (x * fraction + (1 << (bits - 1))) >> bits  # type: ignore[no-any-return]


def unchecked_shift(x: Int64, bits: Any) -> Int64:
    """`rounding_shift` of an int32 in a kernel that lets `bits` leave 0 to 31, with what x86 then makes of it."""
    if not isinstance(bits, Tensor) and np.all((bits >= 0) & (bits < 32)):
        return rounding_shift(x, bits)
    low = bits & 31
    return emit.where((bits & 32) > 0, (x >> low) + (x >> 63) + 1, rounding_shift(x, low))  # type: ignore[no-any-return]


def exponent_of_two(scale: np.float32) -> int | None:
    """CheckedLog2: the exponent of a scale that is close to a power of two."""
    exponent = float(np.log2(float(scale)))
    return round(exponent) if abs(exponent - round(exponent)) < 1e-3 else None
