"""FULLY_CONNECTED on codes, and with float input and quantized weights."""

from tflite2tf.errors import ShapeError, UnsupportedError
from tflite2tf.ir import DType, Node, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.lowerer import Lowerer
from tflite2tf.lowering.plain.activation import fused_activation
from tflite2tf.lowering.plain.convolution import add_bias
from tflite2tf.lowering.plain.matmul import as_rows, from_rows
from tflite2tf.lowering.quantized import codes, dynamic_range
from tflite2tf.lowering.quantized.accumulation import matrix_sums
from tflite2tf.lowering.quantized.block_layers import dense_by_spec, dense_in_blocks
from tflite2tf.lowering.quantized.blockwise import blockwise_product
from tflite2tf.lowering.quantized.products import Operands, centered_factor
from tflite2tf.lowering.quantized.requantization import round_in_float64, round_once, round_twice, with_bias
from tflite2tf.lowering.registry import lowers_quantized, no_exact_lowering
from tflite2tf.lowering.target import Factor, Target
from tflite2tf.ops.quant_spec import quant_spec_of

_SIGNED = [DType.INT8, DType.INT4, DType.INT2]
_WEIGHTS = {
    DType.FLOAT32: [*_SIGNED, DType.UINT8],
    DType.UINT8: [DType.UINT8],
    DType.INT8: _SIGNED,
    DType.INT16: [*_SIGNED, DType.INT16],
}


@lowers_quantized("FULLY_CONNECTED", with_lowerer=True)
def _fully_connected(lowerer: Lowerer, node: Node, x: Tensor, weights: Tensor, bias: Tensor | None) -> list[Tensor]:
    spec = quant_spec_of(node)
    if spec or node.input(1).has_nd_blocks:
        if node.options.weights_format != "DEFAULT":
            raise no_exact_lowering(f"weights_format {node.options.weights_format} with a block_shape or a quant_spec")
        rows = as_rows(x, weights)
        if spec is None:
            return [from_rows(node, x, dense_in_blocks(lowerer.target, node, rows, weights, bias))]
        total = dense_by_spec(lowerer.target, node, spec, rows, weights, bias)
        return [from_rows(node, x, _hybrid_activation(node, total))]
    operands = Operands(node.input(0), node.input(1), node.optional_input(2), node.output)
    operands.check_types(_WEIGHTS)
    types = (x.dtype, node.output.dtype)
    if types[0] is not types[1] and types != (DType.UINT8, DType.INT16):
        raise no_exact_lowering(f"{types[0]} input with {types[1]} output")
    rows = as_rows(x, weights)
    if node.options.weights_format != "DEFAULT":
        result, workspace = _shuffled(lowerer.target, node, operands, rows, weights, bias)
        return [from_rows(node, x, result), workspace]
    multiply = _hybrid if operands.is_hybrid else _integer
    return [from_rows(node, x, multiply(lowerer.target, node, operands, rows, weights, bias))]


def _integer(
    target: Target, node: Node, operands: Operands, rows: Tensor, weights: Tensor, bias: Tensor | None
) -> Tensor:
    """Kernels with a scale for each channel ignore the weights' zero points."""
    factor = Factor(weights) if operands.scales().ndim else centered_factor(weights, operands.weights)
    sums = matrix_sums(target, centered_factor(rows, operands.x), factor)
    if weights.dtype is DType.INT16:
        return round_once(node, with_bias(sums, bias, DType.INT64), operands.factor())
    total = with_bias(sums, bias, operands.accumulator(node))
    if rows.dtype is DType.INT8 and operands.weights.is_stored_sparse:
        return round_twice(node, total, operands.factor())
    return round_in_float64(node, total, operands.factor())


def _hybrid(
    target: Target, node: Node, operands: Operands, rows: Tensor, weights: Tensor, bias: Tensor | None
) -> Tensor:
    quantization = operands.weights.quantization
    if quantization is not None and quantization.block_shape:
        product = blockwise_product(rows, weights, quantization)
    else:
        quantized = dynamic_range.quantize(rows, asymmetric=node.options.asymmetric_quantize_inputs)
        product = dynamic_range.hybrid_product(target, quantized, weights, operands.scales())
    return _hybrid_activation(node, add_bias(product, bias))


def _hybrid_activation(node: Node, total: Tensor) -> Tensor:
    match node.options.fused_activation_function:  # the float and integer kernels reject these two
        case "TANH":
            return emit.op("Tanh", total)
        case "SIGN_BIT":
            raise UnsupportedError("fused_activation_function SIGN_BIT")
    return fused_activation(node, total)


def _shuffled(
    target: Target, node: Node, operands: Operands, rows: Tensor, weights: Tensor, bias: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The weights are int8 bytes in tiles of 4 by 16. The second output is the kernel's workspace."""
    layout = node.options.weights_format
    if layout != "SHUFFLED4x16INT8" or (rows.dtype, node.output.dtype) != (DType.UINT8, DType.INT16):
        raise no_exact_lowering(f"weights_format {layout} from {rows.dtype} to {node.output.dtype}")
    if (centered_factor(rows, operands.x).zero_point, codes.zero_point(node.output)) != (128, 0):
        raise no_exact_lowering(f"weights_format {layout} with zero points other than 128 and 0")
    shape = weights.shape
    if not dims.is_static(shape) or shape[0] % 4 or shape[1] % 16:
        raise ShapeError(f"shuffled weights of {dims.format_shape(shape)} are not whole tiles of 4 by 16")
    tiles = emit.reshape(weights, [shape[0] // 4, shape[1] // 16, 4, 16])
    matrix = dynamic_range.signed(emit.reshape(emit.transpose(tiles, (0, 2, 1, 3)), shape))
    total = with_bias(matrix_sums(target, Factor(rows, 128), Factor(matrix)), bias, DType.INT32)
    strips = emit.transpose(emit.reshape(rows, [-1, shape[1] // 16, 16]), (1, 0, 2))
    workspace = emit.op("BitwiseXor", emit.reshape(strips, [-1, shape[1]]), 0x80)
    return round_twice(node, total, operands.factor()), workspace
