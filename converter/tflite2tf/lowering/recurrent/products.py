"""Products of rows with the weights of several gates at once. The weights are made ready outside the loop."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tflite2tf.ir import Array, DType, Node, Value, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.quantized import accumulation, codes, dynamic_range
from tflite2tf.lowering.quantized.accumulation import Sums
from tflite2tf.lowering.recurrent.operands import Operands, fixed_size, require_type
from tflite2tf.lowering.target import Factor, Target

Product: TypeAlias = Callable[[Tensor], Tensor]

HYBRID_TYPES = (DType.INT8, DType.UINT8)


def _side_by_side(matrices: Sequence[Tensor]) -> Tensor:
    return emit.concat([emit.transpose(matrix, (1, 0)) for matrix in matrices], 1)


def by_column(weights: Sequence[Value], numbers: Sequence[Any]) -> Array:
    """One number for each matrix, spread over its columns of the product."""
    return np.asarray(numbers[0]) if len(weights) == 1 else np.repeat(numbers, [fixed_size(w) for w in weights])


def _code_sums(target: Target, matrices: Sequence[Tensor], peak: int) -> Callable[[Factor], Sums]:
    bound = max(accumulation.sum_bound(Factor(matrix, peak=peak), Factor(matrix)) for matrix in matrices)
    wide = target.prepared_for_loop(_side_by_side(matrices), bound)
    return lambda rows: accumulation.accumulate(target, rows, Factor(wide), emit.matmul, bound)


def integer_product(operands: Operands, weights: Sequence[Value], zero_point: int, source: DType) -> Product:
    """From codes in the range of `source` to exact int64 sums."""
    require_type(weights, DType.INT8)
    sums = _code_sums(
        operands.target, [operands[w] for w in weights], max(abs(limit - zero_point) for limit in source.limits)
    )
    return lambda rows: emit.cast(sums(Factor(rows, zero_point)).tensor, DType.INT64)


def real_product(node: Node, operands: Operands, weights: Sequence[Value]) -> Product:
    """From floats to floats. For 8-bit weights the rows are quantized on the way, and a vector is a diagonal."""
    if len(weights) > 1 and any(w.rank == 1 for w in weights):
        parts = [real_product(node, operands, [w]) for w in weights]
        return lambda rows: emit.concat([part(rows) for part in parts], 1)
    if weights[0].rank == 2 and weights[0].dtype in HYBRID_TYPES:
        return _hybrid_product(operands, weights, node.options.asymmetric_quantize_inputs)
    require_type(weights, DType.FLOAT32)
    if weights[0].rank == 1:
        return lambda rows: rows * operands[weights[0]]
    matrix = _side_by_side([operands[w] for w in weights])
    return lambda rows: emit.matmul(rows, matrix)


def _hybrid_product(operands: Operands, weights: Sequence[Value], asymmetric: bool) -> Product:
    require_type(weights, *HYBRID_TYPES)
    sums = _code_sums(operands.target, [dynamic_range.signed(operands[w]) for w in weights], 255 if asymmetric else 127)
    scales = by_column(weights, [codes.scale(w) for w in weights])

    def product(rows: Tensor) -> Tensor:
        quantized = dynamic_range.quantize(rows, asymmetric=asymmetric)
        return dynamic_range.scaled(sums(quantized.factor), quantized, scales)

    return product


def real_input_sums(
    node: Node, operands: Operands, weights: Sequence[Sequence[Value]], biases: Sequence[Value]
) -> Callable[..., Tensor]:
    """The biases plus a product for each input, added in LiteRT's order."""

    def input_sums(*inputs: Tensor) -> Tensor:
        first, *others = (real_product(node, operands, matrices)(rows) for matrices, rows in zip(weights, inputs))
        if biases:
            first = emit.op("BiasAdd", first, emit.concat([operands[bias] for bias in biases], 0))
        return sum(others, first)

    return input_sums


def real_weights(operands: Operands, weights: Value) -> Tensor:
    """Weights that even a hybrid kernel applies as floats."""
    require_type([weights], DType.FLOAT32, *HYBRID_TYPES)
    if weights.dtype is DType.FLOAT32:
        return operands[weights]
    return dynamic_range.times(emit.cast(dynamic_range.signed(operands[weights]), DType.FLOAT32), codes.scale(weights))


def split_gates(sums: Tensor, count: int) -> list[Tensor]:
    rows, columns = sums.dims
    return [
        emit.shaped(part, (rows, dims.divide(columns, count))) for part in emit.ops("Split", 1, sums, num_split=count)
    ]
