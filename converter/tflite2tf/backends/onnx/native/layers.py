"""Convolutions and dense layers, with their biases inside."""

from collections.abc import Sequence

from tflite2tf.backends.onnx.graph import resizing, windows
from tflite2tf.backends.onnx.graph.build import onnx
from tflite2tf.backends.onnx.graph.layout import to_channels_first, to_channels_last
from tflite2tf.backends.onnx.graph.rearranging import is_weight, pending_order, reshaped, transposed
from tflite2tf.backends.onnx.native.dynamic_range import stays_quantized
from tflite2tf.backends.onnx.native.registry import writes
from tflite2tf.backends.onnx.primitives.images import spatial_sizes
from tflite2tf.ir import Node, dims
from tflite2tf.ir.axis_orders import inverse
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.activation import fused_activation
from tflite2tf.lowering.plain.matmul import as_rows, from_rows
from tflite2tf.lowering.plain.windows import checked_windows, span
from tflite2tf.ops.raised.upsampling import surplus
from tflite2tf.ops.windows import Window


def _windows(node: Node, filter: Tensor) -> list[Window]:
    return checked_windows(node, filter.dims[1:3])


def _vector(bias: Tensor | None) -> Tensor | None:
    return bias if bias is None or bias.rank == 1 else emit.flatten(bias)


def _last_axis_first(filter: Tensor) -> Tensor:
    return transposed(filter, [filter.rank - 1, *range(filter.rank - 1)])


@writes("CONV_2D")
def _convolution(node: Node, x: Tensor, filter: Tensor, bias: Tensor | None) -> Tensor:
    origin, channels = node.input(0).origin, x.dims[-1]
    if not isinstance(channels, int) and origin and origin.default_shape[-1:] > (1,):
        channels = origin.default_shape[-1]  # which tells a convolution with groups from one without
    kernel, groups = to_channels_first(filter, filter.rank), windows.group_count(channels, filter.dims[-1])
    return fused_activation(node, windows.convolve(x, kernel, _vector(bias), _windows(node, filter), groups))


@writes("DEPTHWISE_CONV_2D")
def _depthwise_convolution(node: Node, x: Tensor, filter: Tensor, bias: Tensor | None) -> Tensor:
    sums = windows.convolve(x, _last_axis_first(filter), _vector(bias), _windows(node, filter), x.dims[-1])
    return fused_activation(node, sums)


@writes("CONV_3D")
def _convolution_3d(node: Node, x: Tensor, filter: Tensor, bias: Tensor | None) -> Tensor:
    kernel, axes = transposed(filter, (4, 3, 0, 1, 2)), checked_windows(node, filter.dims[:3])
    return fused_activation(node, windows.convolve(x, kernel, _vector(bias), axes, 1))


@writes("TRANSPOSE_CONV")
def _transposed_to_shape(node: Node, shape: Tensor, filter: Tensor, x: Tensor, bias: Tensor | None) -> Tensor:
    target = spatial_sizes(shape, node.output.shape, 2)
    sums = windows.convolve_transposed(x, _last_axis_first(filter), _vector(bias), _windows(node, filter), target)
    return fused_activation(node, sums)


@writes("Conv2DTranspose")
def _transposed(node: Node, x: Tensor, filter: Tensor, bias: Tensor | None) -> Tensor:
    """Its margins do not depend on the size of the input."""
    axes = _windows(node, filter)
    totals = [span(axis) - axis.stride - surplus(axis) for axis in axes]
    befores = [max(total, 0) // 2 for total in totals]
    afters = [total - before for total, before in zip(totals, befores)]
    image, kernel = to_channels_first(x, x.rank), _last_axis_first(filter)
    sums = windows.cropped_transposed(image, kernel, _vector(bias), axes, befores, afters)
    return fused_activation(node, to_channels_last(sums, x.rank))


@writes("UpSampling1D UpSampling2D")
def _upsampling(node: Node, x: Tensor) -> Tensor:
    return resizing.enlarge(x, *node.options)


def _is_plain_dense(node: Node) -> bool:
    return node.options.weights_format == "DEFAULT" and not node.options.quant_spec


@writes("FULLY_CONNECTED", _is_plain_dense)
def _dense(node: Node, x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
    """Runtimes fuse a Gemm of dequantized rows, and a MatMul of float rows with dequantized weights."""
    if node.options.keep_num_dims and x.rank > 2 and x.node.op != "DequantizeLinear":
        return fused_activation(node, _matrix_product(x, weights, bias))
    rows, weights = _in_stored_order(as_rows(x, weights), weights)
    if weights.node.op == "DequantizeLinear" and stays_quantized(node.input(1)):
        # With two axes, ONNX Runtime would make a Gemm of it and a following Add, and dequantize on every call.
        product = _matrix_product(reshaped(rows, (1, *rows.dims)), weights, None)
        sums = reshaped(product, (rows.dims[0], weights.dims[0]))
        sums = sums if bias is None else sums + _vector(bias)
    else:
        sums = onnx("Gemm", rows, weights, _vector(bias), transB=1)
    return from_rows(node, x, fused_activation(node, sums))


def _matrix_product(x: Tensor, weights: Tensor, bias: Tensor | None) -> Tensor:
    product = onnx("MatMul", x, transposed(weights, (1, 0)))
    return product if bias is None else product + _vector(bias)


def _in_stored_order(rows: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """For the rows of a flattened image: the columns of the weights are reordered, to spare the image a transpose."""
    reshape = _codes(rows).node
    image = reshape.inputs[0] if reshape.op == "Reshape" else None
    order = image and pending_order(image)
    if image is None or not order or order[0] != 0 or not dims.is_static(sizes := image.dims[1:]):
        return rows, weights
    if dims.product(sizes) != weights.dims[1] or not _has_a_scale_for_whole_rows(weights):
        return rows, weights
    back = inverse(order)
    return _with_codes(rows, reshaped(transposed(image, back), rows.dims)), _reordered(weights, sizes, back)


def _codes(x: Tensor) -> Tensor:
    return x.node.inputs[0] if x.node.op == "DequantizeLinear" else x


def _with_codes(x: Tensor, codes: Tensor) -> Tensor:
    return onnx(x.node.op, codes, *x.node.inputs[1:], **x.node.attrs) if x.node.op == "DequantizeLinear" else codes


def _has_a_scale_for_whole_rows(weights: Tensor) -> bool:
    return is_weight(_codes(weights)) and weights.node.attrs.get("axis", 0) == 0 and dims.is_static(weights.shape)


def _reordered(weights: Tensor, sizes: Sequence[int], order: Sequence[int]) -> Tensor:
    codes = _codes(weights)
    if codes.constant is None:  # weights that are scaled when the model is loaded
        operands = [_reordered(x, sizes, order) if x.shape == codes.shape else x for x in codes.node.inputs]
        return _with_codes(weights, onnx(codes.node.op, *operands, **codes.node.attrs))
    return _with_codes(weights, reshaped(transposed(reshaped(codes, (codes.dims[0], *sizes)), order), codes.dims))
