"""Placing values at given positions of a larger tensor."""

from typing import NamedTuple

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Node, Shape, Value, dims
from tflite2tf.ir.dims import format_shape
from tflite2tf.ops.registry import define
from tflite2tf.ops.rules import alike, describe, like, normalize_axis, one_element, ranked, single, sizes
from tflite2tf.ops.traits import (
    Axes,
    Codes,
    computing,
    moving,
)


def _sparse_to_dense_shape(node: Node, indices: Value, shape: Value, values: Value, default: Value) -> Shape:
    one_element(default, "default_value")
    (rank,) = ranked(shape, 1, "output_shape")
    if indices.shape is not None:
        count, depth = ranked(indices, 2, "indices") if len(indices.shape) > 1 else (dims.product(indices.shape), 1)
        dims.unify(depth, rank, "the lengths of an index and output_shape")
        if values.shape:
            dims.unify(count, ranked(values, 1, "values")[0], "the numbers of indices and values")
    return sizes(shape, "output_shape")


define(
    "SPARSE_TO_DENSE",
    "indices output_shape values default_value",
    dtype=like(2),
    shape=_sparse_to_dense_shape,
    traits=moving(Axes.OPAQUE, codes=Codes.AS_SYMMETRIC),
)


def _scatter_shape(node: Node, indices: Value, updates: Value, shape: Value) -> Shape:
    ranked(shape, 1, "shape")
    target = sizes(shape, "shape")
    if indices.shape is None or target is None:
        return target
    depth = indices.shape[-1] if indices.shape else -1
    if isinstance(depth, int):
        if not 0 <= depth <= len(target):
            raise ShapeError(f"{describe(indices, 'indices')} cannot index the shape {format_shape(target)}")
        dims.unify_shapes(
            updates.shape, indices.shape[:-1] + target[depth:], "the shapes of updates and of their places"
        )
    return target


define(
    "SCATTER_ND",
    "indices updates shape",
    dtype=like(1),
    shape=_scatter_shape,
    traits=computing(Axes.OPAQUE, codes=Codes.AS_SYMMETRIC),
)


class OneHotOptions(NamedTuple):
    axis: int = 0


def _one_hot_shape(node: Node, indices: Value, depth: Value, on: Value, off: Value) -> Shape:
    one_element(on, "on_value")
    one_element(off, "off_value")
    classes, axis = single(depth, "depth"), node.options.axis
    if axis < -1:
        raise ShapeError(f"axis is {axis}, but only -1 may count from the end")
    if indices.shape is None:
        return None
    axis = normalize_axis(axis, len(indices.shape) + 1)
    return *indices.shape[:axis], classes, *indices.shape[axis:]


define(
    "ONE_HOT",
    "indices depth on_value off_value",
    options=OneHotOptions,
    dtype=like(2),
    shape=_one_hot_shape,
    traits=moving(Axes.OWN_RULE),
)


def _diag_shape(node: Node, diagonal: Value) -> Shape:
    if diagonal.shape == ():
        raise ShapeError(f"{describe(diagonal, 'diagonal')} is a scalar")
    return diagonal.shape and (*diagonal.shape, diagonal.shape[-1])


def _set_diag_shape(node: Node, x: Value, diagonal: Value) -> Shape:
    if x.shape is not None:
        *batch, rows, columns = ranked(x, max(len(x.shape), 2), "input")
        length = min(rows, columns) if isinstance(rows, int) and isinstance(columns, int) else None
        dims.unify_shapes(diagonal.shape, (*batch, length), "the shapes of the old and the new diagonal")
    return x.shape


define(
    "MATRIX_DIAG", "diagonal", dtype=like(0), shape=_diag_shape, traits=moving(Axes.OPAQUE, codes=Codes.AS_SYMMETRIC)
)
define(
    "MATRIX_SET_DIAG",
    "input diagonal",
    dtype=alike,
    shape=_set_diag_shape,
    traits=moving(Axes.OPAQUE, codes=Codes.AS_SYMMETRIC),
)
