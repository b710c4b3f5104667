"""Into codes, out of them, and from one scale to another."""

import numpy as np

from tflite2tf.ir import Array, DType, Node, Quantization, Value, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.quantized.block_parameters import dequantize_blocks
from tflite2tf.lowering.quantized.codes import mapped, offset_free, scale, storage, to_codes
from tflite2tf.lowering.quantized.fixed_point import Int64, Multiplier, rescale, wrap
from tflite2tf.lowering.registry import lowers_quantized, no_exact_lowering
from tflite2tf.text.quoting import quoted

_JUST_UNDER_HALF = np.nextafter(np.float32(0.5), np.float32(0))


def _parameters(value: Value, x: Tensor) -> tuple[Array, Array]:
    """The scales and zero points, shaped to broadcast against the tensor."""
    quantization = value.quantization
    if quantization is None:
        raise no_exact_lowering(f"{quoted(value.name)}, which has no scale")
    scales, zero_points = quantization.scale, quantization.zero_point
    if quantization.is_per_tensor:
        shape = []
    elif quantization.axis < x.rank and dims.compatible((x.dims[quantization.axis],), (scales.size,)):
        shape = [-1] + [1] * (x.rank - 1 - quantization.axis)
    else:
        raise no_exact_lowering(f"{quoted(value.name)}, whose {scales.size} scales do not fit its shape")
    return scales.reshape(shape), zero_points.reshape(shape)


def _is_in_blocks(quantization: Quantization | None) -> bool:
    return quantization is not None and bool(quantization.block_shape) and not quantization.is_per_tensor


def dequantize(x: Tensor, value: Value) -> Tensor:
    """The real numbers, as float32."""
    if value.quantization is not None and _is_in_blocks(value.quantization):
        return dequantize_blocks(x, value.quantization)
    scales, zero_points = _parameters(value, x)
    real = emit.cast(x, DType.FLOAT32)
    if zero_points.any():
        real = real - zero_points.astype(np.float32)
    return real * emit.cast(emit.constant(scales), DType.FLOAT32)


@lowers_quantized("DEQUANTIZE")
def _dequantize(node: Node, x: Tensor) -> Tensor:
    return dequantize(x, node.input(0))


def _from_float(x: Tensor, value: Value) -> Tensor:
    if x.dtype is not DType.FLOAT32 or storage(value).bits > 16 or _is_in_blocks(value.quantization):
        raise no_exact_lowering(f"quantizing {x.dtype} to {value.dtype} with {value.quantization}")
    scales, zero_points = _parameters(value, x)
    if not (np.isfinite(scales) & (scales > 0)).all():
        raise no_exact_lowering(f"{quoted(value.name)}, which has a scale that is not a positive number")
    # Grappler turns a division into a product with the reciprocal. In float64, that still rounds to the quotient.
    steps = emit.cast(emit.cast(x, DType.FLOAT64) * (1 / scales.astype(np.float64)), DType.FLOAT32)
    # On x86, NaN and whatever is beyond int32 become its least value, which a negative zero point wraps around.
    steps = emit.where(emit.op("Abs", steps) < 2.0**31, steps, -(2.0**31))
    rounded = emit.cast(steps + emit.op("Sign", steps) * _JUST_UNDER_HALF, DType.INT32)
    return emit.cast(emit.clip(rounded + zero_points.astype(np.int32), *storage(value).limits), storage(value))


@lowers_quantized("QUANTIZE")
def _quantize(node: Node, x: Tensor) -> Tensor:
    source = node.input(0)
    if not storage(node.output).is_integer or storage(node.output).bits > 32 or x.dtype.bits > 32:
        raise no_exact_lowering(f"quantizing {x.dtype} to {node.output.dtype}")
    if not x.dtype.is_integer:
        return _from_float(x, node.output)
    multiplier = Multiplier.wrapping(float(scale(source)) / float(scale(node.output)))

    def requantize(codes: Int64) -> Int64:
        steps = offset_free(codes, source)
        return to_codes(rescale(wrap(steps, DType.INT32) if x.dtype.bits == 32 else steps, multiplier), node)

    return mapped(x, requantize)
