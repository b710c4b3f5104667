"""Joining tensors along an axis, and taking them apart."""

from typing import NamedTuple, cast

import numpy as np

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Array, Dim, Node, Shape, Value, dims
from tflite2tf.ir.dims import format_shape
from tflite2tf.ops.registry import define, define_integer_kernel
from tflite2tf.ops.rules import (
    alike,
    describe,
    entries,
    equal_shapes,
    like,
    normalize_axis,
    ranked,
    replace_dim,
    single,
    traced,
)
from tflite2tf.ops.traits import (
    Axes,
    Codes,
    Scaling,
    moving,
)


class ConcatenationOptions(NamedTuple):
    axis: int = 0
    fused_activation_function: str = "NONE"


def _concatenation_shape(node: Node, *parts: Value) -> Shape:
    rank = next((part.rank for part in parts if part.rank is not None), None)
    if rank is None:
        return None
    if rank == 0:  # LiteRT joins scalars into a vector
        equal_shapes(node, *parts)
        return (len(parts),)
    axis = normalize_axis(node.options.axis, rank)
    shapes = [ranked(part, rank, "operand") for part in parts]
    others: Shape = None
    for shape in shapes:
        others = dims.unify_shapes(others, replace_dim(shape, axis, None), f"the sizes off axis {axis}")
    return replace_dim(others or (), axis, dims.total(shape[axis] for shape in shapes))


def _fold_concatenation(node: Node, *parts: Array) -> Array | None:
    if node.options.fused_activation_function != "NONE":
        return None
    return np.concatenate(parts, node.options.axis) if parts[0].ndim else np.stack(parts)


define(
    "CONCATENATION",
    "first others*",
    options=ConcatenationOptions,
    dtype=alike,
    shape=_concatenation_shape,
    fold=_fold_concatenation,
    trace=traced(_fold_concatenation),
    traits=moving(Axes.JOINING, codes=Codes.AS_REALS, keeps_range=True, carries_layout=True),
)


class PackOptions(NamedTuple):
    values_count: int = 0
    axis: int = 0


def _pack_shape(node: Node, *parts: Value) -> Shape:
    shape = equal_shapes(node, *parts)
    if shape is None:
        return None
    axis = normalize_axis(node.options.axis, len(shape) + 1)
    return *shape[:axis], len(parts), *shape[axis:]


def _fold_pack(node: Node, *parts: Array) -> Array:
    return np.stack(parts, node.options.axis)


define(
    "PACK",
    "first others*",
    options=PackOptions,
    dtype=alike,
    shape=_pack_shape,
    fold=_fold_pack,
    trace=traced(_fold_pack),
    traits=moving(Axes.JOINING),
)


class UnpackOptions(NamedTuple):
    num: int = 0
    axis: int = 0


def _unpack_shape(node: Node, x: Value) -> list[Shape]:
    if x.shape is None:
        return [None] * len(node.outputs)
    axis = normalize_axis(node.options.axis, len(x.shape))
    dims.unify(x.shape[axis], len(node.outputs), f"the size of axis {axis} and the number of outputs")
    return [replace_dim(x.shape, axis)] * len(node.outputs)


def _fold_unpack(node: Node, x: Array) -> list[Array]:
    return [part.squeeze(node.options.axis) for part in np.split(x, len(node.outputs), node.options.axis)]


define(
    "UNPACK",
    "input",
    options=UnpackOptions,
    outputs=None,
    dtype=like(0),
    shape=_unpack_shape,
    fold=_fold_unpack,
    trace=traced(_fold_unpack),
    traits=moving(Axes.OWN_RULE),
)


class SplitOptions(NamedTuple):
    num_splits: int = 0


class SplitVOptions(NamedTuple):
    num_splits: int = 0


def _parts(node: Node, x: Value, axis_operand: Value, lengths: list[Dim] | None) -> list[Shape]:
    """The shapes of `x` cut into `lengths`, where -1 takes the rest; or into equal parts."""
    count, axis = len(node.outputs), single(axis_operand, "axis")
    if x.shape is None or not isinstance(axis, int):
        return [None if x.shape is None else (None,) * len(x.shape)] * count
    axis = normalize_axis(axis, len(x.shape))
    size = x.shape[axis]
    if lengths is None:
        lengths = [dims.floor_divide(size, count)] * count
    elif lengths.count(-1) == 1:
        rest = dims.subtract(size, dims.total(length for length in lengths if length != -1))
        lengths = [rest if length == -1 else length for length in lengths]
    negative = any(isinstance(length, int) and length < 0 for length in lengths)
    if negative or len(lengths) != count or dims.conflict(dims.total(lengths), size):
        raise ShapeError(f"axis {axis} of {describe(x, 'input')} does not split into {format_shape(lengths)}")
    return [replace_dim(x.shape, axis, length) for length in lengths]


def _split_shape(node: Node, axis: Value, x: Value) -> list[Shape]:
    return _parts(node, x, axis, None)


def _split_v_shape(node: Node, x: Value, lengths: Value, axis: Value) -> list[Shape]:
    return _parts(node, x, axis, entries(lengths) or [None] * len(node.outputs))


def _split_sizes(node: Node, x: Array, axis: Array) -> list[Array]:
    ends = np.cumsum([cast(tuple[int, ...], value.shape)[axis.item()] for value in node.outputs])
    return np.split(x, ends[:-1], axis.item())


define(
    "SPLIT",
    "axis input",
    options=SplitOptions,
    outputs=None,
    dtype=like(1),
    shape=_split_shape,
    trace=traced(lambda node, axis, x: _split_sizes(node, x, axis), 1),
    traits=moving(Axes.SPLITTING, carries_layout=True),
)
define(
    "SPLIT_V",
    "input size_splits axis",
    options=SplitVOptions,
    outputs=None,
    dtype=like(0),
    shape=_split_v_shape,
    trace=traced(lambda node, x, lengths, axis: _split_sizes(node, x, axis), 0),
    traits=moving(Axes.SPLITTING),
)

define_integer_kernel("CONCATENATION", Scaling.SHARED, passes_factors=True)
define_integer_kernel("PACK UNPACK SPLIT SPLIT_V", Scaling.SHARED)
