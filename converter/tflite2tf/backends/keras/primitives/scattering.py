"""Primitives that write by index, or reduce the rows that have one number."""

import math
from typing import Any

import numpy as np

from tflite2tf.backends.keras.primitives.indexing import as_rows, index_depth, row_numbers
from tflite2tf.backends.keras.primitives.registry import translates
from tflite2tf.backends.keras.primitives.translator import Translator
from tflite2tf.backends.keras.refusals import SIZE_FROM_DATA
from tflite2tf.backends.keras.stored_arrays import keras_type
from tflite2tf.backends.keras.vocabulary import indexed, ops
from tflite2tf.backends.source.translator import vector_shape
from tflite2tf.codegen.expressions import Code, call, operation
from tflite2tf.ir import DType, dims
from tflite2tf.lowering.builder.scope import Primitive, Tensor

_OF_TWO = {"sum": "add", "max": "maximum", "min": "minimum"}  # the operation behind each reduction


def _reduced_by_number(
    t: Translator, kind: str, rows: Code, numbers: Code, count: Any, dtype: DType, rank: int
) -> Code:
    """Returns `count` rows, each the "sum", "prod", "max" or "min" of the `rows` that have its number.

    Rows with a negative number are left out. `dtype` and `rank` are those of the rows.
    """
    largest = float(np.finfo(np.float32).max)
    low, high = dtype.limits if dtype.is_integer else (-largest, largest)
    neutral = {"sum": 0, "prod": 1, "max": low, "min": high}[kind]
    if dtype.is_integer:  # PyTorch's segments are computed in float32
        places = ops("reshape", ops("arange", count, dtype="int32"), vector_shape(0, rank + 1))
        is_member = t.let(ops("equal", t.let(ops("reshape", numbers, vector_shape(0, rank))), t.let(places)))
        members = t.let(ops("where", is_member, rows, int(np.clip(neutral, *DType.INT32.limits))))
        return ops("cast", ops(kind, members, axis=1), keras_type(dtype))
    result = _segments(t, kind, rows, numbers, count)
    return ops(_OF_TWO[kind], result, neutral) if kind in ("max", "min") else result


def _segments(t: Translator, kind: str, rows: Code, numbers: Code, count: Any) -> Code:
    """Writes `ops.segment_sum` or its like. Rows with a negative number go to a further segment, which is cut off."""
    t.require_layer("a result whose rows are picked by the data")
    with_spare = count + 1 if isinstance(count, int) else t.body.assign(operation("{} + 1", count), "size")
    numbers = t.let(ops("where", ops("less", numbers, 0), count, numbers))
    return t.let(indexed(t.let(ops(f"segment_{kind}", rows, numbers, num_segments=with_spare)), [slice(count)]))


def _product(sizes: list[Any]) -> Any:
    """Returns the product of sizes, as a number or as code."""
    if dims.is_static(sizes):
        return math.prod(sizes)
    return sizes[0] if len(sizes) == 1 else call("int", call("np.prod", sizes))


@translates("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin")
def _unsorted_segments(t: Translator, primitive: Primitive, x: Tensor, ids: Tensor, count: Tensor) -> Code:
    kind = primitive.op.removeprefix("UnsortedSegment").lower()
    rows = as_rows(t, x, ids.rank)
    numbers = t.let(ops("ravel", t(ids)))
    return _reduced_by_number(t, kind, rows, numbers, t.integers(count)[0], x.dtype, x.rank - ids.rank + 1)


@translates("SegmentSum")
def _segment_sum(t: Translator, primitive: Primitive, x: Tensor, ids: Tensor) -> Code:
    known = ids.known()
    count: Code | int
    if known is None:
        t.require_eager(SIZE_FROM_DATA)
        count = t.body.assign(operation("int({}) + 1", ops("max", t(ids))), "size")
    else:
        count = int(known.max(initial=-1)) + 1
    return _reduced_by_number(t, "sum", t(x), t(ids), count, x.dtype, x.rank)


@translates("ScatterNd")
def _scatter(t: Translator, primitive: Primitive, indices: Tensor, updates: Tensor, shape: Tensor) -> Code:
    sizes = t.integers(shape)
    depth = index_depth(indices)
    numbers = t.let(ops("ravel", row_numbers(t, indices, sizes[:depth])))
    dtype = DType.INT32 if updates.dtype is DType.BOOL else updates.dtype
    terms = t(updates) if dtype is updates.dtype else ops("cast", t(updates), "int32")
    rows = t.let(ops("reshape", terms, (-1, *sizes[depth:])))
    sums = t.let(_reduced_by_number(t, "sum", rows, numbers, _product(sizes[:depth]), dtype, len(sizes) - depth + 1))
    result = ops("reshape", sums, tuple(sizes))
    return result if dtype is updates.dtype else t.cast(result, updates)


def _overwritten(t: Translator, base: Code, sizes: list[Any], numbers: Code, rows: Code, depth: int) -> Code:
    """Returns `base` with these rows. Of several with one number the last stays, which no back end promises."""
    places = t.let(ops("cumsum", ops("ones_like", numbers, "float32"), axis=0))  # from 1, so that 0 is none
    found = _segments(t, "max", places, numbers, _product(sizes[:depth]))
    latest = t.let(ops("cast", ops("maximum", found, 0), "int32"))
    picked = t.let(ops("take", rows, t.let(ops("subtract", ops("maximum", latest, 1), 1)), axis=0))
    is_written = t.let(ops("reshape", ops("greater", latest, 0), (*sizes[:depth], *[1] * (len(sizes) - depth))))
    return ops("where", is_written, t.let(ops("reshape", picked, tuple(sizes))), base)


@translates("TensorScatterUpdate TensorScatterAdd TensorScatterMax TensorScatterMin")
def _scatter_into(t: Translator, primitive: Primitive, x: Tensor, indices: Tensor, updates: Tensor) -> Code:
    sizes = t.sizes_of(x, 0, x.rank)
    depth = index_depth(indices)
    numbers = t.let(ops("ravel", row_numbers(t, indices, sizes[:depth])))
    rows = t.let(ops("reshape", t(updates), (-1, *sizes[depth:])))
    if primitive.op == "TensorScatterUpdate":
        return _overwritten(t, t(x), sizes, numbers, rows, depth)
    kind = {"TensorScatterAdd": "sum", "TensorScatterMax": "max", "TensorScatterMin": "min"}[primitive.op]
    reduced = t.let(_reduced_by_number(t, kind, rows, numbers, _product(sizes[:depth]), x.dtype, x.rank - depth + 1))
    if depth > 1:
        reduced = t.let(ops("reshape", reduced, tuple(sizes)))
    return ops(_OF_TWO[kind], t(x), reduced)


@translates("SparseToDense")
def _sparse_to_dense(
    t: Translator, primitive: Primitive, indices: Tensor, shape: Tensor, values: Tensor, default: Tensor
) -> Code:
    sizes = t.integers(shape)
    numbers = t.let(ops("ravel", row_numbers(t, indices, sizes) if indices.rank == 2 else t(indices)))
    rows = t(values)
    if values.rank == 0:  # repeats it for each number
        rows = t.let(ops("where", ops("equal", numbers, numbers), rows, t(values)))
    return _overwritten(t, t(default), sizes, numbers, rows, len(sizes))
