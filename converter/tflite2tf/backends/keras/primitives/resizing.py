"""Resizing. Keras has half-pixel centres only, so the other alignments pick and blend pixels along each axis."""

from typing import Any, NamedTuple

import numpy as np

from tflite2tf.backends.keras.primitives.registry import translates
from tflite2tf.backends.keras.primitives.translator import Translator
from tflite2tf.backends.keras.vocabulary import ops
from tflite2tf.backends.source.translator import vector_shape
from tflite2tf.codegen.expressions import Code, operation
from tflite2tf.ir import Array, Constant, DType
from tflite2tf.lowering.builder.scope import Primitive, Tensor


class _Alignment(NamedTuple):
    aligns_corners: bool
    has_half_pixels: bool
    is_nearest: bool


class _Neighbours(NamedTuple):
    """For each new pixel along an axis: the old pixels on either side, and how much the second counts."""

    before: Code
    after: Code
    share: Code


@translates("ResizeBilinear ResizeNearestNeighbor")
def _resize(t: Translator, primitive: Primitive, x: Tensor, size: Tensor) -> Code:
    alignment = _Alignment(
        aligns_corners=bool(primitive.attrs.get("align_corners")),
        has_half_pixels=bool(primitive.attrs.get("half_pixel_centers")),
        is_nearest=primitive.op == "ResizeNearestNeighbor",
    )
    image = t(x)
    if not alignment.is_nearest and x.dtype is not DType.FLOAT32:
        image = t.let(ops("cast", image, "float32"))
    for axis, target in enumerate(t.integers(size), 1):
        source = t.size_of(x, axis)
        find = _fixed_neighbours if isinstance(source, int) and isinstance(target, int) else _computed_neighbours
        before, after, share = find(t, source, target, alignment, vector_shape(0, 4 - axis))
        near = t.let(ops("take", image, before, axis=axis))
        if alignment.is_nearest:
            image = near
        else:
            rise = t.let(operation("{} - {}", t.let(ops("take", image, after, axis=axis)), near))
            image = t.let(operation("{} + {}", near, t.let(ops("multiply", rise, share))))
    return image


def _fixed_neighbours(
    t: Translator, source: int, target: int, alignment: _Alignment, share_shape: tuple[int, ...]
) -> _Neighbours:
    places = _fixed_places(source, target, alignment)
    tables = np.clip([np.floor(places), np.ceil(places)], 0, source - 1).astype(np.int32)
    before, after = (t.arrays.constant(Constant.of(table), "pixels") for table in tables)
    shares = (places - np.floor(places)).reshape(share_shape)
    return _Neighbours(before, after, t.arrays.constant(Constant.of(shares), "shares"))


def _fixed_places(source: int, target: int, alignment: _Alignment) -> Array:
    """Returns where each new pixel lies among the old, in float32 as the kernels have it."""
    trim = 1 if alignment.aligns_corners and target > 1 else 0
    step = np.float32(source - trim) / np.float32(target - trim)
    pixels = np.arange(target, dtype=np.float32)
    if alignment.has_half_pixels:
        return np.asarray((pixels + np.float32(0.5)) * step - np.float32(0 if alignment.is_nearest else 0.5))
    rounds = alignment.is_nearest and alignment.aligns_corners
    return np.asarray(pixels * step + np.float32(0.5 if rounds else 0))


def _computed_neighbours(
    t: Translator, source: Any, target: Any, alignment: _Alignment, share_shape: tuple[int, ...]
) -> _Neighbours:
    places = _computed_places(t, source, target, alignment)
    last = t.let(ops("cast", operation("{} - 1", source), "float32"))
    before, after = (t.let(ops("cast", ops("clip", ops(end, places), 0, last), "int32")) for end in ("floor", "ceil"))
    share = t.let(ops("reshape", operation("{} - {}", places, ops("floor", places)), share_shape))
    return _Neighbours(before, after, share)


def _computed_places(t: Translator, source: Any, target: Any, alignment: _Alignment) -> Code:
    """Returns the code that does what `_fixed_places` does, for sizes that are known only at run time."""
    old = t.let(ops("cast", source, "float32"))
    new = t.let(ops("cast", target, "float32"))
    if alignment.aligns_corners:
        old = t.let(operation("{} - 1", old))
        new = t.let(ops("maximum", operation("{} - 1", new), 1))
    pixels = t.let(ops("arange", target, dtype="float32"))
    step = t.let(operation("{} / {}", old, new))
    if alignment.has_half_pixels:
        pattern = "({} + 0.5) * {}" if alignment.is_nearest else "({} + 0.5) * {} - 0.5"
    else:
        pattern = "{} * {} + 0.5" if alignment.is_nearest and alignment.aligns_corners else "{} * {}"
    return t.let(operation(pattern, pixels, step))
