"""Primitives that rearrange, join or split tensors."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tflite2tf.backends.keras.primitives.registry import translates
from tflite2tf.backends.keras.primitives.translator import Complex, Translator
from tflite2tf.backends.keras.vocabulary import indexed, indexed_along, ops
from tflite2tf.backends.source.sizes import reshaped_shape
from tflite2tf.backends.source.windows import margin_pairs
from tflite2tf.codegen.expressions import ALL, Code, operation, unless_default
from tflite2tf.ir import Shape
from tflite2tf.lowering.builder.scope import Primitive, Tensor


def _each_part(t: Translator, x: Tensor, function: Callable[[Code], Code]) -> Code | Complex:
    """Applies a function to a real tensor, or to both parts of a complex one."""
    result = t.result(x)
    if isinstance(result, Complex):
        return Complex(t.let(function(result.real)), t.let(function(result.imaginary)))
    return function(t(x))


def _reshaped_without_sizes(x: Code, before: Shape, after: Shape) -> Code | None:
    """Returns a reshape that reads no size of the running model, if there is one."""
    if after is None:
        return None
    if before == after and None not in after:
        return x
    target = [size if isinstance(size, int) else -1 for size in after]
    if target.count(-1) <= 1 and not (-1 in target and 0 in target):
        return ops("reshape", x, tuple(target))
    # It may only move axes of size 1.
    kept = [size for size in after if size != 1]
    if before is None or None in kept or kept != [size for size in before if size != 1]:
        return None
    if squeezed := tuple(axis for axis, size in enumerate(before) if size == 1):
        x = ops("squeeze", x, squeezed)
    for axis, size in enumerate(after):
        if size == 1:
            x = ops("expand_dims", x, axis)
    return x


@translates("Reshape")
def _reshape(t: Translator, primitive: Primitive, x: Tensor, target: Tensor) -> Code | Complex:
    after = reshaped_shape(t, x, target, primitive.outputs[0].shape)

    def reshaped(part: Code) -> Code:
        return _reshaped_without_sizes(part, x.shape, after) or ops("reshape", part, tuple(t.integers(target)))

    return _each_part(t, x, reshaped)


@translates("Squeeze")
def _squeeze(t: Translator, primitive: Primitive, x: Tensor) -> Code | Complex:
    axes = tuple(sorted({axis % x.rank for axis in primitive.attrs["squeeze_dims"]}))

    def squeezed(part: Code) -> Code:
        if any(x.dims[axis] != 1 for axis in axes):  # `squeeze` takes no size that is unknown
            return indexed(part, [0 if axis in axes else ALL for axis in range(x.rank)])
        return ops("squeeze", part, axes) if axes else ops("squeeze", part)

    return _each_part(t, x, squeezed)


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
    return tuple(indexed_along(t(x), axis, index, x.rank) for index in range(len(primitive.outputs)))


@translates("Split")
def _split(t: Translator, primitive: Primitive, axis: Tensor, x: Tensor) -> tuple[Code, ...]:
    count = len(primitive.outputs)
    if count == 1:
        return (t(x),)
    return tuple(t.body.unpack(ops("split", t(x), count, axis=t.constants(axis)[0]), ["part"] * count))


@translates("SplitV")
def _split_unevenly(
    t: Translator, primitive: Primitive, x: Tensor, lengths: Tensor, axis_operand: Tensor
) -> tuple[Code, ...]:
    sizes = t.constants(lengths)
    axis = t.constants(axis_operand)[0] % x.rank

    def boundary(index: int) -> int | None:
        """Returns where a part starts. A length of -1 takes the rest, so the parts after it count from the end."""
        if -1 in sizes[:index]:
            return -sum(sizes[index:]) or None
        return sum(sizes[:index]) or None

    parts = [slice(boundary(index), boundary(index + 1)) if size else slice(0) for index, size in enumerate(sizes)]
    return tuple(indexed_along(t(x), axis, part, x.rank) for part in parts)


@translates("SpaceToDepth DepthToSpace")
def _depth_blocks(t: Translator, primitive: Primitive, x: Tensor) -> Code:
    name = "space_to_depth" if primitive.op == "SpaceToDepth" else "depth_to_space"
    return ops(name, t(x), primitive.attrs["block_size"])


@translates("SpaceToBatchND BatchToSpaceND")
def _batch_blocks(t: Translator, primitive: Primitive, x: Tensor, block_shape: Tensor, margins: Tensor) -> Code:
    """Moves between [batch, height, block, ..., channels] and [block, ..., batch, height, ..., channels]."""
    blocks = t.constants(block_shape)
    pairs = margin_pairs(t.integers(margins))
    count = len(blocks)
    rest = t.sizes_of(x, count + 1 - x.rank, 0)
    sizes = t.sizes_of(x, 1, count + 1)
    block_axes = range(2, 2 * count + 1, 2)
    spatial_axes = range(1, 2 * count, 2)
    blocks_first = (*block_axes, 0, *spatial_axes, *range(2 * count + 1, count + x.rank))

    if primitive.op == "SpaceToBatchND":
        sizes = [
            _computed(t, "({} + {} + {}) // {}", _count_blocks, size, *pair, block)
            for size, pair, block in zip(sizes, pairs, blocks)
        ]
        padded = t.let(ops("pad", t(x), [(0, 0), *pairs, *[(0, 0)] * len(rest)]))
        interleaved = [number for size_and_block in zip(sizes, blocks) for number in size_and_block]
        split = t.let(ops("reshape", padded, (-1, *interleaved, *rest)))
        return ops("reshape", t.let(ops("transpose", split, blocks_first)), (-1, *sizes, *rest))

    split = t.let(ops("reshape", t(x), (*blocks, -1, *sizes, *rest)))
    sizes = [_computed(t, "{} * {}", operator.mul, size, block) for size, block in zip(sizes, blocks)]
    moved = t.let(ops("transpose", split, tuple(np.argsort(blocks_first))))
    joined = t.let(ops("reshape", moved, (-1, *sizes, *rest)))
    crops = [slice(start, _computed(t, "{} - {}", operator.sub, size, end)) for size, (start, end) in zip(sizes, pairs)]
    return indexed(joined, [ALL, *crops, *[ALL] * len(rest)])


def _count_blocks(size: int, before: int, after: int, block: int) -> int:
    return (size + before + after) // block


def _computed(t: Translator, pattern: str, function: Callable[..., int], *sizes: Any) -> Any:
    """Returns `function(*sizes)` if all are numbers, and else a variable for the same, which `pattern` spells."""
    if all(isinstance(size, int) for size in sizes):
        return function(*sizes)
    return t.body.assign(operation(pattern, *sizes), "size")
