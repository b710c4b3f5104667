"""MediaPipe's ops that crop around landmarks. Each has two versions, with operands and options of their own.

A matrix is 4x4, and maps a place in the crop to one in the image.
"""

from typing import NamedTuple

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Dim, Node, Shape, Value, dims
from tflite2tf.ops.custom_options import flexbuffer_map
from tflite2tf.ops.registry import define
from tflite2tf.ops.rules import alike, describe, positive, ranked
from tflite2tf.ops.traits import (
    Axes,
    stepping,
)


class CropMatrixOptions(NamedTuple):
    left_rotation_idx: int = 0
    right_rotation_idx: int = 0
    # Version 1
    subset: tuple[int, ...] = ()
    dimensions: int = 0
    landmarks_range: int = 0
    bbox_size_multiplier: float = 0.0
    input_hw: tuple[int, ...] = ()
    output_hw: tuple[int, ...] = ()
    # Version 2
    subset_idxs: tuple[int, ...] = ()
    target_rotation_radians: float = 0.0
    output_height: int = 0
    output_width: int = 0
    scale_x: float = 0.0
    scale_y: float = 0.0


class CropOptions(NamedTuple):
    # Version 1
    mode: str = "bilinear"
    output_size: tuple[int, ...] = ()
    # Version 2
    output_height: int = 0
    output_width: int = 0


class TransformLandmarksOptions(NamedTuple):
    """Only version 1 has them."""

    dimensions: int = 3
    scale: float = 1.0


def _pair(size: tuple[int, ...], name: str) -> tuple[int, int]:
    if len(size) != 2 or min(size) < 1:
        raise ShapeError(f"{name} is {list(size)}, but must be a positive height and width")
    return size[0], size[1]


def _crop_matrix_shape(node: Node, landmarks: Value) -> Shape:
    options = node.options
    batch, *rest = ranked(landmarks, 4 if node.version == 1 else 3, "landmarks")
    if node.version == 1:
        _pair(options.input_hw, "input_hw")
        height, width = _pair(options.output_hw, "output_hw")
        positive(landmarks_range=options.landmarks_range, **{"output_hw less 1": min(height, width) - 1})
    else:
        positive(output_height=options.output_height, output_width=options.output_width)
    subset, numbers = options.subset if node.version == 1 else options.subset_idxs, dims.product(rest)
    used = (*subset, options.left_rotation_idx, options.right_rotation_idx)
    if not subset or min(used) < 0 or (isinstance(numbers, int) and 3 * max(used) + 3 > numbers):
        raise ShapeError(f"its subset is empty, or names a point outside {describe(landmarks, 'landmarks')}")
    return batch, 4, 4


def _check_matrix(matrix: Value, batch: Dim) -> None:
    """There is one for each item of the batch, or one for all."""
    numbers = None if matrix.shape is None else dims.product(matrix.shape)
    if isinstance(numbers, int) and numbers != 16 and (numbers % 16 or dims.conflict(numbers // 16, batch)):
        raise ShapeError(f"{describe(matrix, 'matrix')} is not 4x4 for each item of the batch")


def crop_size(node: Node) -> tuple[int, int]:
    options = node.options
    size = options.output_size if node.version == 1 else (options.output_height, options.output_width)
    height, width = _pair(size, "the output's size")
    if height * width >= 2**31:
        raise ShapeError(f"a crop of {height}x{width} is too large")
    return height, width


def _crop_shape(node: Node, x: Value, matrix: Value) -> Shape:
    image = ranked(x, 4, "input")
    _check_matrix(matrix, image[0])
    return image[0], *crop_size(node), image[3]


def _transformed_shape(node: Node, landmarks: Value, matrix: Value) -> Shape:
    shape = ranked(landmarks, 4 if node.version == 1 else 3, "landmarks")
    _check_matrix(matrix, shape[0])
    last = shape[-1]
    width = node.options.dimensions if node.version == 1 else last
    if isinstance(width, int) and (width not in (2, 3) or (isinstance(last, int) and last % width)):
        raise ShapeError(f"{describe(landmarks, 'landmarks')} does not hold points of 2 or 3 coordinates")
    return shape


_ONE_CROP = stepping(Axes.ROWS, takes_one_row=True)
define(
    "CUSTOM:Landmarks2TransformMatrix",
    "landmarks",
    decode=flexbuffer_map(CropMatrixOptions),
    dtype=alike,
    shape=_crop_matrix_shape,
    traits=_ONE_CROP,
)
define(
    "CUSTOM:TransformTensorBilinear CUSTOM:TransformTensor",
    "input matrix",
    decode=flexbuffer_map(CropOptions),
    dtype=alike,
    shape=_crop_shape,
    traits=_ONE_CROP,
)
define(
    "CUSTOM:TransformLandmarks",
    "landmarks matrix",
    decode=flexbuffer_map(TransformLandmarksOptions),
    dtype=alike,
    shape=_transformed_shape,
    traits=_ONE_CROP,
)
