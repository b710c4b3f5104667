"""Pooling. Like LiteRT, TensorFlow leaves the padding out of an average."""

from collections.abc import Sequence

from tflite2tf.ir import Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.lowerer import Lowerer
from tflite2tf.lowering.plain.activation import fused_activation
from tflite2tf.lowering.plain.windows import checked_windows, steps
from tflite2tf.lowering.registry import FLOATS, NARROW_INTEGERS, QUANTIZED, lowers


def pool(name: str, node: Node, x: Tensor) -> Tensor:
    sizes = [node.options.filter_height, node.options.filter_width]
    strides = steps([axis.stride for axis in checked_windows(node, sizes)])
    padding = node.options.padding
    return emit.op(name, x, ksize=steps(sizes), strides=strides, padding=padding, out_shape=node.output.shape)


@lowers("AVERAGE_POOL_2D MAX_POOL_2D", FLOATS | NARROW_INTEGERS, with_lowerer=True)
def _pool(lowerer: Lowerer, node: Node, x: Tensor) -> Tensor | Sequence[Tensor]:
    if x.dtype.is_integer:  # the kernels for codes need no scale
        return lowerer.apply(QUANTIZED[node.op], node, x)
    return fused_activation(node, pool("MaxPool" if node.op == "MAX_POOL_2D" else "AvgPool", node, x))


@lowers("L2_POOL_2D", FLOATS)
def _l2_pool(node: Node, x: Tensor) -> Tensor:
    return fused_activation(node, emit.op("Sqrt", pool("AvgPool", node, emit.op("Square", x))))
