"""The values that a tensor can hold."""

import math

from tflite2tf.ir import DType, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.activation import fused_bounds


def natural_range(node: Node) -> tuple[float, float]:
    """The least and greatest result of a float operator, whatever its output's quantization says."""
    traits = traits_of(node)
    if traits.fuses_clamp:
        return fused_bounds(node)
    ranges = [real_range(value) for value in node.operands if value.dtype is DType.FLOAT32]
    if traits.keeps_range and ranges:
        return min(low for low, _, _ in ranges), max(high for _, high, _ in ranges)
    return traits.bounds


def real_range(value: Value) -> tuple[float, float, float]:
    """The least and greatest value that the former codes stand for, and their step."""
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
