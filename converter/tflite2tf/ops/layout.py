"""Operators that rearrange or repeat one tensor's elements."""

from typing import NamedTuple

import numpy as np

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Array, Dim, Node, Shape, Symbol, Value, dims
from tflite2tf.ir.dims import format_shape
from tflite2tf.ops.registry import define, define_integer_kernel
from tflite2tf.ops.rules import (
    describe,
    entries,
    integers,
    like,
    normalize_axis,
    positive,
    ranked,
    replace_dim,
    same_shape,
    single,
    sizes,
    traced,
)
from tflite2tf.ops.traits import (
    Axes,
    Scaling,
    moving,
)


def _fold_reshape(node: Node, x: Array, *operands: Array) -> Array | None:
    return x.reshape(node.output.shape) if dims.is_static(node.output.shape) else None


_RESHAPING = {"fold": _fold_reshape, "folds_lazily": True, "trace": traced(_fold_reshape, 0)}


class ReshapeOptions(NamedTuple):
    new_shape: tuple[int, ...] = ()  # superseded by the operand, which the importer always supplies


def _reshape_shape(node: Node, x: Value, shape: Value) -> Shape:
    ranked(shape, 1, "shape")
    target = entries(shape)
    if target is None:
        return None
    if target.count(-1) > 1 or any(isinstance(size, int) and size < -1 for size in target):
        raise ShapeError(f"shape {format_shape(target)} may have one -1, and no other negative size")
    result = [None if size == -1 or (isinstance(size, Symbol) and size.factor < 0) else size for size in target]
    total = None if x.shape is None else dims.product(x.shape)
    if result.count(None) == 1:
        free = result.index(None)
        others = dims.product(replace_dim(tuple(result), free))
        if total == 0 == others and x.shape is not None and target[free] == -1:
            # LiteRT leaves the zeros out on both sides.
            total, others = (dims.product(s for s in side if s not in (0, -1)) for side in (x.shape, target))
        result[free] = dims.divide(total, others)
        mismatch = result[free] is None and others != 0 and dims.is_static((total, others))
    else:
        mismatch = dims.conflict(total, dims.product(result))
    if mismatch:
        raise ShapeError(f"{describe(x, 'input')} cannot be reshaped to {format_shape(target)}")
    return tuple(result)


define(
    "RESHAPE",
    "input shape?",
    options=ReshapeOptions,
    dtype=like(0),
    shape=_reshape_shape,
    traits=moving(Axes.RESHAPING),
    **_RESHAPING,
)


class SqueezeOptions(NamedTuple):
    squeeze_dims: tuple[int, ...] = ()


def _squeeze_shape(node: Node, x: Value) -> Shape:
    if x.shape is None:
        return None
    axes = {normalize_axis(axis, len(x.shape)) for axis in node.options.squeeze_dims}
    if not axes:
        return tuple(size for size in x.shape if size != 1) if dims.is_static(x.shape) else None
    if any(dims.conflict(x.shape[axis], 1) for axis in axes):
        raise ShapeError(f"axes {sorted(axes)} of {describe(x, 'input')} are not all of size 1")
    return tuple(size for axis, size in enumerate(x.shape) if axis not in axes)


def _expand_dims_shape(node: Node, x: Value, axis: Value) -> Shape:
    position = single(axis, "axis")
    if x.shape is None:
        return None
    if not isinstance(position, int):
        return (None,) * (len(x.shape) + 1)
    position = normalize_axis(position, len(x.shape) + 1)
    return *x.shape[:position], 1, *x.shape[position:]


define(
    "SQUEEZE",
    "input",
    options=SqueezeOptions,
    dtype=like(0),
    shape=_squeeze_shape,
    traits=moving(Axes.RESHAPING),
    **_RESHAPING,
)
define(
    "EXPAND_DIMS", "input axis", dtype=like(0), shape=_expand_dims_shape, traits=moving(Axes.RESHAPING), **_RESHAPING
)


def _transpose_shape(node: Node, x: Value, perm: Value) -> Shape:
    order = entries(perm)
    if order is None:
        return None if x.shape is None else (None,) * len(x.shape)
    shape = ranked(x, len(order), "input")
    if not dims.is_static(order):
        return (None,) * len(shape)
    axes = [normalize_axis(axis, len(shape)) for axis in order]
    if len(set(axes)) != len(axes):
        raise ShapeError(f"perm {list(order)} repeats an axis")
    return tuple(shape[axis] for axis in axes)


define(
    "TRANSPOSE",
    "input perm",
    dtype=like(0),
    shape=_transpose_shape,
    fold=lambda node, x, perm: x.transpose(perm.ravel()),
    folds_lazily=True,
    traits=moving(Axes.OWN_RULE),
)
define("REVERSE_V2", "input axes", dtype=like(0), shape=same_shape, traits=moving(Axes.LISTED_AXES))


class ReverseSequenceOptions(NamedTuple):
    seq_dim: int = 0
    batch_dim: int = 0


