"""The range of real numbers that an activation's codes stand for."""

import math

from tflite2tf.ir import Value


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
