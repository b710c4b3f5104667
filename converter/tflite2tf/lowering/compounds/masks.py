"""Primitives that compare positions or values with a range: diagonals, one-hot vectors and searches."""

import numpy as np

from tflite2tf.ir import DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Primitive, Tensor
from tflite2tf.lowering.compounds.registry import rewrites


def _is_diagonal(rows: Size, columns: Size) -> Tensor:
    return emit.op("Equal", emit.expand_dims(emit.arange(rows), 1), emit.arange(columns))


@rewrites("MatrixDiag")
def _matrix_diag(primitive: Primitive, diagonal: Tensor) -> Tensor:
    size = emit.size(diagonal, -1)
    return emit.op(
        "SelectV2", _is_diagonal(size, size), emit.expand_dims(diagonal, -1), emit.constant(0, diagonal.dtype)
    )


@rewrites("MatrixSetDiag")
def _matrix_set_diag(primitive: Primitive, x: Tensor, diagonal: Tensor) -> Tensor:
    rows, columns = emit.size(x, -2), emit.size(x, -1)
    column = emit.pad(diagonal, [*[(0, 0)] * (diagonal.rank - 1), (0, rows - emit.size(diagonal, -1))])
    return emit.op("SelectV2", _is_diagonal(rows, columns), emit.expand_dims(column, -1), x)


@rewrites("MatrixBandPart")
def _band(primitive: Primitive, x: Tensor, below: Tensor, above: Tensor) -> Tensor:
    """A negative width keeps that whole triangle."""
    depth = emit.cast(emit.expand_dims(emit.arange(emit.size(x, -2)), 1) - emit.arange(emit.size(x, -1)), below.dtype)
    is_kept = ((below < 0) | (depth <= below)) & ((above < 0) | (-depth <= above))
    return emit.op("SelectV2", is_kept, x, emit.constant(0, x.dtype))


@rewrites("OneHot")
def _one_hot(primitive: Primitive, indices: Tensor, depth: Tensor, on: Tensor, off: Tensor, *, axis: int) -> Tensor:
    """A negative index is off everywhere."""
    trailing = 0 if axis == -1 else indices.rank - axis
    classes = emit.reshape(emit.arange(emit.element(depth, 0)), [-1] + [1] * trailing)
    return emit.op(
        "SelectV2",
        emit.op("Equal", emit.expand_dims(emit.cast(indices, DType.INT64), axis), emit.cast(classes, DType.INT64)),
        on,
        off,
    )


def _count_along_last_axis(flags: Tensor, dtype: DType) -> Tensor:
    return emit.cast(emit.reduction("Sum", emit.cast(flags, DType.INT32), [-1]), dtype)


@rewrites("Bucketize")
def _bucketize(primitive: Primitive, x: Tensor, *, boundaries: list[float]) -> Tensor:
    values = emit.expand_dims(x if x.dtype is DType.FLOAT64 else emit.cast(x, DType.FLOAT32), -1)
    return _count_along_last_axis(~(values < np.array(boundaries, np.float32)), DType.INT32)


@rewrites("LowerBound UpperBound")
def _search_sorted(primitive: Primitive, rows: Tensor, values: Tensor) -> Tensor:
    rows, values = emit.expand_dims(rows, 1), emit.expand_dims(values, 2)
    is_before = rows < values if primitive.op == "LowerBound" else rows <= values
    return _count_along_last_axis(is_before, primitive.outputs[0].dtype)
