"""What hybrid kernels do: quantize float activations on the fly, multiply codes, and scale the sums back.

One ulp can flip a rounding, so the floats here follow LiteRT's step by step. Grappler turns a division by a
constant into a multiplication, and regroups products, but leaves `DivNoNan` and `MulNoNan` as they are.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tflite2tf.ir import Array, DType, Value
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.quantized.accumulation import Sums, matrix_sums, wrapped
from tflite2tf.lowering.quantized.fixed_point import round_half_away
from tflite2tf.lowering.registry import no_exact_lowering
from tflite2tf.lowering.target import Factor, Target
from tflite2tf.text.quoting import quoted


class Quantized(NamedTuple):
    """Activations as `scale * factor`. The float32 `scale` keeps the reduced axes, and is 0 where all values are."""

    factor: Factor
    scale: Tensor


def quantize(x: Tensor, *, asymmetric: bool, axes: Sequence[int] = (-1,)) -> Quantized:
    """To int8, with one range for all values along `axes`: by default, for each row."""
    return _asymmetric(x, axes) if asymmetric else _symmetric(x, axes)


def divide(a: Any, b: Any) -> Tensor:
    return emit.op("DivNoNan", a, b, out_shape=(a if isinstance(a, Tensor) else b).shape)


def _rounded(x: Tensor) -> Tensor:
    """As LiteRT's vector code rounds: half a step away from zero, then truncated."""
    return emit.cast(emit.cast(x + 0.5 * emit.op("Sign", x), DType.INT32), DType.FLOAT32)


def _symmetric(x: Tensor, axes: Sequence[int], rounded: Callable[[Tensor], Tensor] = _rounded) -> Quantized:
    peak = emit.reduction("Max", emit.op("Abs", x), axes, keep_dims=True)
    codes = rounded(x * divide(127, peak))
    return Quantized(Factor(emit.clip(codes, -127, 127), peak=127), divide(peak, 127))


def value_range(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The least and greatest value along `axes`, stretched to take in zero."""
    low, high = (emit.reduction(name, x, axes, keep_dims=True) for name in ("Min", "Max"))
    return emit.minimum(low, 0), emit.maximum(high, 0)


def _asymmetric(x: Tensor, axes: Sequence[int]) -> Quantized:
    low, high = value_range(x, axes)
    step = divide(emit.cast(high - low, DType.FLOAT64), 255)
    zero_point, scale = _zero_point(low, high, step), emit.cast(step, DType.FLOAT32)
    centered = emit.clip(_rounded(x * divide(1, scale)), -128 - zero_point, 127 - zero_point)
    return Quantized(Factor(centered, peak=255), scale)


def _zero_point(low: Tensor, high: Tensor, step: Tensor) -> Tensor:
    below, above = (divide(emit.cast(end, DType.FLOAT64), step) for end in (low, high))
    ideal = emit.where(128 - below < 127 + above, -128 - below, 127 - above)
    return emit.cast(round_half_away(ideal), DType.FLOAT32)


def quantize_without_vectors(rows: Tensor, *, asymmetric: bool) -> Quantized:
    """`quantize` as LiteRT's scalar code has it: a range in float64, the zero point added first, and C's `round`."""
    if not asymmetric:
        return _symmetric(rows, [-1], round_half_away)
    low, high = value_range(rows, [-1])
    step = divide(emit.cast(high, DType.FLOAT64) - emit.cast(low, DType.FLOAT64), 255)
    zero_point, scale = _zero_point(low, high, step), emit.cast(step, DType.FLOAT32)
    codes = emit.clip(round_half_away(rows * divide(1, scale) + zero_point), -128, 127)
    return Quantized(Factor(codes - zero_point, peak=255), scale)


def weight_scales(weights: Value, channel_axis: int = 0) -> Array:
    """A float32 scalar, or a vector with an entry for each output channel."""
    quantization = weights.quantization
    if (
        quantization is None
        or quantization.block_shape
        or (quantization.scale.size > 1 and quantization.axis != channel_axis)
    ):
        raise no_exact_lowering(f"{quoted(weights.name)}, whose scales are not one for each output channel")
    scales = np.asarray(quantization.scale, np.float32)
    if not ((scales >= 0) & (scales < np.inf)).all():
        raise no_exact_lowering(f"{quoted(weights.name)}, which has a scale that is negative or not finite")
    return scales.reshape(()) if scales.size == 1 else scales


def signed(weights: Tensor) -> Tensor:
    """Hybrid kernels read the bytes of uint8 weights as int8."""
    if weights.dtype is not DType.UINT8:
        return weights
    return emit.op("Bitcast", weights, type=DType.INT8, out_shape=weights.shape)


def times(a: Tensor, b: Any) -> Tensor:
    """A product that is rounded before it is used."""
    return emit.op("MulNoNan", a, b)


def scaled(sums: Sums, x: Quantized, scales: Any) -> Tensor:
    return _as_float32(sums) * times(x.scale, scales)


def scaled_in_turn(sums: Sums, x: Quantized, scales: Any) -> Tensor:
    """By the weights' scales, then by the input's. The casts keep Grappler from folding the first into a filter."""
    return emit.cast(emit.cast(_as_float32(sums), DType.FLOAT64) * scales, DType.FLOAT32) * x.scale


def _as_float32(sums: Sums) -> Tensor:
    return emit.cast(wrapped(sums, DType.INT32), DType.FLOAT32)


def hybrid_product(target: Target, rows: Quantized, weights: Tensor, scales: Array) -> Tensor:
    """[batch, depth] times the transpose of [units, depth], as float32. `scales` is from `weight_scales`."""
    return scaled(matrix_sums(target, rows.factor, Factor(signed(weights))), rows, scales)
