"""Reducing segments of a tensor, and the operators that number them."""

from itertools import pairwise
from typing import NamedTuple

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Array, DType, Node, Shape, Value, dims
from tflite2tf.ops.registry import define
from tflite2tf.ops.rules import always, describe, dim_array, integers, like, ranked, single, traced
from tflite2tf.ops.traits import (
    Axes,
    Codes,
    computing,
    stepping,
)


class UniqueOptions(NamedTuple):
    idx_out_type: DType = DType.INT32


def _unique_dtypes(node: Node) -> list[DType | None]:
    return [node.input(0).dtype, DType.INT64 if node.options.idx_out_type is DType.INT64 else DType.INT32]


define(
    "UNIQUE",
    "input",
    options=UniqueOptions,
    outputs=2,
    dtype=_unique_dtypes,
    shape=lambda node, x: [(None,), ranked(x, 1, "input")],
    traits=stepping(Axes.OPAQUE, codes=Codes.AS_THEY_ARE),
)


class BucketizeOptions(NamedTuple):
    boundaries: tuple[float, ...] = ()


def _bucketize_shape(node: Node, x: Value) -> Shape:
    if any(after < before for before, after in pairwise(node.options.boundaries)):
        raise ShapeError("its boundaries are not sorted")
    return x.shape


define(
    "BUCKETIZE",
    "input",
    options=BucketizeOptions,
    dtype=always(DType.INT32),
    shape=_bucketize_shape,
    traits=stepping(Axes.ELEMENTWISE, codes=Codes.AS_INTEGERS),
)


def _unsorted_shape(node: Node, x: Value, ids: Value, count: Value | None = None) -> Shape:
    segments = None if count is None else single(count, "num_segments")
    if x.shape is None or ids.shape is None:
        return None
    if not dims.compatible(ids.shape, x.shape[: len(ids.shape)]):
        raise ShapeError(f"{describe(ids, 'segment_ids')} does not match the first axes of {describe(x, 'input')}")
    return segments, *x.shape[len(ids.shape) :]


def _sorted_shape(node: Node, x: Value, ids: Value) -> Shape:
    ranked(ids, 1, "segment_ids")
    shape, listed = _unsorted_shape(node, x, ids), integers(ids)
    return shape and (None if listed is None else max(listed, default=-1) + 1, *shape[1:])


def _merge_sizes(node: Node, x: Array, ids: Array, count: Array) -> Array | None:
    """How TFLiteConverter merges the axes of an einsum's operand."""
    if x.ndim != 1 or ids.ndim != 1 or (ids >= count.item()).any():
        return None
    return dim_array([dims.product(x[ids == segment].tolist()) for segment in range(count.item())])


define(
    "SEGMENT_SUM",
    "input segment_ids",
    dtype=like(0),
    shape=_sorted_shape,
    traits=computing(Axes.OPAQUE, codes=Codes.AS_INTEGERS),
)
define(
    "UNSORTED_SEGMENT_SUM UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN",
    "input segment_ids num_segments",
    dtype=like(0),
    shape=_unsorted_shape,
    traits=computing(Axes.OPAQUE, codes=Codes.AS_INTEGERS),
)
define(
    "UNSORTED_SEGMENT_PROD",
    "input segment_ids num_segments",
    dtype=like(0),
    shape=_unsorted_shape,
    trace=traced(_merge_sizes, 0),
    traits=computing(Axes.OPAQUE, codes=Codes.AS_INTEGERS),
)
