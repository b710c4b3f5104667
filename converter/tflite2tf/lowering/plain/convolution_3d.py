"""Convolutions of volumes."""

from tflite2tf.ir import Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.lowerer import Lowerer
from tflite2tf.lowering.plain.activation import fused_activation
from tflite2tf.lowering.plain.convolution import add_bias
from tflite2tf.lowering.plain.padding import spread
from tflite2tf.lowering.plain.windows import checked_windows, steps
from tflite2tf.lowering.registry import FLOAT32, lowers


@lowers("CONV_3D", FLOAT32, with_lowerer=True)
def _conv(lowerer: Lowerer, node: Node, x: Tensor, filter: Tensor, bias: Tensor | None) -> Tensor:
    y = lowerer.target.convolve_3d(x, filter, checked_windows(node, filter.dims[:3]))
    return fused_activation(node, add_bias(emit.shaped(y, node.output.shape), bias))


@lowers("CONV_3D_TRANSPOSE", FLOAT32)
def _transpose_conv(node: Node, output_shape: Tensor, filter: Tensor, x: Tensor, bias: Tensor | None) -> Tensor:
    axes = checked_windows(node, filter.dims[:3])
    kernel = spread(filter, emit.constant(0, filter.dtype), [(axis.dilation, 0, 0) for axis in axes])
    strides, padding = steps([axis.stride for axis in axes]), node.options.padding
    y = emit.op("Conv3DBackpropInputV2", output_shape, kernel, x, strides=strides, padding=padding)
    return fused_activation(node, add_bias(emit.shaped(y, node.output.shape), bias))
