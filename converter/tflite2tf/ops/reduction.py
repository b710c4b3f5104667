"""Reductions, scans and searches along axes."""

from typing import NamedTuple

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Array, DType, Node, Shape, Value, dims
from tflite2tf.ops.registry import define, define_integer_kernel
from tflite2tf.ops.rules import (
    describe,
    dim_array,
    from_option,
    integers,
    like,
    normalize_axis,
    replace_dim,
    same_shape,
    single,
    traced,
)
from tflite2tf.ops.traits import (
    Axes,
    Codes,
    NonFinite,
    Scaling,
    computing,
    stepping,
)


class ReducerOptions(NamedTuple):
    keep_dims: bool = False


def reduced_axes(x: Value, axes: Value) -> list[int] | None:
    """The distinct axes, if they are known. LiteRT accepts repeats, and ignores the axes of a scalar."""
    listed = integers(axes)
    if x.rank == 0:
        return []
    if listed is None or x.rank is None:
        return None
    return sorted({normalize_axis(axis, x.rank) for axis in listed})


def _reduce_shape(node: Node, x: Value, axes: Value) -> Shape:
    reduced = reduced_axes(x, axes)
    if x.shape is None:
        return None
    if reduced is None:
        return (None,) * len(x.shape) if node.options.keep_dims else None
    if node.options.keep_dims:
        return tuple(1 if axis in reduced else size for axis, size in enumerate(x.shape))
    return tuple(size for axis, size in enumerate(x.shape) if axis not in reduced)


def _fold_product(node: Node, x: Array, axes: Array) -> Array | None:
    """Of a vector of sizes, which is how graphs flatten."""
    if x.ndim != 1 or not axes.size or node.output.dtype not in (DType.INT32, DType.INT64):
        return None
    return dim_array([dims.product(x.tolist())]) if x.dtype == object else x.prod(dtype=x.dtype, keepdims=True)


define(
    "MEAN",
    "input axes",
    options=ReducerOptions,
    dtype=like(0),
    shape=_reduce_shape,
    traits=computing(Axes.REDUCING, non_finite=NonFinite.CLAMPED, keeps_range=True, carries_layout=True),
)
define(
    "SUM",
    "input axes",
    options=ReducerOptions,
    dtype=like(0),
    shape=_reduce_shape,
    traits=computing(Axes.REDUCING, carries_layout=True),
)
define(
    "REDUCE_MAX REDUCE_MIN",
    "input axes",
    options=ReducerOptions,
    dtype=like(0),
    shape=_reduce_shape,
    traits=computing(Axes.REDUCING, codes=Codes.AS_THEY_ARE),
)
define(
    "REDUCE_ANY REDUCE_ALL",
    "input axes",
    options=ReducerOptions,
    dtype=like(0),
    shape=_reduce_shape,
    traits=stepping(Axes.REDUCING),
)
define(
    "REDUCE_PROD",
    "input axes",
    options=ReducerOptions,
    dtype=like(0),
    shape=_reduce_shape,
    fold=_fold_product,
    trace=traced(_fold_product, 0),
    traits=computing(Axes.REDUCING, approximates=True),
)


class CumsumOptions(NamedTuple):
    exclusive: bool = False
    reverse: bool = False


define(
    "CUMSUM", "input axis", options=CumsumOptions, dtype=like(0), shape=same_shape, traits=computing(Axes.LISTED_AXES)
)


class ArgMaxOptions(NamedTuple):
    output_type: DType = DType.FLOAT32


class ArgMinOptions(NamedTuple):
    output_type: DType = DType.FLOAT32


def _arg_shape(node: Node, x: Value, axis: Value) -> Shape:
    position = single(axis, "axis")
    if x.shape is None:
        return None
    if not isinstance(position, int):
        return (None,) * (len(x.shape) - 1)
    return replace_dim(x.shape, normalize_axis(position, len(x.shape)))


define(
    "ARG_MAX",
    "input axis",
    options=ArgMaxOptions,
    dtype=from_option("output_type"),
    shape=_arg_shape,
    traits=stepping(Axes.REDUCING),
)
define(
    "ARG_MIN",
    "input axis",
    options=ArgMinOptions,
    dtype=from_option("output_type"),
    shape=_arg_shape,
    traits=stepping(Axes.REDUCING),
)


def _top_k_dtypes(node: Node) -> list[DType | None]:
    """Only the output tensor says that the indices are to be 16-bit."""
    origin = node.outputs[1].origin
    return [node.input(0).dtype, DType.INT16 if origin and origin.dtype is DType.INT16 else DType.INT32]


def _top_k_shape(node: Node, x: Value, k: Value) -> list[Shape]:
    count = single(k, "k")
    if x.shape is None:
        return [None, None]
    if not x.shape:
        raise ShapeError(f"{describe(x, 'input')} is a scalar: k is {count}, but it has 1 element and no axis")
    size = x.shape[-1]
    if isinstance(count, int) and (count < 0 or (isinstance(size, int) and count > size)):
        raise ShapeError(f"k is {count}, but the last axis of {describe(x, 'input')} has size {size}")
    return [(*x.shape[:-1], count)] * 2


define(
    "TOPK_V2",
    "input k",
    outputs=2,
    dtype=_top_k_dtypes,
    shape=_top_k_shape,
    traits=stepping(Axes.LAST_AXIS, codes=Codes.AS_THEY_ARE),
)

define_integer_kernel("MEAN SUM", Scaling.OWN, passes_factors=True)
define_integer_kernel("REDUCE_MAX REDUCE_MIN", Scaling.SHARED, passes_factors=True)
define_integer_kernel("ARG_MAX ARG_MIN TOPK_V2", Scaling.SHARED, has_int16=False)
