"""A layer's weights, as blocks of the file's constants that are put together only when they are loaded."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tflite2tf.ir import Array, Constant, DType, Quantization, Value
from tflite2tf.passes.rewriting.declining import attempt, present, require
from tflite2tf.passes.rewriting.new_nodes import NewNodes
from tflite2tf.passes.rewriting.weights import Weight, follow_weight, joined


def matrix_of(value: Value, outside: Callable[[Value], Value] | None = None) -> Weight:
    """Returns the stored matrix that the value is. A vector counts as one row.

    It must be floats, or symmetric int8 codes as in a dynamic-range layer.
    """
    weight = follow_weight(value, outside)
    require(weight.dtype is DType.FLOAT32 and weight.rounding is None)
    require(len(weight.shape) in (1, 2) and 0 not in weight.shape)
    codes = weight.source
    if codes.is_quantized:
        quantization = present(codes.quantization)
        require(codes.dtype is DType.INT8 and codes.rank == 2)
        require(not quantization.block_shape and not quantization.zero_point.any())
    return weight.reshaped((1, *weight.shape)[-2:])


def append_weights(new: NewNodes, rows: Sequence[Sequence[Weight]], name: str, *, is_vector: bool = False) -> Value:
    """Appends one constant of rows of blocks. If that is all of one stored constant, it has its name and origin.

    A vector is one row, or the sum of two.
    """
    height = sum(row[0].shape[0] for row in rows)
    width = sum(block.shape[1] for block in rows[0])
    shape = (width,) if is_vector else (height, width)
    if is_vector and height == 2:
        total = Constant.derived(DType.FLOAT32, shape, np.add, *(joined([row], shape) for row in rows))
        return new.constant(total, DType.FLOAT32, name)
    value = new.constant(joined(rows, shape), DType.FLOAT32, name)
    if len(rows) == 1:
        value.quantization = attempt(_quantization_of, rows[0])
    first = rows[0][0]
    if all(block.source is first.source for row in rows for block in row) and first.stored.size == math.prod(shape):
        value.name = first.source.name
        value.origin = first.source.origin
    return value


def _quantization_of(row: Sequence[Weight]) -> Quantization:
    """Returns the scales by which a back end can store the joined blocks as int8 again."""
    scale = np.concatenate([_column_scales(block) for block in row])
    require(scale.all())
    return Quantization(DType.INT8, scale, np.zeros(len(scale), np.int64), axis=1)


def _column_scales(block: Weight) -> Array:
    """Returns the scale of each column. Declines unless the block is codes whose scales do not run down its rows."""
    require(block.source.is_quantized)
    quantization = present(block.moved(block.source.quantization))
    require(quantization.is_per_tensor or quantization.axis == 1)
    return np.broadcast_to(quantization.scale.ravel(), block.shape[1])
