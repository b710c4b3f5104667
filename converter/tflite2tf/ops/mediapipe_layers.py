"""MediaPipe's ops for segmentation networks. Their options are C structs, byte for byte."""

import struct

from tflite2tf.ir import Dim, DType, Node, Shape, Value, dims
from tflite2tf.ops.convolution import TransposeConvOptions, check_bias
from tflite2tf.ops.pooling import Pool2DOptions, pool_shape
from tflite2tf.ops.registry import define
from tflite2tf.ops.rules import alike, like, positive, ranked
from tflite2tf.ops.traits import (
    Axes,
    NonFinite,
    Product,
    layer,
    stepping,
)
from tflite2tf.ops.windows import Window, windows
from tflite2tf_schema.tflite import OPTION_ENUMS


def _padding(code: int) -> str:
    """The C enum, which is numbered differently from the schema's."""
    return {1: "SAME", 2: "VALID"}.get(code, str(code))


def _transpose_conv_options(data: bytes) -> TransposeConvOptions:
    padding, stride_w, stride_h = struct.unpack_from("<3i", data)
    return TransposeConvOptions(_padding(padding), stride_w, stride_h)


def _pool_options(data: bytes) -> Pool2DOptions:
    padding, stride_w, stride_h, width, height, activation = struct.unpack_from("<6i", data)
    name = OPTION_ENUMS["fused_activation_function"].get(activation, str(activation))
    return Pool2DOptions(_padding(padding), stride_w, stride_h, width, height, name)


def overhang(node: Node, axis: int, window: Window) -> Dim:
    """How far a transposed convolution's output runs past `(size - 1) * stride`, unless that depends on the size.

    The op has no operand for its output's shape. XNNPACK takes the recorded one, which is the original network's.
    """
    source, target = node.input(0).origin, node.output.origin
    if source and target and target.shape and len(source.default_shape) == len(target.shape) == 4:
        before, after = source.default_shape[axis], target.shape[axis]
        span = window.span if isinstance(window.span, int) else 0
        fits = isinstance(after, int) and (window.padding == "SAME" or after >= span)
        if fits and window.output_size(after) == before:
            return dims.subtract(after, (before - 1) * window.stride)
    return window.size if window.padding == "VALID" else None


def _transpose_conv_shape(node: Node, x: Value, filter: Value, bias: Value) -> Shape:
    image, kernel = ranked(x, 4, "input"), ranked(filter, 4, "filter")
    dims.unify(image[3], kernel[3], "the channels of input and filter")
    check_bias(bias, kernel[0])
    grown = []
    for axis, window in enumerate(windows(node.options, kernel[1:3]), 1):
        size, extra = image[axis], overhang(node, axis, window)
        if extra is None and isinstance(size, int) and isinstance(window.size, int):
            extra = min(window.size, (size - 1) % window.stride + 1)  # as MediaPipe's own kernel has it
        grown.append(dims.add(dims.multiply(size, window.stride), dims.subtract(extra, window.stride)))
    return image[0], *grown, kernel[0]


def has_flat_indices(node: Node) -> bool:
    """LiteRT's unpooling counts through a whole image in int32; MediaPipe's, through one window in float."""
    return node.input(1).dtype is DType.INT32


def _unpooling_windows(options: Pool2DOptions) -> list[Window]:
    positive(filter_height=options.filter_height, filter_width=options.filter_width)
    return windows(options, (options.filter_height, options.filter_width))


def _unpooling_shape(node: Node, x: Value, indices: Value) -> Shape:
    shapes = zip(ranked(x, 4, "input"), ranked(indices, 4, "indices"))
    batch, *image, channels = (dims.unify(a, b, "the sizes of input and indices") for a, b in shapes)
    grown = []
    for size, window in zip(image, _unpooling_windows(node.options)):
        extra = dims.subtract(window.size, window.stride) if window.padding == "VALID" else 0
        flat = dims.add(dims.multiply(size, window.stride), extra)
        grown.append(flat if has_flat_indices(node) else dims.multiply(size, window.size))
    return batch, *grown, channels


define(
    "CUSTOM:Convolution2DTransposeBias",
    "input filter bias",
    decode=_transpose_conv_options,
    dtype=alike,
    shape=_transpose_conv_shape,
    traits=layer(Axes.IMAGE, Product(0, 1, 2, channel_axis=0), fuses_clamp=False, non_finite=NonFinite.PASSED_ON),
)
define(
    "CUSTOM:MaxPoolingWithArgmax2D",
    "input",
    outputs=2,
    decode=_pool_options,
    dtype=like(0),
    shape=lambda node, x: [pool_shape(node, x)] * 2,
    traits=stepping(Axes.IMAGE, images=(0,), private_outputs=(1,)),
)
define(
    "CUSTOM:MaxUnpooling2D CUSTOM:LiteRtMaxUnpooling2D",
    "input indices",
    decode=_pool_options,
    dtype=like(0),
    shape=_unpooling_shape,
    traits=stepping(Axes.IMAGE, images=(0, 1)),
)
