"""Padding with a constant, and by mirroring."""

from tflite2tf.backends.keras.primitives.registry import translates
from tflite2tf.backends.keras.primitives.translator import Translator
from tflite2tf.backends.keras.vocabulary import indexed, indexed_along, ops
from tflite2tf.backends.source.windows import margin_pairs
from tflite2tf.codegen.expressions import Code
from tflite2tf.lowering.builder.scope import Primitive, Tensor


@translates("Pad PadV2")
def _pad(t: Translator, primitive: Primitive, x: Tensor, margins: Tensor, fill: Tensor | None = None) -> Code:
    if fill is None and t.sizes(margins) is None:
        grown = _grown_axes(x, primitive.outputs[0])
        if grown is not None:
            return _padded_by_lookup(t, x, margins, grown)
    pairs = margin_pairs(t.integers(margins))
    if fill is None:
        return ops("pad", t(x), pairs)
    if fill.constant:
        return ops("pad", t(x), pairs, constant_values=t.number(fill))
    is_inside = t.let(ops("cast", ops("pad", ops("ones_like", t(x), "int32"), pairs), "bool"))
    return ops("where", is_inside, t.let(ops("pad", t(x), pairs)), t(fill))


def _grown_axes(x: Tensor, padded: Tensor) -> dict[int, tuple[int, int]] | None:
    """Returns the old and the new size of each axis that grows, if all of those are fixed and none was empty."""
    grown = {}
    for axis, (old, new) in enumerate(zip(x.dims, padded.dims)):
        if old is not None and old == new:
            continue
        if not isinstance(old, int) or not isinstance(new, int) or old == 0:
            return None
        grown[axis] = (old, new)
    return grown


def _padded_by_lookup(t: Translator, x: Tensor, margins: Tensor, grown: dict[int, tuple[int, int]]) -> Code:
    """Pads in a way that, unlike `ops.pad`, can be compiled where the margins depend on the data."""
    padded = t(x)
    for axis, (old, new) in grown.items():
        places = t.let(ops("subtract", ops("arange", new, dtype="int32"), indexed(t(margins), [axis, 0])))
        nearest = t.let(ops("clip", places, 0, old - 1))
        is_inside = t.let(ops("reshape", ops("equal", places, nearest), (new, *[1] * (x.rank - axis - 1))))
        spread = t.let(ops("take", padded, nearest, axis=axis))
        padded = t.let(ops("where", is_inside, spread, ops("zeros_like", spread)))
    return padded


@translates("MirrorPad")
def _mirror_pad(t: Translator, primitive: Primitive, x: Tensor, margins: Tensor) -> Code:
    pairs = margin_pairs(t.integers(margins))
    reflects = primitive.attrs["mode"] == "REFLECT"
    padded = t(x)
    # PyTorch reflects only the last three axes, and only floats.
    if reflects and x.dtype.is_float and x.rank in (3, 4) and pairs[0] == (0, 0):
        return ops("pad", padded, pairs, mode="reflect")

    def flipped(tensor: Code, axis: int, part: slice) -> Code:
        return t.let(ops("flip", indexed_along(tensor, axis, part, x.rank), axis))

    edge = 1 if reflects else 0  # a reflection does not repeat the edge
    for axis, (before, after) in enumerate(margin_pairs(t.constants(margins))):
        parts = [padded]
        if before:
            parts.insert(0, flipped(padded, axis, slice(edge, before + edge)))
        if after:
            parts.append(flipped(padded, axis, slice(-after - edge, -edge or None)))
        if len(parts) > 1:
            padded = t.let(ops("concatenate", parts, axis=axis))
    return padded
