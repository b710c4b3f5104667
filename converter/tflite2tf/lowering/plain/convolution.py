"""Convolutions. The bare forms also serve the quantized lowerings, which convolve codes."""

from tflite2tf.ir import Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.lowerer import Lowerer
from tflite2tf.lowering.plain.activation import fused_activation
from tflite2tf.lowering.plain.windows import checked_windows, steps
from tflite2tf.lowering.registry import FLOATS, lowers
from tflite2tf.lowering.target import Target


def add_bias(x: Tensor, bias: Tensor | None) -> Tensor:
    return x if bias is None else emit.op("BiasAdd", x, emit.flatten(bias))


def conv_kernel(filter: Tensor) -> Tensor:
    """From TFLite's OHWI to HWIO."""
    return emit.transpose(filter, (1, 2, 3, 0))


def convolve(target: Target, node: Node, x: Tensor, kernel: Tensor) -> Tensor:
    return target.convolve(x, kernel, checked_windows(node, kernel.dims[:2]))


@lowers("CONV_2D", FLOATS, with_lowerer=True)
def _conv(lowerer: Lowerer, node: Node, x: Tensor, filter: Tensor, bias: Tensor | None) -> Tensor:
    return fused_activation(node, add_bias(convolve(lowerer.target, node, x, conv_kernel(filter)), bias))


def depthwise_kernel(x: Tensor, filter: Tensor) -> Tensor:
    """From TFLite's [1, H, W, channels * multiplier] to [H, W, channels, multiplier]."""
    _, height, width, outputs = emit.sizes(filter)
    channels = emit.size(x, 3)
    return emit.reshape(filter, [height, width, channels, outputs // channels])


def convolve_depthwise(target: Target, node: Node, x: Tensor, kernel: Tensor) -> Tensor:
    return target.convolve_depthwise(x, kernel, checked_windows(node, kernel.dims[:2]))


@lowers("DEPTHWISE_CONV_2D", FLOATS, with_lowerer=True)
def _depthwise_conv(lowerer: Lowerer, node: Node, x: Tensor, filter: Tensor, bias: Tensor | None) -> Tensor:
    sums = convolve_depthwise(lowerer.target, node, x, depthwise_kernel(x, filter))
    return fused_activation(node, add_bias(sums, bias))


def transposed_kernel(filter: Tensor) -> Tensor:
    """From TFLite's OHWI to HWOI."""
    return emit.transpose(filter, (1, 2, 0, 3))


def convolve_transposed(node: Node, output_shape: Tensor, x: Tensor, kernel: Tensor) -> Tensor:
    strides = steps([axis.stride for axis in checked_windows(node, kernel.dims[:2])])
    padding, shape = node.options.padding, node.output.shape
    return emit.op("Conv2DBackpropInput", output_shape, kernel, x, strides=strides, padding=padding, out_shape=shape)


@lowers("TRANSPOSE_CONV", FLOATS)
def _transpose_conv(node: Node, output_shape: Tensor, filter: Tensor, x: Tensor, bias: Tensor | None) -> Tensor:
    return fused_activation(node, add_bias(convolve_transposed(node, output_shape, x, transposed_kernel(filter)), bias))
