"""Convolutions. Images are NHWC, and filters have their output channels first."""

from typing import NamedTuple

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Dim, DType, Node, Shape, Value, dims
from tflite2tf.ops.registry import add_traits, define, define_integer_kernel
from tflite2tf.ops.rules import describe, like, ranked, sizes
from tflite2tf.ops.traits import (
    Axes,
    Product,
    Scaling,
    layer,
)
from tflite2tf.ops.windows import slide


class Conv2DOptions(NamedTuple):
    padding: str = "unset"
    stride_w: int = 0
    stride_h: int = 0
    fused_activation_function: str = "NONE"
    dilation_w_factor: int = 0
    dilation_h_factor: int = 0
    quantized_bias_type: DType = DType.FLOAT32  # which means unset


class DepthwiseConv2DOptions(NamedTuple):
    """Without `depth_multiplier`: LiteRT derives it from the shapes, and the field may be 0 or wrong."""

    padding: str = "unset"
    stride_w: int = 0
    stride_h: int = 0
    fused_activation_function: str = "NONE"
    dilation_w_factor: int = 0
    dilation_h_factor: int = 0


class TransposeConvOptions(NamedTuple):
    padding: str = "unset"
    stride_w: int = 0
    stride_h: int = 0
    fused_activation_function: str = "NONE"
    quantized_bias_type: DType = DType.FLOAT32  # which means unset


def check_bias(bias: Value | None, channels: Dim) -> None:
    if bias is not None and bias.shape is not None and dims.conflict(dims.product(bias.shape), channels):
        raise ShapeError(f"{describe(bias, 'bias')} does not fit {channels} output channels")


def _check_multiple(whole: Dim, part: Dim, x: Value, filter: Value) -> None:
    if isinstance(whole, int) and isinstance(part, int) and (part == 0 or whole % part):
        raise ShapeError(f"the channels of {describe(x, 'input')} do not fit {describe(filter, 'filter')}")


def _conv_shape(node: Node, x: Value, filter: Value, bias: Value | None) -> Shape:
    image, kernel = ranked(x, 4, "input"), ranked(filter, 4, "filter")
    _check_multiple(image[3], kernel[3], x, filter)
    _check_multiple(kernel[0], dims.divide(image[3], kernel[3]), x, filter)
    check_bias(bias, kernel[0])
    return image[0], *slide(node.options, image[1:3], kernel[1:3]), kernel[0]


def _depthwise_shape(node: Node, x: Value, filter: Value, bias: Value | None) -> Shape:
    image, kernel = ranked(x, 4, "input"), ranked(filter, 4, "filter")
    dims.unify(kernel[0], 1, "the filter's first size and 1")
    _check_multiple(kernel[3], image[3], x, filter)
    check_bias(bias, kernel[3])
    return image[0], *slide(node.options, image[1:3], kernel[1:3]), kernel[3]


def _transpose_conv_shape(node: Node, output_shape: Value, filter: Value, x: Value, bias: Value | None) -> Shape:
    image, kernel = ranked(x, 4, "input"), ranked(filter, 4, "filter")
    target = sizes(output_shape, "output_shape") or (None,) * 4
    if len(target) != 4:
        raise ShapeError(f"output_shape has {len(target)} sizes, but needs 4")
    convolved = slide(node.options, target[1:3], kernel[1:3])
    dims.unify_shapes(convolved, image[1:3], "the size that output_shape convolves to and the input's")
    dims.unify(image[3], kernel[3], "the channels of input and filter")
    check_bias(bias, kernel[0])
    return (
        dims.unify(target[0], image[0], "the batches of output_shape and input"),
        *target[1:3],
        dims.unify(target[3], kernel[0], "the channels of output_shape and filter"),
    )


define(
    "CONV_2D",
    "input filter bias?",
    options=Conv2DOptions,
    dtype=like(0),
    shape=_conv_shape,
    traits=layer(Axes.IMAGE, Product(0, 1, 2, channel_axis=0), reads_uint8_as_int8=True),
)
define(
    "DEPTHWISE_CONV_2D",
    "input filter bias?",
    options=DepthwiseConv2DOptions,
    dtype=like(0),
    shape=_depthwise_shape,
    traits=layer(Axes.IMAGE, Product(0, 1, 2, channel_axis=3)),
)
define(
    "TRANSPOSE_CONV",
    "output_shape filter input bias?",
    options=TransposeConvOptions,
    dtype=like(2),
    shape=_transpose_conv_shape,
    traits=layer(Axes.IMAGE, Product(2, 1, 3, channel_axis=0, fakes_per_channel=False), shape_operand=0),
)

define_integer_kernel("CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV", Scaling.OWN)
add_traits("CONV_2D", hybrid_weights=(1,))
