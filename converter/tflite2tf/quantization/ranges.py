"""The range of real numbers that an activation's codes stand for, and the scale that gives a range."""

import math

import numpy as np

from tflite2tf.ir import Array, DType, Quantization, Value
from tflite2tf.quantization.codes import nearest_codes

_NARROWEST_RANGE = 1e-6
_INT16_HEADROOM = 2  # it has bits to spare for what calibration has not seen


def real_range(value: Value) -> tuple[float, float, float]:
    """Returns the least and greatest value that the former codes stand for, and their step."""
    quantization = value.quantization
    if (
        quantization is None
        or not quantization.is_per_tensor
        or not quantization.dtype.is_integer
        or quantization.dtype.bits > 16
    ):
        return -math.inf, math.inf, 0
    step, zero_point = float(quantization.scale.flat[0]), int(quantization.zero_point.flat[0])
    least, most = quantization.dtype.limits
    return step * (least - zero_point), step * (most - zero_point), step


def per_tensor(dtype: DType, scale: float, zero_point: int) -> Quantization:
    return Quantization(dtype, np.array([scale], np.float32), np.array([zero_point], np.int64))


def covering(low: float, high: float, dtype: DType) -> Quantization:
    """Returns the quantization whose codes span the range, and zero. The int16 kernels need a zero point of 0."""
    low, high = min(low, 0), max(high, 0)
    if high - low < _NARROWEST_RANGE:
        high = low + _NARROWEST_RANGE
    least, most = dtype.limits
    if dtype is DType.INT16:
        return per_tensor(dtype, _INT16_HEADROOM * max(-low, high) / most, 0)
    scale = (high - low) / (most - least)
    return per_tensor(dtype, scale, round(least - low / scale))


def codes_of(reals: Array, quantization: Quantization) -> Array:
    """Returns the nearest codes, for a quantization with one scale."""
    dtype = quantization.dtype
    return nearest_codes(reals, quantization.scale[0], quantization.zero_point[0], dtype.limits).astype(dtype.numpy)
