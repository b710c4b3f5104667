"""Convolutions of NDHWC volumes. Unlike in two dimensions, the filters have TensorFlow's layout."""

from typing import NamedTuple

from tflite2tf.ir import Node, Shape, Value, dims
from tflite2tf.ops.convolution import check_bias
from tflite2tf.ops.registry import define
from tflite2tf.ops.rules import like, ranked, sizes
from tflite2tf.ops.traits import (
    Axes,
    Product,
    layer,
)
from tflite2tf.ops.windows import slide


class Conv3DOptions(NamedTuple):
    padding: str = "unset"
    stride_d: int = 0
    stride_w: int = 0
    stride_h: int = 0
    fused_activation_function: str = "NONE"
    dilation_d_factor: int = 0
    dilation_w_factor: int = 0
    dilation_h_factor: int = 0


def _conv_shape(node: Node, x: Value, filter: Value, bias: Value | None) -> Shape:
    volume, kernel = ranked(x, 5, "input"), ranked(filter, 5, "filter")
    dims.unify(volume[4], kernel[3], "the channels of input and filter")
    check_bias(bias, kernel[4])
    return volume[0], *slide(node.options, volume[1:4], kernel[:3]), kernel[4]


def _transpose_shape(node: Node, output_shape: Value, filter: Value, x: Value, bias: Value | None) -> Shape:
    dims.unify(ranked(output_shape, 1, "output_shape")[0], 5, "the length of output_shape and 5")
    kernel, target = ranked(filter, 5, "filter"), sizes(output_shape, "output_shape") or (None,) * 5
    convolved = (target[0], *slide(node.options, target[1:4], kernel[:3]), kernel[4])
    volume = dims.unify_shapes(ranked(x, 5, "input"), convolved, "the input's shape and what output_shape convolves to")
    check_bias(bias, kernel[3])
    channels = dims.unify(target[4], kernel[3], "the channels of output_shape and filter")
    return *(volume or convolved)[:1], *target[1:4], channels


define(
    "CONV_3D",
    "input filter bias?",
    options=Conv3DOptions,
    dtype=like(0),
    shape=_conv_shape,
    traits=layer(Axes.IMAGE, Product(0, 1, 2, channel_axis=4)),
)
define(
    "CONV_3D_TRANSPOSE",
    "output_shape filter input bias?",
    options=Conv3DOptions,
    dtype=like(2),
    shape=_transpose_shape,
    traits=layer(Axes.IMAGE, Product(2, 1, 3, channel_axis=3), shape_operand=0),
)
