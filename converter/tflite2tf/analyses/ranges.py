"""The values that a tensor can hold."""

from tflite2tf.ir import DType, Node
from tflite2tf.ops import traits_of
from tflite2tf.ops.activation import fused_bounds
from tflite2tf.quantization.ranges import real_range


def natural_range(node: Node) -> tuple[float, float]:
    """Returns the least and greatest result of a float operator, whatever its output's quantization says."""
    traits = traits_of(node)
    if traits.fuses_clamp:
        return fused_bounds(node)
    ranges = [real_range(value) for value in node.operands if value.dtype is DType.FLOAT32]
    if traits.keeps_range and ranges:
        return min(low for low, _, _ in ranges), max(high for _, high, _ in ranges)
    return traits.bounds
