"""Image resizing."""

from typing import NamedTuple

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Node, Shape, Value
from tflite2tf.ir.dims import format_shape
from tflite2tf.ops.registry import define, define_integer_kernel
from tflite2tf.ops.rules import like, ranked, sizes
from tflite2tf.ops.traits import (
    Axes,
    Codes,
    Scaling,
    computing,
    moving,
)


class ResizeBilinearOptions(NamedTuple):
    align_corners: bool = False
    half_pixel_centers: bool = False


class ResizeNearestNeighborOptions(NamedTuple):
    align_corners: bool = False
    half_pixel_centers: bool = False


def _resize_shape(node: Node, x: Value, size: Value) -> Shape:
    image, target = ranked(x, 4, "input"), sizes(size, "size")
    if target is not None and (len(target) != 2 or 0 in target):
        raise ShapeError(f"size {format_shape(target)} must be a height and a width")
    return image[0], *(target or (None, None)), image[3]


define(
    "RESIZE_BILINEAR",
    "input size",
    options=ResizeBilinearOptions,
    dtype=like(0),
    shape=_resize_shape,
    traits=computing(Axes.IMAGE, images=(0,), codes=Codes.AS_THEY_ARE, approximates=True),
)
define(
    "RESIZE_NEAREST_NEIGHBOR",
    "input size",
    options=ResizeNearestNeighborOptions,
    dtype=like(0),
    shape=_resize_shape,
    traits=moving(Axes.IMAGE, images=(0,)),
)

define_integer_kernel("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", Scaling.SHARED, passes_factors=True)
