"""Pooling, which works on the codes themselves and ignores their scales."""

from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.lowerer import Lowerer
from tflite2tf.lowering.plain.pooling import pool
from tflite2tf.lowering.plain.windows import checked_windows
from tflite2tf.lowering.quantized.codes import CODES, activation_range, clamp_codes
from tflite2tf.lowering.registry import lowers_quantized
from tflite2tf.lowering.target import Target


@lowers_quantized("MAX_POOL_2D", CODES)
def _max_pool(node: Node, x: Tensor) -> Tensor:
    greatest = pool("MaxPool", node, emit.cast(x, DType.FLOAT32))
    return clamp_codes(emit.cast(greatest, x.dtype), activation_range(node))


@lowers_quantized("AVERAGE_POOL_2D", CODES, with_lowerer=True)
def _average_pool(lowerer: Lowerer, node: Node, x: Tensor) -> Tensor:
    # A mean of `count` integers is a tie, or 1 / (2 * count) away from one. The float's error is under half of that.
    count = max(node.options.filter_height * node.options.filter_width, 1)
    mean = _mean(lowerer.target, node, x, DType.FLOAT32 if count << x.dtype.bits <= 2**19 else DType.FLOAT64)
    rounded = emit.cast(mean + emit.op("Sign", mean) * (0.5 + 0.25 / count), x.dtype)
    return clamp_codes(rounded, activation_range(node))


def _mean(target: Target, node: Node, x: Tensor, dtype: DType) -> Tensor:
    sizes, shape = (node.options.filter_height, node.options.filter_width), node.output.shape
    is_whole_image = x.shape is not None and shape is not None and x.shape[1:3] == sizes and shape[1:3] == (1, 1)
    if not (is_whole_image and target.avoids_trivial_windows):
        return pool("AvgPool", node, emit.cast(x, dtype))
    checked_windows(node, emit.static_dims([emit.size(x, 1), emit.size(x, 2)]))  # the sizes are built in from here on
    return emit.op("Mean", emit.cast(x, dtype), [1, 2], keep_dims=True, out_shape=shape)
