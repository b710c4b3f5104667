"""TensorFlow's ways to resize an image, as the modes of ONNX's Resize."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tflite2tf.backends.onnx.graph.build import onnx, size_vector
from tflite2tf.backends.onnx.graph.layout import to_channels_first, to_channels_last
from tflite2tf.ir import DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.resize import as_float


def _mode(align_corners: bool, half_pixel_centers: bool) -> str:
    return "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "asymmetric"


def _resize(x: Tensor, target: Sequence[Size], **attrs: Any) -> Tensor:
    image = to_channels_first(x, 4)
    factors = [_whole_factor(emit.size(image, axis), size) for axis, size in enumerate(target, 2)]
    if all(factors):
        return _by_factors(x, factors, **attrs)
    sizes = size_vector([emit.size(image, 0), emit.size(image, 1), *target])
    resized = emit.shaped(
        onnx("Resize", image, None, None, sizes, **attrs), (*image.dims[:2], *emit.static_dims(target))
    )
    return to_channels_last(resized, 4)


def _whole_factor(source: Size, target: Size) -> int:
    """0 if there is none."""
    is_whole = isinstance(source, int) and isinstance(target, int) and source > 0 and target % source == 0
    return target // source if is_whole else 0  # type: ignore[return-value]


def _by_factors(x: Tensor, factors: Sequence[int], **attrs: Any) -> Tensor:
    rank = len(factors) + 2
    scales = emit.constant([1, 1, *factors], DType.FLOAT32)
    return to_channels_last(onnx("Resize", to_channels_first(x, rank), None, scales, **attrs), rank)


def enlarge(x: Tensor, factors: Sequence[int], interpolation: str) -> Tensor:
    if interpolation == "bilinear":
        return _by_factors(x, factors, mode="linear", coordinate_transformation_mode="half_pixel")
    return _by_factors(x, factors, mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor")


def resize_bilinear(x: Tensor, target: Sequence[Size], align_corners: bool, half_pixel_centers: bool) -> Tensor:
    return _resize(x, target, mode="linear", coordinate_transformation_mode=_mode(align_corners, half_pixel_centers))


def resize_nearest(x: Tensor, target: Sequence[Size], align_corners: bool, half_pixel_centers: bool) -> Tensor:
    """Runtimes round a position that falls between two pixels in their own ways. Where one does, tables pick."""
    sources = [emit.size(x, 1), emit.size(x, 2)]
    mode = _mode(align_corners, half_pixel_centers)
    has_kernel = x.dtype.bits <= 32 and x.dtype is not DType.UINT32
    if has_kernel and all(_is_beyond_doubt(source, size, mode) for source, size in zip(sources, target)):
        rounding = "floor" if mode == "asymmetric" else "round_prefer_ceil"
        return _resize(x, target, mode="nearest", coordinate_transformation_mode=mode, nearest_mode=rounding)
    for axis, (source, size) in enumerate(zip(sources, target), 1):
        trim = emit.where(size > 1, 1, 0) if align_corners else 0
        counted = emit.cast(emit.arange(size), DType.FLOAT32)
        positions = (counted + 0.5 if half_pixel_centers else counted) * (
            as_float(source - trim) / as_float(size - trim)
        )
        nearest = emit.cast(positions + 0.5 if align_corners else positions, DType.INT32)
        x = emit.gather(x, emit.minimum(nearest, source - 1), axis)
    return x


def _is_beyond_doubt(source: Size, target: Size, mode: str) -> bool:
    """Whether float32 has the step from pixel to pixel exactly, or no position is near the border of two pixels."""
    if not isinstance(source, int) or not isinstance(target, int) or not 1 < target < 2**12 or source >= 2**12:
        return False
    trim = mode == "align_corners"
    step = (source - trim) / (target - trim)
    positions = (np.arange(target) + 0.5 * (mode == "half_pixel")) * step + 0.5 * trim
    return bool(np.frexp(step)[0] == 0.5 or (np.abs(positions - np.rint(positions))[positions > 0] > 1e-3).all())
