"""Primitives that rearrange, join or pad tensors."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tflite2tf.backends.keras.code import Code, indexed, operation, ops, unless_default
from tflite2tf.backends.keras.primitives.translator import Complex, Translator, translates
from tflite2tf.ir import Shape, dims
from tflite2tf.lowering.builder.scope import Primitive, Tensor


def _each_part(t: Translator, x: Tensor, function: Callable[[Code], Code]) -> Code | Complex:
    parts = t.result(x)
    return Complex(*(t.let(function(part)) for part in parts)) if isinstance(parts, Complex) else function(t(x))


def reshaped_freely(x: Code, before: Shape, after: Shape) -> Code | None:
    """A reshape that needs no size of the running model, if there is one."""
    if after is None:
        return None
    if before == after and None not in after:
        return x
    target = [size if isinstance(size, int) else -1 for size in after]
    if target.count(-1) <= 1 and not (-1 in target and 0 in target):
        return ops("reshape", x, tuple(target))
    kept = [size for size in after if size != 1]
    if before is None or None in kept or kept != [size for size in before if size != 1]:
        return None
    if squeezed := tuple(axis for axis, size in enumerate(before) if size == 1):
        x = ops("squeeze", x, squeezed)
    for axis in (axis for axis, size in enumerate(after) if size == 1):
        x = ops("expand_dims", x, axis)
    return x


@translates("Reshape")
def _reshape(t: Translator, primitive: Primitive, x: Tensor, target: Tensor) -> Code | Complex:
    after = primitive.outputs[0].shape
    if not dims.is_static(after) and x.shape is not None and (sizes := t.sizes(target)) is not None:
        rest = dims.divide(dims.product(x.shape), dims.product(size.dim for size in sizes if size.dim != -1))
        listed = tuple(rest if size.dim == -1 else size.dim for size in sizes)
        after = (
            listed
            if after is None
            else tuple(a if isinstance(a, int) or b is None else b for a, b in zip(after, listed))
        )
    return _each_part(
        t, x, lambda part: reshaped_freely(part, x.shape, after) or ops("reshape", part, tuple(t.integers(target)))
    )


@translates("Squeeze")
def _squeeze(t: Translator, primitive: Primitive, x: Tensor) -> Code | Complex:
    axes = tuple(sorted({axis % x.rank for axis in primitive.attrs["squeeze_dims"]}))
    if any(x.dims[axis] != 1 for axis in axes):  # `squeeze` takes no size that is unknown
        return _each_part(t, x, lambda part: indexed(part, [0 if a in axes else slice(None) for a in range(x.rank)]))
    return _each_part(t, x, lambda part: ops("squeeze", part, *filter(None, [axes])))


@translates("ExpandDims")
def _expand_dims(t: Translator, primitive: Primitive, x: Tensor, axis: Tensor) -> Code | Complex:
    return _each_part(t, x, lambda part: ops("expand_dims", part, t.constants(axis)[0]))


@translates("Transpose")
def _transpose(t: Translator, primitive: Primitive, x: Tensor, order: Tensor) -> Code | Complex:
    return _each_part(t, x, lambda part: ops("transpose", part, tuple(t.constants(order))))


@translates("ReverseV2")
def _reverse(t: Translator, primitive: Primitive, x: Tensor, axes: Tensor) -> Code:
    flipped = t(x)
    for axis in t.constants(axes):
        flipped = t.let(ops("flip", flipped, axis))
    return flipped


@translates("ConcatV2")
def _concatenate(t: Translator, primitive: Primitive, *inputs: Tensor) -> Code:
    return ops("concatenate", [t(part) for part in inputs[:-1]], axis=t.constants(inputs[-1])[0])


@translates("Pack")
def _pack(t: Translator, primitive: Primitive, *parts: Tensor) -> Code:
    axis = primitive.attrs.get("axis", 0)
    if len(parts) == 1:
        return ops("expand_dims", t(parts[0]), axis)
    return ops("stack", [t.as_tensor(part) for part in parts], **unless_default(axis=(axis, 0)))


@translates("Unpack")
def _unpack(t: Translator, primitive: Primitive, x: Tensor) -> tuple[Code, ...]:
    axis = primitive.attrs.get("axis", 0) % x.rank
    return tuple(sliced(t, x, [*[slice(None)] * axis, index]) for index in range(len(primitive.outputs)))


@translates("Split")
def _split(t: Translator, primitive: Primitive, axis: Tensor, x: Tensor) -> tuple[Code, ...]:
    count = len(primitive.outputs)
    if count == 1:
        return (t(x),)
    return tuple(t.body.unpack(ops("split", t(x), count, axis=t.constants(axis)[0]), ["part"] * count))


@translates("SplitV")
def _split_unevenly(t: Translator, primitive: Primitive, x: Tensor, lengths: Tensor, axis: Tensor) -> tuple[Code, ...]:
    """A length of -1 takes the rest, so the parts after it count from the end."""
    sizes, whole = t.constants(lengths), [slice(None)] * (t.constants(axis)[0] % x.rank)
    marks = [-sum(sizes[index:]) if -1 in sizes[:index] else sum(sizes[:index]) for index in range(len(sizes) + 1)]
    ends = [None if -1 in sizes[: index + 1] and not mark else mark for index, mark in enumerate(marks[1:])]
    return tuple(
        sliced(t, x, [*whole, slice(start or None, end) if size else slice(0)])
        for start, end, size in zip(marks, ends, sizes)
    )


def sliced(t: Translator, x: Tensor, index: list[Any]) -> Code:
    return indexed(t(x), index + [slice(None)] * (x.rank - len(index)))


def _placed(t: Translator, x: Tensor, margins: Tensor, grown: dict[int, tuple[int, ...]]) -> Code:
    """Padding by lookup. Unlike `ops.pad`, it can be compiled where the margins depend on the data."""
    placed = t(x)
    for axis, (inner, outer) in grown.items():
        places = t.let(ops("subtract", ops("arange", outer, dtype="int32"), indexed(t(margins), [axis, 0])))
        nearest = t.let(ops("clip", places, 0, inner - 1))
        is_inside = t.let(ops("reshape", ops("equal", places, nearest), (outer, *[1] * (x.rank - axis - 1))))
        spread = t.let(ops("take", placed, nearest, axis=axis))
        placed = t.let(ops("where", is_inside, spread, ops("zeros_like", spread)))
    return placed


@translates("Pad PadV2")
def _pad(t: Translator, primitive: Primitive, x: Tensor, margins: Tensor, *fill: Tensor) -> Code:
    if not fill and t.sizes(margins) is None:
        extents = zip(x.dims, primitive.outputs[0].dims)
        changed = {axis: (old, new) for axis, (old, new) in enumerate(extents) if old != new or old is None}
        fixed = {axis: pair for axis, pair in changed.items() if dims.is_static(pair) and pair[0]}
        if fixed == changed:
            return _placed(t, x, margins, fixed)
    flat = t.integers(margins)
    pairs = list(zip(flat[::2], flat[1::2]))
    if fill and fill[0].constant is None:
        is_inside = ops("pad", ops("ones_like", t(x), "int32"), pairs)
        return ops("where", t.let(ops("cast", is_inside, "bool")), t.let(ops("pad", t(x), pairs)), t(fill[0]))
    return ops("pad", t(x), pairs, **{"constant_values": t.number(fill[0])} if fill else {})


@translates("MirrorPad")
def _mirror_pad(t: Translator, primitive: Primitive, x: Tensor, margins: Tensor) -> Code:
    """PyTorch mirrors only the last three axes, and only floats."""
    flat, mode = t.integers(margins), primitive.attrs["mode"].lower()
    pairs, padded = list(zip(flat[::2], flat[1::2])), t(x)
    if x.dtype.is_float and 3 <= x.rank <= 4 and pairs[0] == (0, 0) and mode == "reflect":
        return ops("pad", padded, pairs, mode=mode)
    edge = int(mode == "reflect")
    for axis, (before, after) in enumerate(zip(t.constants(margins)[::2], t.constants(margins)[1::2])):
        whole = [slice(None)] * x.rank
        parts = (
            [slice(edge, before + edge)] * bool(before)
            + [slice(None)]
            + [slice(-after - edge, -edge or None)] * bool(after)
        )
        mirrored = [
            padded
            if part == whole[0]
            else t.let(ops("flip", indexed(padded, [*whole[:axis], part, *whole[axis + 1 :]]), axis))
            for part in parts
        ]
        padded = t.let(ops("concatenate", mirrored, axis=axis)) if len(parts) > 1 else padded
    return padded


@translates("SpaceToDepth DepthToSpace")
def _depth_blocks(t: Translator, primitive: Primitive, x: Tensor) -> Code:
    name = "space_to_depth" if primitive.op == "SpaceToDepth" else "depth_to_space"
    return ops(name, t(x), primitive.attrs["block_size"])


@translates("SpaceToBatchND BatchToSpaceND")
def _batch_blocks(t: Translator, primitive: Primitive, x: Tensor, block_shape: Tensor, margins: Tensor) -> Code:
    """Between [batch, height, block, ..., channels] and [block, ..., batch, height, ..., channels]."""
    blocks, flat = t.constants(block_shape), t.integers(margins)
    count, pairs = len(blocks), list(zip(flat[::2], flat[1::2]))
    rest = [t.size_of(x, axis) for axis in range(count + 1 - x.rank, 0)]
    order = [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count, 2), *range(2 * count + 1, count + x.rank)]
    sizes = [t.size_of(x, axis) for axis in range(1, count + 1)]

    def computed(pattern: str, function: Callable[..., int], *numbers: Any) -> Any:
        is_static = all(isinstance(number, int) for number in numbers)
        return function(*numbers) if is_static else t.body.assign(operation(pattern, *numbers), "size")

    if primitive.op == "SpaceToBatchND":
        sizes = [
            computed("({} + {} + {}) // {}", lambda n, a, b, k: (n + a + b) // k, n, *p, k)
            for n, p, k in zip(sizes, pairs, blocks)
        ]
        padded = t.let(ops("pad", t(x), [(0, 0), *pairs, *[(0, 0)] * len(rest)]))
        split = t.let(ops("reshape", padded, (-1, *(n for pair in zip(sizes, blocks) for n in pair), *rest)))
        return ops("reshape", t.let(ops("transpose", split, tuple(order))), (-1, *sizes, *rest))
    split = t.let(ops("reshape", t(x), (*blocks, -1, *sizes, *rest)))
    sizes = [computed("{} * {}", operator.mul, size, block) for size, block in zip(sizes, blocks)]
    joined = t.let(ops("reshape", t.let(ops("transpose", split, tuple(np.argsort(order)))), (-1, *sizes, *rest)))
    crops = [slice(start, computed("{} - {}", operator.sub, size, end)) for size, (start, end) in zip(sizes, pairs)]
    return indexed(joined, [slice(None), *crops, *[slice(None)] * len(rest)])
