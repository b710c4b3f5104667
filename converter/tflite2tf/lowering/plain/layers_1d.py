"""Convolutions and poolings over sequences, as those over images of one row."""

from tflite2tf.ir import Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.lowerer import Lowerer
from tflite2tf.lowering.plain.activation import fused_activation
from tflite2tf.lowering.plain.convolution import add_bias, conv_kernel, depthwise_kernel
from tflite2tf.lowering.plain.windows import steps
from tflite2tf.lowering.registry import FLOAT32, lowers
from tflite2tf.ops.windows import Window


def as_row(x: Tensor) -> Tensor:
    """A sequence or a filter, with a height of 1."""
    if x.constant is None:
        return emit.expand_dims(x, 1)
    first, *others = emit.sizes(x)
    return emit.reshape(x, [first, 1, *others])


def from_row(node: Node, image: Tensor) -> Tensor:
    return emit.op("Squeeze", image, squeeze_dims=[1], out_shape=node.output.shape)


def _windows(node: Node, filter: Tensor) -> list[Window]:
    """One row gives one row at any stride, and some depthwise kernels need both strides to be equal."""
    window = node.options.window(filter.dims[1])
    return [window._replace(size=1, dilation=1), window]


@lowers("Conv1D", FLOAT32, with_lowerer=True)
def _conv(lowerer: Lowerer, node: Node, x: Tensor, filter: Tensor, bias: Tensor | None) -> Tensor:
    sums = lowerer.target.convolve(as_row(x), conv_kernel(as_row(filter)), _windows(node, filter))
    return fused_activation(node, add_bias(from_row(node, sums), bias))


@lowers("DepthwiseConv1D", FLOAT32, with_lowerer=True)
def _depthwise_conv(lowerer: Lowerer, node: Node, x: Tensor, filter: Tensor, bias: Tensor | None) -> Tensor:
    image = as_row(x)
    sums = lowerer.target.convolve_depthwise(image, depthwise_kernel(image, as_row(filter)), _windows(node, filter))
    return fused_activation(node, add_bias(from_row(node, sums), bias))


@lowers("AveragePool1D MaxPool1D", FLOAT32)
def _pool(node: Node, x: Tensor) -> Tensor:
    name, (padding, stride, size, _) = "MaxPool" if node.op == "MaxPool1D" else "AvgPool", node.options
    pooled = emit.op(name, as_row(x), ksize=steps([1, size]), strides=steps([1, stride]), padding=padding)
    return fused_activation(node, from_row(node, pooled))
