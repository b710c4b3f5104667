"""Pooling over NHWC images."""

from typing import NamedTuple

from tflite2tf.ir import Node, Shape, Value
from tflite2tf.ops.registry import define, define_integer_kernel
from tflite2tf.ops.rules import like, positive, ranked
from tflite2tf.ops.traits import (
    Axes,
    Codes,
    NonFinite,
    Scaling,
    computing,
)
from tflite2tf.ops.windows import slide


class Pool2DOptions(NamedTuple):
    padding: str = "unset"
    stride_w: int = 0
    stride_h: int = 0
    filter_width: int = 0
    filter_height: int = 0
    fused_activation_function: str = "NONE"


def pool_shape(node: Node, x: Value) -> Shape:
    image, options = ranked(x, 4, "input"), node.options
    positive(filter_height=options.filter_height, filter_width=options.filter_width)
    return image[0], *slide(options, image[1:3], (options.filter_height, options.filter_width)), image[3]


_POOLING = computing(Axes.IMAGE, images=(0,), non_finite=NonFinite.CLAMPED, fuses_clamp=True)
define(
    "AVERAGE_POOL_2D MAX_POOL_2D",
    "input",
    options=Pool2DOptions,
    dtype=like(0),
    shape=pool_shape,
    traits=_POOLING._replace(codes=Codes.AS_THEY_ARE),
)
define("L2_POOL_2D", "input", options=Pool2DOptions, dtype=like(0), shape=pool_shape, traits=_POOLING)

define_integer_kernel("AVERAGE_POOL_2D MAX_POOL_2D", Scaling.SHARED, passes_factors=True)
