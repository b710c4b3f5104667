"""BATCH_MATMUL on codes, and with a float left operand and an int8 right one."""

from functools import partial

import numpy as np

from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.lowerer import Lowerer
from tflite2tf.lowering.plain.matmul import batch_product, raw_batch_matmul
from tflite2tf.lowering.quantized import dynamic_range
from tflite2tf.lowering.quantized.accumulation import Sums, accumulate, loose_bound, sum_bound
from tflite2tf.lowering.quantized.block_layers import batch_matmul_in_blocks
from tflite2tf.lowering.quantized.products import Operands, centered_factor
from tflite2tf.lowering.quantized.requantization import round_once, round_twice, with_bias
from tflite2tf.lowering.registry import lowers_quantized, no_exact_lowering
from tflite2tf.lowering.target import FLOAT32_EXACT, Factor, Target

_RIGHT_TYPES = {DType.FLOAT32: [DType.INT8], DType.INT8: [DType.INT8], DType.INT16: [DType.INT8, DType.INT16]}


@lowers_quantized("BATCH_MATMUL", with_lowerer=True)
def _batch_matmul(lowerer: Lowerer, node: Node, x: Tensor, y: Tensor) -> Tensor:
    if node.input(1).has_nd_blocks:
        return batch_matmul_in_blocks(lowerer.target, node, x, y)
    operands = Operands(node.input(0), node.input(1), None, node.output, y.rank - 1 - node.options.adj_y)
    operands.check_types(_RIGHT_TYPES)
    if operands.is_hybrid:
        return _hybrid(lowerer.target, node, operands, x, y)
    if (x.dtype, node.output.dtype) == (DType.INT8, DType.INT32):
        return raw_batch_matmul(node, x, y)
    if x.dtype is not node.output.dtype:
        raise no_exact_lowering(f"{x.dtype} input with {node.output.dtype} output")
    if operands.scales().ndim:  # LiteRT reads the one scale that such a tensor lacks as 0; the importer warns of it
        right, factor = Factor(y), np.zeros(())
    else:
        right, factor = centered_factor(y, operands.weights), operands.factor()
    sums = _sums(lowerer.target, node, operands, centered_factor(x, operands.x), right)
    accumulator = operands.accumulator(node)
    requantize = round_once if accumulator is DType.INT64 else round_twice
    return requantize(node, with_bias(sums, None, accumulator), factor)


def _sums(target: Target, node: Node, operands: Operands, x: Factor, y: Factor) -> Sums:
    bound = loose_bound(x, y, y.codes.dims[-1 if node.options.adj_y else -2])
    if bound > FLOAT32_EXACT:
        bound = min(bound, sum_bound(x, y, operands.channel_axis))
    return accumulate(target, x, y, partial(batch_product, node), bound)


def _hybrid(target: Target, node: Node, operands: Operands, x: Tensor, y: Tensor) -> Tensor:
    """Each row has its own scale. With two batch axes above 1, LiteRT's reference kernel mixes them up; we do not."""
    options = node.options
    left = dynamic_range.quantize(x, asymmetric=options.asymmetric_quantize_inputs, axes=[-2 if options.adj_x else -1])
    if options.adj_x:
        left = left._replace(scale=emit.transpose(left.scale, [*range(x.rank - 2), x.rank - 1, x.rank - 2]))
    return dynamic_range.scaled(_sums(target, node, operands, left.factor, Factor(y)), left, operands.scales())
