"""Operators that scale each row of the last axis by a sum over it."""

from functools import cache

import numpy as np

from tflite2tf.ir import Array, DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.activation import require_no_activation
from tflite2tf.lowering.quantized import transcendental
from tflite2tf.lowering.quantized.codes import CODES, EIGHT_BIT, centered, look_up, scale, storage, to_codes, zero_point
from tflite2tf.lowering.quantized.fixed_point import (
    INT32_MAX,
    INT32_MIN,
    Multiplier,
    bit_length,
    doubling_high_multiply,
    rescale,
    rounding_shift,
    saturate,
    wrap,
)
from tflite2tf.lowering.quantized.tables import interpolate, interpolation_table
from tflite2tf.lowering.registry import lowers_quantized, no_exact_lowering

# The integer bits of the 8-bit kernels' exponents, and of their sums of exponentials.
_EXPONENT_BITS, _SUM_BITS = 5, 12


def _require_output(node: Node, steps: int, zero: int) -> None:
    """These kernels have one output range, and LiteRT rejects a model that declares another."""
    if abs(float(scale(node.output)) * steps - 1) > 1e-3 or zero_point(node.output) != zero:
        raise no_exact_lowering(f"an output other than of scale 1/{steps} and zero point {zero}")


def _row_sum(x: Tensor) -> Tensor:
    return emit.reduction("Sum", x, [-1], keep_dims=True)


def _below_row_maximum(x: Tensor) -> Tensor:
    wide = emit.cast(x, DType.INT64)
    return emit.reduction("Max", wide, [-1], keep_dims=True) - wide


class _Exponents:
    """What the 8-bit kernels compute from a code's distance below its row's maximum, for each of the 256."""

    def __init__(self, node: Node, beta: float) -> None:
        factor = min(beta * float(scale(node.input(0))) * 2 ** (31 - _EXPONENT_BITS), INT32_MAX)
        if not factor > 1:
            raise no_exact_lowering(f"beta {beta} at the scale {scale(node.input(0))}, which LiteRT rejects")
        self.multiplier = Multiplier.of(factor)
        self.reach = (2**31 - 2 ** (31 - _EXPONENT_BITS)) >> int(self.multiplier.shift)  # farther codes count as none
        distances = np.arange(256)
        self.values = rescale(-np.minimum(distances, self.reach), self.multiplier)
        self.exponentials = transcendental.exp_of_negative(self.values, _EXPONENT_BITS) * (distances <= self.reach)

    def row_sum(self, distances: Tensor) -> Tensor:
        return emit.minimum(_row_sum(look_up(rounding_shift(self.exponentials, _SUM_BITS), distances)), INT32_MAX)


@lowers_quantized("SOFTMAX", CODES)
def _softmax(node: Node, x: Tensor) -> Tensor:
    dtype = storage(node.output)
    if x.dtype not in CODES or dtype not in (x.dtype, DType.INT16):
        raise no_exact_lowering(f"{x.dtype} to {dtype}")
    if x.dtype is DType.INT16:
        _require_output(node, 2**15, 0)
        return _softmax_int16(node, x)
    if dtype is DType.INT8:
        _require_output(node, 2**8, -128)
    exponents, distances = _Exponents(node, node.options.beta), _below_row_maximum(x)
    inverse, bits = transcendental.reciprocal(exponents.row_sum(distances), _SUM_BITS)
    shares = doubling_high_multiply(look_up(exponents.exponentials, distances), inverse)
    # The shares span the output's type, whatever its scale and zero point say.
    return emit.cast(saturate(rounding_shift(shares, bits + (31 - dtype.bits)) + dtype.limits[0], dtype), dtype)


@cache
def _int16_tables() -> tuple[Array, Array]:
    """Of exp(x) from -10 to 0, and of 1 / (1 + x) from 0 to 1."""
    (least, most), unit = DType.INT16.limits, (np.float64(2 / 65535), 0)
    return (
        interpolation_table(np.exp, (np.float64(10 / 65535), most), unit),
        interpolation_table(lambda x: 1 / (1 + x), (np.float64(1 / 65535), least), unit),
    )


def _softmax_int16(node: Node, x: Tensor) -> Tensor:
    exp_table, inverse_table = _int16_tables()
    multiplier = Multiplier.of(float(scale(node.input(0))) * node.options.beta / (10 / 65535))
    exponents = wrap(rescale(-_below_row_maximum(x), multiplier) + 32767, DType.INT32)
    exponentials = interpolate(exp_table, saturate(exponents, DType.INT16))
    total = _row_sum(exponentials)
    bits = bit_length(total)
    mantissa = ((total << 31 - bits) + 2**13) >> 14
    inverse = interpolate(inverse_table, saturate(mantissa - 3 * 2**15, DType.INT16))
    return emit.cast(emit.clip(rounding_shift(exponentials * inverse, bits - 1), 0, 32767), DType.INT16)


@lowers_quantized("LOG_SOFTMAX", EIGHT_BIT)
def _log_softmax(node: Node, x: Tensor) -> Tensor:
    least, most = x.dtype.limits
    _require_output(node, 16, most)
    exponents, distances = _Exponents(node, 1), _below_row_maximum(x)
    log_sum = transcendental.log(exponents.row_sum(distances), _SUM_BITS, _EXPONENT_BITS)
    fraction, shift = exponents.multiplier
    underflow = -rescale(log_sum + INT32_MIN, Multiplier.of(2.0 ** (31 - shift) / fraction))
    sixteenths = rounding_shift(look_up(exponents.values, distances) - log_sum, 31 - _EXPONENT_BITS - 4)
    is_counted = distances < emit.minimum(underflow, exponents.reach + 1)
    return emit.cast(emit.where(is_counted, saturate(sixteenths + most, x.dtype), least), x.dtype)


@lowers_quantized("L2_NORMALIZATION", EIGHT_BIT)
def _l2_normalization(node: Node, x: Tensor) -> Tensor:
    require_no_activation(node)
    _require_output(node, 128, x.dtype.limits[0] + 128)
    steps = centered(x, node.input(0))
    inverse, bits = transcendental.inverse_sqrt(wrap(_row_sum(steps * steps), DType.INT32))
    if x.dtype is DType.UINT8:
        return to_codes(rounding_shift(doubling_high_multiply(steps * 128, inverse), bits), node)
    return to_codes(rescale(steps, Multiplier(inverse, 7 - bits)), node)
