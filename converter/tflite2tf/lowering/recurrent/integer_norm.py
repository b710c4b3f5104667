"""The layer norms of integer LSTMs: from a gate's int16 sums to int16 with three integer bits, both as int64."""

import numpy as np

from tflite2tf.ir import DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.quantized.dynamic_range import times
from tflite2tf.lowering.quantized.fixed_point import (
    Multiplier,
    doubling_high_multiply,
    rescale,
    round_half_away,
    rounding_shift,
    saturate,
    wrap,
)
from tflite2tf.lowering.quantized.transcendental import inverse_sqrt

_EXTRA_BITS = 10  # of the normalized values, and so of the bias, whose scale is that much finer than the weights'
_RESULT_BITS = 12


def fixed_point_norm(x: Tensor, cells: int, weights: Tensor, bias: Tensor, scale: np.float32) -> Tensor:
    unit = 1 << _EXTRA_BITS
    mean = emit.op("TruncateDiv", emit.reduction("Sum", x, [1], keep_dims=True) * unit, cells)
    squares = emit.reduction("Sum", x * x, [1], keep_dims=True)
    variance = (squares * (unit**2 // cells) - mean * mean) >> 2 * _EXTRA_BITS
    fallback = int(np.clip(10000 * scale, 1, 2**30))
    fraction, bits = inverse_sqrt(emit.where(variance < 1, fallback, variance))
    normalized = rounding_shift(doubling_high_multiply(x * unit - mean, fraction), bits)
    weighted = wrap(normalized * emit.cast(weights, DType.INT64) + emit.cast(bias, DType.INT64), DType.INT32)
    multiplier = Multiplier.of(scale)
    multiplier = multiplier._replace(shift=multiplier.shift + _RESULT_BITS)
    return saturate(rescale(rounding_shift(weighted, _EXTRA_BITS), multiplier), DType.INT16)


def float_norm(x: Tensor, cells: int, weights: Tensor, bias: Tensor, scale: np.float32) -> Tensor:
    """Every float32 operation is rounded where LiteRT rounds it."""
    x, weights, bias = (emit.cast(tensor, DType.FLOAT32) for tensor in (x, weights, bias))

    def average(terms: Tensor) -> Tensor:
        in_order = emit.slice_(emit.op("Cumsum", terms, 1), [0, cells - 1], [-1, 1])
        return emit.op("DivNoNan", in_order, cells)

    mean = average(x)
    variance = average(x * x) - mean * mean
    variance = emit.where(emit.op("Equal", variance, 0), 1e-8, variance)
    deviation = emit.cast(emit.op("Sqrt", emit.cast(variance, DType.FLOAT64)), DType.FLOAT32)  # float32's is inexact
    normalized = times(x - mean, emit.op("DivNoNan", 1, deviation))
    weighted = times(times(normalized, weights), scale) + times(bias, scale / 2**_EXTRA_BITS)
    return emit.cast(saturate(round_half_away(times(weighted, 2**_RESULT_BITS)), DType.INT16), DType.INT64)