def _reverse_sequence_shape(node: Node, x: Value, lengths: Value) -> Shape:
    (count,), axes = ranked(lengths, 1, "seq_lengths"), node.options
    if axes.seq_dim == axes.batch_dim or min(axes) < 0 or (x.shape is not None and max(axes) >= len(x.shape)):
        raise ShapeError(f"seq_dim and batch_dim {list(axes)} are not two axes of {describe(x, 'input')}")
    if x.shape is not None:
        dims.unify(x.shape[axes.batch_dim], count, "the batch and the number of lengths")
    return x.shape


define(
    "REVERSE_SEQUENCE",
    "input seq_lengths",
    options=ReverseSequenceOptions,
    dtype=like(0),
    shape=_reverse_sequence_shape,
    traits=moving(Axes.OWN_RULE),
)


def _tile_shape(node: Node, x: Value, multiples: Value) -> Shape:
    counts = sizes(multiples, "multiples")
    if counts is None:
        return None if x.shape is None else (None,) * len(x.shape)
    return tuple(map(dims.multiply, ranked(x, len(counts), "input"), counts))


def _broadcast_to_shape(node: Node, x: Value, shape: Value) -> Shape:
    target = sizes(shape, "shape")
    if target is not None and x.shape is not None and not dims.compatible(dims.broadcast(x.shape, target), target):
        raise ShapeError(f"{describe(x, 'input')} does not broadcast to {format_shape(target)}")
    return target


define(
    "TILE",
    "input multiples",
    dtype=like(0),
    shape=_tile_shape,
    fold=lambda node, x, n: np.tile(x, n.ravel()),
    traits=moving(Axes.OWN_RULE),
)
define("BROADCAST_TO", "input shape", dtype=like(0), shape=_broadcast_to_shape, traits=moving(Axes.OWN_RULE))


class SpaceToDepthOptions(NamedTuple):
    block_size: int = 0


class DepthToSpaceOptions(NamedTuple):
    block_size: int = 0


def _whole_quotient(size: Dim, divisor: Dim, x: Value) -> Dim:
    quotient = dims.divide(size, divisor)
    if quotient is None and dims.is_static((size, divisor)):
        raise ShapeError(f"a size of {size} from {describe(x, 'input')} does not divide into blocks of {divisor}")
    return quotient


def _space_to_depth_shape(node: Node, x: Value) -> Shape:
    (batch, *image, channels), block = ranked(x, 4, "input"), node.options.block_size
    positive(block_size=block)
    return batch, *(_whole_quotient(size, block, x) for size in image), dims.multiply(channels, block**2)


def _depth_to_space_shape(node: Node, x: Value) -> Shape:
    (batch, *image, channels), block = ranked(x, 4, "input"), node.options.block_size
    positive(block_size=block)
    return batch, *(dims.multiply(size, block) for size in image), _whole_quotient(channels, block**2, x)


define(
    "SPACE_TO_DEPTH",
    "input",
    options=SpaceToDepthOptions,
    dtype=like(0),
    shape=_space_to_depth_shape,
    traits=moving(Axes.IMAGE, images=(0,)),
)
define(
    "DEPTH_TO_SPACE",
    "input",
    options=DepthToSpaceOptions,
    dtype=like(0),
    shape=_depth_to_space_shape,
    traits=moving(Axes.IMAGE, images=(0,)),
)


def _batch_blocks_shape(node: Node, x: Value, block_shape: Value, margins: Value) -> Shape:
    blocks, edges = integers(block_shape), entries(margins)
    if x.shape is None or blocks is None:
        return None if x.shape is None else (None,) * len(x.shape)
    batch, *image, channels = ranked(x, len(blocks) + 2, "input")
    edges = [None] * (2 * len(blocks)) if edges is None else edges
    if len(edges) != 2 * len(blocks) or any(isinstance(edge, int) and edge < 0 for edge in edges):
        raise ShapeError(f"its margins {format_shape(edges)} must be two sizes for each of {len(blocks)} blocks")
    positive(block_shape=min(blocks, default=0))
    axes = zip(image, blocks, map(dims.add, edges[::2], edges[1::2]))
    if node.op == "SPACE_TO_BATCH_ND":
        image = [_whole_quotient(dims.add(size, margin), block, x) for size, block, margin in axes]
        return dims.multiply(batch, dims.product(blocks)), *image, channels
    image = [dims.subtract(dims.multiply(size, block), margin) for size, block, margin in axes]
    return _whole_quotient(batch, dims.product(blocks), x), *image, channels


define(
    "SPACE_TO_BATCH_ND",
    "input block_shape paddings",
    dtype=like(0),
    shape=_batch_blocks_shape,
    traits=moving(Axes.IMAGE, images=(0,)),
)
define(
    "BATCH_TO_SPACE_ND",
    "input block_shape crops",
    dtype=like(0),
    shape=_batch_blocks_shape,
    traits=moving(Axes.IMAGE, images=(0,)),
)

define_integer_kernel("RESHAPE SQUEEZE EXPAND_DIMS", Scaling.SHARED, most_axes=8, passes_factors=True)
define_integer_kernel("TRANSPOSE REVERSE_V2 BROADCAST_TO SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND", Scaling.SHARED)
define_integer_kernel("TILE SPACE_TO_DEPTH DEPTH_TO_SPACE", Scaling.SHARED, has_int16=False)
