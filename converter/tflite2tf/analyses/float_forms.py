"""Whether a quantized operator means something that floats can say."""

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.quant_spec import quant_spec_of
from tflite2tf.ops.traits import Codes, Product

_8X8_8_INTERMEDIATES = 12
# The operand that may have a `block_shape`. Other kernels do not see its scales.
_READS_ND_BLOCKS = {"DEQUANTIZE": 0, "FULLY_CONNECTED": 1, "BATCH_MATMUL": 1, "EMBEDDING_LOOKUP": 1}


def why_no_float_form(node: Node) -> str | None:
    quantized = [value.quantization for value in (*node.operands, *node.outputs) if value.is_quantized]
    if not quantized:
        return None
    if unreadable := next((q.unreadable for q in quantized if q and q.unreadable), None):
        return f"{unreadable} is not supported"
    if _ignores_nd_blocks(node):
        return "its kernel does not read the scales of a tensor with a block_shape"
    try:
        spec = quant_spec_of(node)
    except UnsupportedError as error:
        return str(error)
    traits = traits_of(node)
    has_offset = any(quantization is not None and quantization.zero_point.any() for quantization in quantized)
    if traits.codes is Codes.UNKNOWN:
        return "what it does with quantized tensors is not known, so it has no float form"
    if traits.codes is Codes.AS_INTEGERS or (traits.codes is Codes.AS_SYMMETRIC and has_offset):
        return "it works on the codes themselves, and has no float form"
    dequantizes_rows = (
        node.op == "EMBEDDING_LOOKUP" and not node.output.is_quantized and not node.input(1).has_nd_blocks
    )
    if dequantizes_rows and (has_offset or node.input(1).dtype is DType.UINT8):
        return "its kernel takes the table for symmetric int8, which it is not"
    if traits.reads_uint8_as_int8 and node.input(0).dtype is DType.FLOAT32 and any(map(_is_plain_uint8, node.operands)):
        return "its kernel takes uint8 weights for int8, and they are fed, or read as uint8 elsewhere"
    if getattr(node.options, "weights_format", "DEFAULT") != "DEFAULT":
        return f"weights_format {node.options.weights_format} has no float form"
    if len(node.intermediates) == _8X8_8_INTERMEDIATES:
        return "the 8x8_8 kernel drops terms that a float LSTM has"
    if traits.product and not spec and _ignores_zero_point(node, traits.product):
        return "its weights have a zero point, which its kernel ignores"
    return None


def _is_plain_uint8(value: Value) -> bool:
    return value.is_quantized and value.dtype is DType.UINT8 and not value.has_nd_blocks


def _ignores_nd_blocks(node: Node) -> bool:
    if node.op == "Const" or node.graphs:
        return False
    others = [value for index, value in enumerate(node.inputs) if value and index != _READS_ND_BLOCKS.get(node.op)]
    return any(value.has_nd_blocks for value in (*others, *node.outputs))


def _ignores_zero_point(node: Node, product: Product) -> bool:
    weights = node.input(product.weights)
    quantization = weights.quantization
    if quantization is None or not weights.is_quantized or weights.has_nd_blocks or not quantization.zero_point.any():
        return False
    is_read = weights.dtype is DType.UINT8 or (product.reads_zero_point and quantization.is_per_tensor)
    return not (is_read and node.output.is_quantized)
