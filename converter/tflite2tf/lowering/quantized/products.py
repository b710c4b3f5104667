"""What the operators that multiply activations by weights have in common: their types, zero points and scales."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Array, DType, Node, Value
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.quantized import codes
from tflite2tf.lowering.quantized.dynamic_range import weight_scales
from tflite2tf.lowering.registry import no_exact_lowering
from tflite2tf.lowering.target import Factor
from tflite2tf.text.quoting import quoted


class Operands(NamedTuple):
    x: Value
    weights: Value
    bias: Value | None
    output: Value
    channel_axis: int = 0  # of the weights

    @property
    def is_hybrid(self) -> bool:
        return self.x.dtype is DType.FLOAT32

    def check_types(self, weight_types: Mapping[DType, Collection[DType]]) -> None:
        """`weight_types` has the weights that the kernel takes for each type of input."""
        x, weights, bias = self.x.dtype, self.weights.dtype, self.bias and self.bias.dtype
        if x is None or weights not in weight_types.get(x, ()):
            raise no_exact_lowering(f"{x} input with {weights} weights")
        biases = {DType.FLOAT32: [DType.FLOAT32], DType.INT16: [DType.INT32, DType.INT64]}.get(x, [DType.INT32])
        if bias is not None and bias not in biases:
            raise no_exact_lowering(f"{x} input with {bias} bias")
        if self.weights.shape is not None and 0 in self.weights.shape:
            raise no_exact_lowering("empty weights")
        if not self.is_hybrid and self.output.dtype is not DType.INT32:
            _checked_zero_point(self.output)

    def scales(self) -> Array:
        return weight_scales(self.weights, self.channel_axis)

    def factor(self) -> Array:
        """From a sum's scale to the output's, all in float64. Older LiteRT took some of these products in float32."""
        product = self.scales().astype(np.float64) * float(codes.operand_scale(self.x))
        return np.asarray(product / float(codes.scale(self.output)))

    def accumulator(self, node: Node) -> DType:
        """Sums of int16 are int64, unless the bias, or in its absence the options, say int32."""
        declared = self.bias.dtype if self.bias else getattr(node.options, "quantized_bias_type", None)
        return DType.INT64 if self.x.dtype is DType.INT16 and declared is not DType.INT32 else DType.INT32


def centered_factor(tensor: Tensor, value: Value) -> Factor:
    return Factor(tensor, _checked_zero_point(value))


def _checked_zero_point(value: Value) -> int:
    zero_point, (least, most) = codes.zero_point(value), codes.storage(value).limits
    if not least <= zero_point <= most:
        raise ShapeError(f"{quoted(value.name)} is {value.dtype}, but its zero point is {zero_point}")
    return zero_point
