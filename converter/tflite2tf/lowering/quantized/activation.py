"""Activations that are made of straight pieces, and HARD_SWISH."""

import numpy as np

from tflite2tf.ir import Array, DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.activation import CLAMPS
from tflite2tf.lowering.quantized.arithmetic import combined
from tflite2tf.lowering.quantized.codes import (
    CODES,
    EIGHT_BIT,
    clamp_codes,
    code_range,
    mapped,
    offset_free,
    scale,
    tabulated,
    to_codes,
)
from tflite2tf.lowering.quantized.fixed_point import (
    Int64,
    Multiplier,
    doubling_high_multiply,
    rescale,
    rounding_shift,
    saturate,
    wrap,
)
from tflite2tf.lowering.registry import lowers_quantized, no_exact_lowering
from tflite2tf.ops import traits_of
from tflite2tf.ops.rules import same_quantization


def _slope(node: Node, factor: float = 1) -> Multiplier:
    return Multiplier.wrapping(float(scale(node.input(0))) * factor / float(scale(node.output)))


@lowers_quantized(CLAMPS, CODES)
def _relu(node: Node, x: Tensor) -> Tensor:
    bounds = code_range(node.output, *traits_of(node).bounds)
    if same_quantization(node.input(0), node.output):
        return clamp_codes(x, bounds)
    return mapped(x, lambda codes: to_codes(rescale(offset_free(codes, node.input(0)), _slope(node)), node, bounds))


@lowers_quantized("ABS", {DType.INT8, DType.INT16})
def _abs(node: Node, x: Tensor) -> Tensor:
    def magnitude(codes: Int64) -> Int64:
        steps = offset_free(codes, node.input(0))
        return to_codes(rescale(emit.maximum(steps, -steps), _slope(node)), node)

    return mapped(x, magnitude)


@lowers_quantized("LEAKY_RELU", CODES)
def _leaky_relu(node: Node, x: Tensor) -> Tensor:
    alpha = node.options.alpha

    def leak(codes: Int64) -> Int64:
        steps = offset_free(codes, node.input(0))
        below = rescale(steps, _slope(node, abs(alpha)))
        return to_codes(emit.where(steps < 0, -below if alpha < 0 else below, rescale(steps, _slope(node))), node)  # type: ignore[no-any-return]

    return mapped(x, leak)


@lowers_quantized("PRELU", CODES)
def _prelu(node: Node, x: Tensor, alpha: Tensor) -> Tensor:
    if alpha.dtype is not (DType.UINT8 if x.dtype is DType.UINT8 else DType.INT8):
        raise no_exact_lowering(f"{x.dtype} with {alpha.dtype} slopes")
    above, below = _slope(node), _slope(node, float(scale(node.input(1))))

    def leak(steps: Int64, slopes: Int64) -> Int64:
        return to_codes(emit.where(steps < 0, rescale(steps * slopes, below), rescale(steps, above)), node)  # type: ignore[no-any-return]

    return combined(node, x, alpha, leak)


def _short_multiplier(real: np.float32) -> tuple[int, int]:
    fraction, shift = Multiplier.of(real)
    return min((int(fraction) + 2**15) >> 16, 2**15 - 1), int(shift)


@lowers_quantized("HARD_SWISH", EIGHT_BIT)
def _hard_swish(node: Node, x: Tensor) -> Tensor:
    """In int16: the operand at the output's scale, times a gate that rises from 0 to 1 between -3 and 3."""
    fine_scale = scale(node.input(0)) / np.float32(128)
    fraction, shift = _short_multiplier(fine_scale / scale(node.output))
    gate_fraction, gate_shift = _short_multiplier(fine_scale / np.float32(3 / 2**15))
    if not -15 <= shift <= 0 or gate_shift < -15:
        raise no_exact_lowering("scales beyond the range of LiteRT's int16 arithmetic")

    def swish(codes: Array) -> Array:
        fine = wrap(offset_free(codes, node.input(0)) * 128, DType.INT16)
        gate = doubling_high_multiply(saturate(fine << max(gate_shift - 1, 0), DType.INT16), gate_fraction, DType.INT16)
        gate = saturate(gate * 2, DType.INT16) if gate_shift > 0 else rounding_shift(gate, -gate_shift)
        product = ((gate + 2**15) >> 1) * doubling_high_multiply(fine, fraction, DType.INT16)
        return to_codes(rounding_shift(np.sign(product) * (np.abs(product) >> 15), -shift), node)  # type: ignore[no-any-return]

    return tabulated(x, swish)
