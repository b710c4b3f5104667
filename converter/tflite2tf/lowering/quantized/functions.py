"""Smooth functions of one operand, which LiteRT mostly looks up in tables."""

import math

import numpy as np

from tflite2tf.ir import Array, DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.quantized.codes import (
    CODES,
    look_up,
    offset_free,
    scale,
    storage,
    tabulated,
    to_codes,
    zero_point,
)
from tflite2tf.lowering.quantized.fixed_point import (
    Multiplier,
    doubling_high_multiply,
    exponent_of_two,
    rescale,
    unchecked_shift,
    wrap,
)
from tflite2tf.lowering.quantized.tables import libm, real_values, through_float, to_int32
from tflite2tf.lowering.quantized.transcendental import inverse_sqrt
from tflite2tf.lowering.registry import lowers_quantized, no_exact_lowering

_SIGNED = frozenset({DType.INT8, DType.INT16})

# A bit for each entry of LiteRT's int16 sigmoid table that is one above the rounded function.
_RAISED_ENTRIES = 0x800000000000000000000000000000800011009020440005C0467BAEFA7BD110


def _sigmoid_magnitude(node: Node, x: Tensor, bits: int, exponents: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """The int16 kernels' sigmoid of the operand's magnitude, with 16 + `bits` fraction bits; and where it is negative.

    A scale that is two to one of `exponents`, or close, counts as exactly that.
    """
    if exponent_of_two(scale(node.output)) != -15 or zero_point(node.input(0)) or zero_point(node.output):
        raise no_exact_lowering("int16 with a zero point, or an output scale other than 1/32768")
    exponent, wide = exponent_of_two(scale(node.input(0))), emit.cast(x, DType.INT64)
    if exponent is not None and exponent in exponents:
        argument = wide * (3 << 12 + exponent)
    else:
        factor, shift = float(scale(node.input(0))) * 4096 * 3, 0
        while factor <= 32767 / 2 and shift <= 30:
            factor, shift = factor * 2, shift + 1
        if not 1 <= factor < 2**16:
            raise no_exact_lowering(f"the input scale {scale(node.input(0))}, at which LiteRT overflows")
        argument = (wide * int(factor) + (1 << shift >> 1)) >> shift
    table = np.rint(2**16 / (1 + np.exp(np.arange(256) / -24))).astype(np.int64)
    table += [_RAISED_ENTRIES >> index & 1 for index in range(256)]
    starts, slopes = table << bits, np.append(np.diff(table), 0)
    starts[-1] = 0xFFFF << 8 if bits == 8 else 0x7FFF << 10
    magnitude = emit.op("Abs", argument)
    segment = emit.minimum(magnitude >> bits, 255)
    return look_up(starts, segment) + look_up(slopes, segment) * (magnitude & (1 << bits) - 1), argument < 0


@lowers_quantized("LOGISTIC", CODES)
def _logistic(node: Node, x: Tensor) -> Tensor:
    if x.dtype.bits == 8:
        return through_float(node, x, lambda real: 1 / (1 + libm("exp")(-real)))
    upper, is_negative = _sigmoid_magnitude(node, x, 9, (-12,))
    return emit.cast(emit.where(is_negative, (2**25 + 2**9 - 1) - upper, upper + 2**9) >> 10, x.dtype)


@lowers_quantized("TANH", CODES)
def _tanh(node: Node, x: Tensor) -> Tensor:
    if x.dtype.bits == 8:
        return through_float(node, x, libm("tanh"))
    upper, is_negative = _sigmoid_magnitude(node, x, 8, (-12, -11))
    return emit.cast(emit.where(is_negative, (2**23 + 2**7 - 1) - upper, upper - (2**23 - 2**7)) >> 8, x.dtype)


@lowers_quantized("ELU", {DType.INT8})
def _elu(node: Node, x: Tensor) -> Tensor:
    return through_float(node, x, lambda real: np.where(real < 0, libm("expm1")(real), real))


@lowers_quantized("GELU", CODES)
def _gelu(node: Node, x: Tensor) -> Tensor:
    def gelu(real: Array) -> Array:
        if node.options.approximate:
            twice_share = 1 + libm("tanh")(math.sqrt(2 / math.pi) * (real + 0.044715 * real * real * real))
        else:
            twice_share = libm("erfc")(real * -math.sqrt(0.5))
        return 0.5 * real * twice_share  # type: ignore[no-any-return]

    return through_float(node, x, gelu)


@lowers_quantized("EXP", _SIGNED)
def _exp(node: Node, x: Tensor) -> Tensor:
    return through_float(node, x, libm("exp"))


@lowers_quantized("LOG", _SIGNED)
def _log(node: Node, x: Tensor) -> Tensor:
    least = np.float32(x.dtype.limits[0] - zero_point(node.output)) * scale(node.output)
    return through_float(node, x, lambda real: np.where(real > 0, libm("log")(real), least))


@lowers_quantized("SQRT", _SIGNED)
def _sqrt(node: Node, x: Tensor) -> Tensor:
    """LiteRT truncates the root, and stops at a negative operand, which counts as zero here."""

    def root(codes: Array) -> Array:
        steps = to_int32(np.sqrt(np.maximum(real_values(codes, node), 0)) / scale(node.output))
        codes = wrap(steps + zero_point(node.output), DType.INT32)
        return emit.clip(codes, *x.dtype.limits).astype(x.dtype.numpy)

    return tabulated(x, root)


@lowers_quantized("RSQRT", _SIGNED)
def _rsqrt(node: Node, x: Tensor) -> Tensor:
    """Zero gives the greatest code. So does a negative operand, at which LiteRT stops."""
    most = storage(node.output).limits[1]
    if x.dtype is DType.INT16:
        greatest = np.float32(most) * scale(node.output)
        return through_float(node, x, lambda real: np.where(real > 0, 1 / np.sqrt(real), greatest))
    fraction, shift = Multiplier.of(1 / (math.sqrt(scale(node.input(0))) * float(scale(node.output))))

    def inverse_root(codes: Array) -> Array:
        steps = offset_free(codes, node.input(0))
        inverse, bits = inverse_sqrt(steps)
        fine = rescale(np.ones_like(steps), Multiplier(inverse, 20 - bits))
        rescaled = unchecked_shift(doubling_high_multiply(fine << max(shift - 20, 0), fraction), max(20 - shift, 0))
        return np.where(steps > 0, to_codes(rescaled, node), most)

    return tabulated(x, inverse_root)
