"""Transposed convolutions and up-sampling, whose sizes follow from their options."""

from collections.abc import Sequence

from tflite2tf.ir import Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.activation import fused_activation
from tflite2tf.lowering.plain.convolution import add_bias, transposed_kernel
from tflite2tf.lowering.plain.layers_1d import as_row, from_row
from tflite2tf.lowering.plain.windows import checked_windows, steps
from tflite2tf.lowering.registry import FLOAT32, lowers
from tflite2tf.ops.raised.upsampling import surplus
from tflite2tf.ops.windows import Window


def _convolve_transposed(x: Tensor, filter: Tensor, axes: Sequence[Window]) -> Tensor:
    grown = [emit.size(x, axis) * window.stride + surplus(window) for axis, window in enumerate(axes, 1)]
    target = [emit.size(x, 0), *grown, emit.size(filter, 0)]
    return emit.op(
        "Conv2DBackpropInput",
        emit.vector(target),
        transposed_kernel(filter),
        x,
        strides=steps([window.stride for window in axes]),
        padding=axes[0].padding,
        out_shape=emit.static_dims(target),
    )


@lowers("Conv2DTranspose", FLOAT32)
def _transposed_2d(node: Node, x: Tensor, filter: Tensor, bias: Tensor | None) -> Tensor:
    sums = _convolve_transposed(x, filter, checked_windows(node, filter.dims[1:3]))
    return fused_activation(node, add_bias(sums, bias))


@lowers("Conv1DTranspose", FLOAT32)
def _transposed_1d(node: Node, x: Tensor, filter: Tensor, bias: Tensor | None) -> Tensor:
    window = node.options.window(filter.dims[1])
    sums = _convolve_transposed(as_row(x), as_row(filter), [window._replace(size=1, stride=1), window])
    return fused_activation(node, add_bias(from_row(node, sums), bias))


def _enlarge(image: Tensor, factors: Sequence[int], interpolation: str) -> Tensor:
    size = emit.vector([emit.size(image, axis) * factor for axis, factor in enumerate(factors, 1)])
    name = "ResizeBilinear" if interpolation == "bilinear" else "ResizeNearestNeighbor"
    return emit.op(name, image, size, align_corners=False, half_pixel_centers=True)


@lowers("UpSampling2D", FLOAT32)
def _upsample_2d(node: Node, x: Tensor) -> Tensor:
    return _enlarge(x, *node.options)


@lowers("UpSampling1D", FLOAT32)
def _upsample_1d(node: Node, x: Tensor) -> Tensor:
    return from_row(node, _enlarge(as_row(x), (1, *node.options.factors), node.options.interpolation))
