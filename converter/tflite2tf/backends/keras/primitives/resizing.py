"""Resizing. Keras has half-pixel centres only, so the other alignments pick and blend pixels along each axis."""

from typing import Any

import numpy as np

from tflite2tf.backends.keras.code import Code, operation, ops
from tflite2tf.backends.keras.primitives.translator import Translator, translates
from tflite2tf.ir import Array, Constant, DType
from tflite2tf.lowering.builder.scope import Primitive, Tensor


def _places(source: int, target: int, attrs: dict[str, Any], is_nearest: bool) -> Array:
    """Where each new pixel lies among the old, in float32 as the kernels have it."""
    trim = int(bool(attrs.get("align_corners")) and target > 1)
    step, pixels = np.float32(source - trim) / np.float32(target - trim), np.arange(target, dtype=np.float32)
    if not attrs.get("half_pixel_centers"):
        return np.asarray(pixels * step + np.float32(0.5 * bool(is_nearest and attrs.get("align_corners"))))
    return np.asarray((pixels + np.float32(0.5)) * step - np.float32(0 if is_nearest else 0.5))


def _computed_places(t: Translator, source: Any, target: Any, attrs: dict[str, Any], is_nearest: bool) -> Code:
    """The same for sizes that are known only at run time."""
    old, new = (t.let(ops("cast", size, "float32")) for size in (source, target))
    if attrs.get("align_corners"):
        old, new = t.let(operation("{} - 1", old)), t.let(ops("maximum", operation("{} - 1", new), 1))
    pixels, step = t.let(ops("arange", target, dtype="float32")), t.let(operation("{} / {}", old, new))
    if not attrs.get("half_pixel_centers"):
        return t.let(
            operation("{} * {} + 0.5" if is_nearest and attrs.get("align_corners") else "{} * {}", pixels, step)
        )
    return t.let(operation("({} + 0.5) * {}" if is_nearest else "({} + 0.5) * {} - 0.5", pixels, step))


@translates("ResizeBilinear ResizeNearestNeighbor")
def _resize(t: Translator, primitive: Primitive, x: Tensor, size: Tensor) -> Code:
    is_nearest, image = primitive.op == "ResizeNearestNeighbor", t(x)
    image = image if is_nearest or x.dtype is DType.FLOAT32 else t.let(ops("cast", image, "float32"))
    for axis, target in enumerate(t.integers(size), 1):
        source, along = t.size_of(x, axis), (-1,) + (1,) * (3 - axis)
        if isinstance(source, int) and isinstance(target, int):
            places = _places(source, target, primitive.attrs, is_nearest)
            tables = np.clip([np.floor(places), np.ceil(places)], 0, source - 1).astype(np.int32)
            before, after = (t.arrays.constant(Constant.of(table), "pixels") for table in tables)
            share = t.arrays.constant(Constant.of((places - np.floor(places)).reshape(along)), "shares")
        else:
            computed = _computed_places(t, source, target, primitive.attrs, is_nearest)
            last = t.let(ops("cast", operation("{} - 1", source), "float32"))
            before, after = (
                t.let(ops("cast", ops("clip", ops(end, computed), 0, last), "int32")) for end in ("floor", "ceil")
            )
            share = t.let(ops("reshape", operation("{} - {}", computed, ops("floor", computed)), along))
        near = t.let(ops("take", image, before, axis=axis))
        if not is_nearest:
            rise = t.let(operation("{} - {}", t.let(ops("take", image, after, axis=axis)), near))
            near = t.let(operation("{} + {}", near, t.let(ops("multiply", rise, share))))
        image = near
    return image
