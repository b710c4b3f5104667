"""Picking elements by index."""

from typing import NamedTuple

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Array, DType, Node, Shape, Value, dims
from tflite2tf.ops.registry import define, define_integer_kernel
from tflite2tf.ops.rules import describe, integral, like, normalize_axis, replace_dim, traced
from tflite2tf.ops.traits import (
    Axes,
    Lookup,
    Parameters,
    Scaling,
    moving,
)


class GatherOptions(NamedTuple):
    axis: int = 0
    batch_dims: int = 0


def _gather_shape(node: Node, x: Value, indices: Value) -> Shape:
    integral(indices, "indices")
    if x.shape is None or indices.shape is None:
        return None
    axis, batch_dims = normalize_axis(node.options.axis, len(x.shape)), node.options.batch_dims
    batch_dims += len(indices.shape) if batch_dims < 0 else 0
    if not 0 <= batch_dims <= min(axis, len(indices.shape)):
        raise ShapeError(
            f"batch_dims {node.options.batch_dims} does not fit axis {axis} and {describe(indices, 'indices')}"
        )
    dims.unify_shapes(x.shape[:batch_dims], indices.shape[:batch_dims], "the batch sizes of input and indices")
    return replace_dim(x.shape, axis, *indices.shape[batch_dims:])


def _fold_gather(node: Node, x: Array, indices: Array) -> Array | None:
    axis = node.options.axis
    if node.options.batch_dims or node.output.dtype is DType.INT4 or ((indices < 0) | (indices >= x.shape[axis])).any():
        return None
    axis %= x.ndim
    return x.take(indices.ravel(), axis).reshape(x.shape[:axis] + indices.shape + x.shape[axis + 1 :])


define(
    "GATHER",
    "input indices",
    options=GatherOptions,
    dtype=like(0),
    shape=_gather_shape,
    fold=_fold_gather,
    trace=traced(_fold_gather, 0),
    traits=moving(Axes.OWN_RULE, lookup=Lookup(table=0, indices=1), parameters=Parameters.WEIGHTS),
)


def _gather_nd_shape(node: Node, x: Value, indices: Value) -> Shape:
    if x.shape is None or indices.shape is None:
        return None
    depth = indices.shape[-1] if indices.shape else -1
    if not isinstance(depth, int):
        return None
    if not 0 <= depth <= len(x.shape):
        raise ShapeError(f"{describe(indices, 'indices')} cannot index {describe(x, 'input')}")
    return *indices.shape[:-1], *x.shape[depth:]


define("GATHER_ND", "input indices", dtype=like(0), shape=_gather_nd_shape, traits=moving(Axes.OWN_RULE))

define_integer_kernel("GATHER GATHER_ND", Scaling.SHARED)
