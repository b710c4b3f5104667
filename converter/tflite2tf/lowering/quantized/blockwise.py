"""Float rows times int4 weights that have a scale for each `block_size` of a row.

LiteRT's reference kernels refuse these, so this follows what it does by default: XNNPACK where that takes the
weights, and otherwise the optimized kernel.
"""

from tflite2tf.ir import DType, Quantization, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.quantized.dynamic_range import divide, quantize, value_range
from tflite2tf.lowering.registry import no_exact_lowering


def blockwise_product(rows: Tensor, weights: Tensor, quantization: Quantization) -> Tensor:
    shape, block = weights.shape, quantization.block_shape
    assert block is not None
    if quantization.dtype is not DType.INT4 or quantization.zero_point.any():
        raise no_exact_lowering("blockwise weights other than int4 without zero points")
    if not dims.is_static(shape) or block[0] != 1 or shape[1] % block[1]:
        raise no_exact_lowering(f"blocks of {list(block)} in weights of {dims.format_shape(shape)}")
    scales = emit.constant(quantization.scale[..., None])
    if scales.dtype is DType.FLOAT16 and block[1] % 32 == 0:
        scales = emit.cast(scales, DType.BFLOAT16)  # which is how XNNPACK keeps them
        centered, step = _quantize_as_xnnpack(rows)
    else:
        (centered, _, _), step = quantize(rows, asymmetric=True)
    blocks = emit.cast(emit.reshape(weights, [shape[0], shape[1] // block[1], block[1]]), DType.FLOAT32)
    dequantized = emit.reshape(blocks * emit.cast(scales, DType.FLOAT32), shape)
    return emit.matmul(centered, dequantized, transpose_b=True) * step


def _quantize_as_xnnpack(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The int8 codes less their zero point, and their scale. Unlike LiteRT's: all in float32, and ties to even."""
    low, high = value_range(rows, [-1])
    per_unit = divide(255, high - low)
    below, above = low * per_unit, high * per_unit
    zero_point = emit.op("Rint", emit.where(below + above > 1, -128 - below, 127 - above))
    return emit.clip(emit.op("Rint", rows * per_unit), -128 - zero_point, 127 - zero_point), divide(1, per_unit)
