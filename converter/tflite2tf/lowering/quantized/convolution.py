"""Convolutions of codes, and hybrid ones, whose float input is quantized with one range for each batch item."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.lowerer import Lowerer
from tflite2tf.lowering.plain import convolution as bare
from tflite2tf.lowering.plain.activation import fused_activation
from tflite2tf.lowering.plain.matmul import as_rows
from tflite2tf.lowering.plain.windows import checked_windows
from tflite2tf.lowering.quantized import dynamic_range
from tflite2tf.lowering.quantized.accumulation import Sums, accumulate, matrix_sums, sum_bound
from tflite2tf.lowering.quantized.products import Operands, centered_factor
from tflite2tf.lowering.quantized.requantization import round_once, round_twice, with_bias
from tflite2tf.lowering.registry import lowers_quantized, no_exact_lowering
from tflite2tf.lowering.target import Contraction, Factor, Target

_IMAGE_AXES = (1, 2, 3)
_INT8_ONLY = {
    DType.FLOAT32: [DType.INT8],
    DType.UINT8: [DType.UINT8],
    DType.INT8: [DType.INT8],
    DType.INT16: [DType.INT8],
}
_INT8_OR_INT4 = [DType.INT8, DType.INT4]
_DEPTHWISE_WEIGHTS = _INT8_ONLY | {DType.INT8: _INT8_OR_INT4}
_CONV_WEIGHTS = _DEPTHWISE_WEIGHTS | {DType.FLOAT32: [*_INT8_OR_INT4, DType.UINT8], DType.INT16: _INT8_OR_INT4}

_Convolve = Callable[[Factor, Factor], Sums]


def _convolver(
    target: Target, node: Node, contract: Contraction, arrange: Callable[[Tensor], Tensor], channel_axis: int = 0
) -> _Convolve:
    """The filter is arranged for the primitive while it is still a constant of the small type."""

    def convolve(x: Factor, filter: Factor) -> Sums:
        bound = sum_bound(x, filter, channel_axis)
        return accumulate(target, x, filter._replace(codes=arrange(filter.codes)), contract, bound, node)

    return convolve


def _integer(
    node: Node, operands: Operands, convolve: _Convolve, x: Tensor, filter: Tensor, bias: Tensor | None
) -> Tensor:
    """Only the uint8 kernels read the filter's zero point."""
    accumulator = operands.accumulator(node)
    weights = centered_factor(filter, operands.weights) if x.dtype is DType.UINT8 else Factor(filter)
    total = with_bias(convolve(centered_factor(x, operands.x), weights), bias, accumulator)
    requantize = round_once if accumulator is DType.INT64 else round_twice
    return requantize(node, total, operands.factor())


def _hybrid(
    node: Node,
    operands: Operands,
    convolve: _Convolve,
    x: Tensor,
    filter: Tensor,
    bias: Tensor | None,
    *,
    asymmetric: bool = True,
    scaled: Callable[[Sums, dynamic_range.Quantized, object], Tensor] = dynamic_range.scaled,
) -> Tensor:
    image = dynamic_range.quantize(x, asymmetric=asymmetric, axes=_IMAGE_AXES)
    sums = convolve(image.factor, Factor(dynamic_range.signed(filter)))
    return fused_activation(node, bare.add_bias(scaled(sums, image, operands.scales()), bias))


@lowers_quantized("CONV_2D", with_lowerer=True)
def _conv(lowerer: Lowerer, node: Node, x: Tensor, filter: Tensor, bias: Tensor | None) -> Tensor:
    operands = Operands(node.input(0), node.input(1), node.optional_input(2), node.output)
    operands.check_types(_CONV_WEIGHTS)
    target = lowerer.target
    convolve = _convolver(target, node, partial(bare.convolve, target, node), bare.conv_kernel)
    if target.avoids_trivial_windows and not operands.is_hybrid and _is_pointwise(node, x, filter):
        matrix = emit.reshape(filter, [emit.size(filter, 0), emit.size(filter, 3)])
        rows = _integer(node, operands, partial(matrix_sums, target), as_rows(x, matrix), matrix, bias)
        item = [emit.size(x, 1), emit.size(x, 2), emit.size(filter, 0)]
        is_static = all(isinstance(size, int) and size for size in item)
        return emit.reshape(rows, [-1 if is_static else emit.size(x, 0), *item])
    if not operands.is_hybrid:
        return _integer(node, operands, convolve, x, filter, bias)
    scales = operands.scales()
    if scales.ndim and filter.dtype is DType.UINT8:
        raise no_exact_lowering("uint8 weights with a scale for each channel")
    if scales.ndim and (np.ptp(scales) or _has_groups(x, filter)):
        return _hybrid(node, operands, convolve, x, filter, bias, scaled=dynamic_range.scaled_in_turn)
    return _hybrid(node, operands, convolve, x, filter, bias, asymmetric=False)


def _is_pointwise(node: Node, x: Tensor, filter: Tensor) -> bool:
    """Such a convolution is a matrix product."""
    if x.shape is None or not dims.is_static(filter.shape) or filter.shape[1:] != (1, 1, x.shape[3]):
        return False
    return all(window.stride == 1 for window in checked_windows(node, (1, 1)))


def _has_groups(x: Tensor, filter: Tensor) -> bool:
    channels = (x.dims[3], filter.dims[3])
    if not dims.is_static(channels):
        raise UnsupportedError("its number of groups is not static; give the inputs' shapes with --input-shape")
    return channels[0] != channels[1]


@lowers_quantized("DEPTHWISE_CONV_2D", with_lowerer=True)
def _depthwise_conv(lowerer: Lowerer, node: Node, x: Tensor, filter: Tensor, bias: Tensor | None) -> Tensor:
    operands = Operands(node.input(0), node.input(1), node.optional_input(2), node.output, channel_axis=3)
    operands.check_types(_DEPTHWISE_WEIGHTS)
    contract = partial(bare.convolve_depthwise, lowerer.target, node)
    convolve = _convolver(lowerer.target, node, contract, partial(bare.depthwise_kernel, x), operands.channel_axis)
    return (_hybrid if operands.is_hybrid else _integer)(node, operands, convolve, x, filter, bias)


@lowers_quantized("TRANSPOSE_CONV", with_lowerer=True)
def _transpose_conv(
    lowerer: Lowerer, node: Node, output_shape: Tensor, filter: Tensor, x: Tensor, bias: Tensor | None
) -> Tensor:
    operands = Operands(node.input(2), node.input(1), node.optional_input(3), node.output)
    operands.check_types(_INT8_ONLY)
    contract = partial(bare.convolve_transposed, node, output_shape)
    convolve = _convolver(lowerer.target, node, contract, bare.transposed_kernel)
    return (_hybrid if operands.is_hybrid else _integer)(node, operands, convolve, x, filter, bias)
