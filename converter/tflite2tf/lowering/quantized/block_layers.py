"""FULLY_CONNECTED and BATCH_MATMUL with weights that have a `block_shape`, and FULLY_CONNECTED with a `quant_spec`."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node, Quantization, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.activation import fused_activation
from tflite2tf.lowering.plain.convolution import add_bias
from tflite2tf.lowering.quantized import block_sums, codes
from tflite2tf.lowering.quantized.block_parameters import require_blocks_fit
from tflite2tf.lowering.quantized.dynamic_range import divide, quantize_without_vectors, times
from tflite2tf.lowering.quantized.fixed_point import round_half_away
from tflite2tf.lowering.quantized.products import centered_factor
from tflite2tf.lowering.registry import no_exact_lowering
from tflite2tf.lowering.target import Factor, Target
from tflite2tf.ops.quant_spec import QuantSpec

_HALF_OR_SINGLE = (DType.FLOAT16, DType.FLOAT32)
_ACTIVATION_BLOCK = 32  # of a quant_spec


def _weights(node: Node, stored: Tensor, *, transposed: bool) -> block_sums.BlockWeights:
    quantization = node.input(1).quantization
    assert quantization is not None
    return block_sums.block_weights(stored, quantization, transposed=transposed)


def _product_in_strips(target: Target, node: Node, stored: Tensor, x: Factor) -> Tensor:
    """The sums of all blocks of a large matrix at once would take many times the matrix's memory."""
    quantization, shape = node.input(1).quantization, stored.shape
    assert quantization is not None
    height = require_blocks_fit(stored, quantization)[0]
    strips = target.strips(shape[0], shape[1], height) if dims.is_static(shape) else []
    if len(strips) < 2:
        return block_sums.block_product(target, x, _weights(node, stored, transposed=True))
    parts: list[Tensor] = []
    for strip in strips:
        blocks = slice(strip.start // height, -(-strip.stop // height))
        scale, zero_point = (a[blocks] if len(a) > 1 else a for a in (quantization.scale, quantization.zero_point))
        codes = emit.slice_(stored, [strip.start, 0], [len(strip), -1])
        codes.node.control = [part.node for part in parts[-1:]]
        own = quantization._replace(scale=scale, zero_point=zero_point)
        parts.append(block_sums.block_product(target, x, block_sums.block_weights(codes, own, transposed=True)))
    return emit.concat(parts, 1)


def _output_steps(node: Node, rows: Tensor, multiply: Callable[[Factor], Tensor]) -> Tensor:
    """The product of int8 rows, in steps of the output's scale."""
    if (node.input(0).dtype, node.output.dtype) != (DType.INT8, DType.INT8):
        raise no_exact_lowering(f"{node.input(0).dtype} input and {node.output.dtype} output with weights in blocks")
    product = multiply(centered_factor(rows, node.input(0)))
    return times(product, float(codes.scale(node.input(0))) / float(codes.scale(node.output)))


def _bias_steps(node: Node, bias: Tensor) -> Tensor:
    """Unlike the other kernels, this one reads the bias's own scales."""
    quantization = node.input(2).quantization
    if bias.dtype is not DType.INT32 or quantization is None or quantization.zero_point.any():
        raise no_exact_lowering("a bias that is not symmetric int32, with weights in blocks")
    real = emit.cast(emit.flatten(bias), DType.FLOAT64) * quantization.scale.astype(np.float64).ravel()
    return divide(real, float(codes.scale(node.output)))


def _as_codes(node: Node, steps: Tensor) -> Tensor:
    rounded: Tensor = round_half_away(steps)
    return codes.to_codes(rounded, node)


def dense_in_blocks(target: Target, node: Node, rows: Tensor, stored: Tensor, bias: Tensor | None) -> Tensor:
    if (activation := node.options.fused_activation_function) in ("TANH", "SIGN_BIT"):
        raise UnsupportedError(f"fused_activation_function {activation}, which LiteRT rejects with weights in blocks")
    product = partial(_product_in_strips, target, node, stored)
    if rows.dtype not in _HALF_OR_SINGLE:
        steps = _output_steps(node, rows, product)
        return _as_codes(node, steps if bias is None else steps + _bias_steps(node, bias))
    if bias is not None and bias.dtype not in _HALF_OR_SINGLE:
        raise no_exact_lowering(f"{rows.dtype} input with {bias.dtype} bias")
    x = quantize_without_vectors(emit.cast(rows, DType.FLOAT32), asymmetric=node.options.asymmetric_quantize_inputs)
    total = times(product(x.factor), emit.cast(x.scale, DType.FLOAT64))
    if bias is not None:
        total = total + emit.cast(emit.flatten(bias), DType.FLOAT64)
    return emit.cast(fused_activation(node, emit.cast(total, DType.FLOAT32)), rows.dtype)


def batch_matmul_in_blocks(target: Target, node: Node, x: Tensor, y: Tensor) -> Tensor:
    rows = block_sums.swap_last_axes(x) if node.options.adj_x else x
    weights = _weights(node, y, transposed=node.options.adj_y)
    steps = _output_steps(node, rows, partial(block_sums.block_product, target, weights=weights))
    return _as_codes(node, steps)


def _spec_quantization(node: Node, spec: QuantSpec) -> Quantization:
    """The weights' scales, as those of blocks that are as long as the activations' are."""
    weights = node.input(1)
    found, (units, depth) = weights.quantization, weights.shape or (None, None)
    if (
        (node.input(0).dtype, weights.dtype) != (DType.FLOAT32, DType.INT2)
        or found is None
        or (found.block_shape, found.axis) != (None, 0)
        or dims.conflict(found.scale.size, units)
        or not np.isin(found.zero_point, (0, spec.zero_point)).all()
        or (isinstance(depth, int) and depth % _ACTIVATION_BLOCK)
    ):
        raise UnsupportedError(
            f"its quant_spec needs float32 rows of whole blocks of {_ACTIVATION_BLOCK},"
            " and symmetric int2 weights with a scale for each output channel"
        )
    zero_point = np.full((1, 1), spec.zero_point, np.float32)
    return Quantization(DType.INT2, found.scale.reshape(-1, 1), zero_point, block_shape=(1, _ACTIVATION_BLOCK))


def _power_of_two_above(x: Tensor) -> Tensor:
    """C's `exp2f(ceilf(log2f(x)))`. The float32 logarithm of a number just above a power of two is still whole."""
    logarithm = emit.cast(emit.op("Log", emit.cast(x, DType.FLOAT64)) * (1 / math.log(2)), DType.FLOAT32)
    return emit.cast(emit.op("Pow", 2, emit.cast(emit.op("Ceil", logarithm), DType.FLOAT64)), DType.FLOAT32)


def dense_by_spec(
    target: Target, node: Node, spec: QuantSpec, rows: Tensor, stored: Tensor, bias: Tensor | None
) -> Tensor:
    """Before the activation. Each block of a row is rounded to int4, at a scale that is a power of two."""
    weights = block_sums.block_weights(stored, _spec_quantization(node, spec), transposed=True)
    blocks = block_sums.row_blocks(rows, weights.length)
    peak = emit.reduction("Max", emit.op("Abs", blocks), [-1], keep_dims=True)
    least_step = divide(peak, np.float32(spec.act_dilation) + np.float32(7))
    step = _power_of_two_above(emit.where(least_step > 0, least_step, 1))
    x = Factor(emit.clip(emit.op("Rint", blocks / step), -8, 7), peak=8)
    shares = block_sums.scaled_block_sums(target, x, weights) * emit.cast(step, DType.FLOAT64)
    return add_bias(emit.cast(block_sums.add_up(shares), DType.FLOAT32), bias)
