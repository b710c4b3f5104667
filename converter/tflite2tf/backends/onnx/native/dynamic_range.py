"""The weights of dynamic-range layers, in the form that ONNX Runtime keeps as codes.

It makes one kernel of a DequantizeLinear and a MatMul. That rounds the other operand to 8 bits, as LiteRT's kernel
does, but with a scale for each block of a row. So the form is not for weights that the file itself dequantizes: LiteRT
multiplies those in floats.
"""

import numpy as np

from tflite2tf.backends.onnx.graph.build import cast, onnx
from tflite2tf.ir import DType, Node, Value
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.ops import traits_of
from tflite2tf.ops.conversion import HybridWeights

LEAST_WEIGHTS = 2**16  # fewer take little room as floats, and are multiplied faster so
_BLOCK_SIZES = (16, 32, 64, 128, 256)  # for any other, ONNX Runtime would dequantize on every call


def stays_quantized(weights: Value) -> bool:
    """Tells whether the value is a matrix of dequantized weights, of which ONNX Runtime can keep the codes."""
    node = weights.producer
    if node is None or not isinstance(node.options, HybridWeights):
        return False
    codes = node.input(0)
    if codes.constant is None or codes.rank != 2 or codes.constant.size < LEAST_WEIGHTS:
        return False
    return codes.dtype in (DType.INT8, DType.INT4, DType.INT2) and all(
        _has_kernel(reader, weights, codes) for reader in weights.readers
    )


def _has_kernel(layer: Node, weights: Value, codes: Value) -> bool:
    product, quantization = traits_of(layer).product, codes.quantization
    if product is None or layer.op not in ("FULLY_CONNECTED", "BATCH_MATMUL") or layer.input(0) is weights:
        return False
    if layer.op == "BATCH_MATMUL" and (layer.input(0).rank or 0) < 3:
        return False  # it could become a Gemm
    if quantization is None or quantization.unreadable or quantization.zero_point.any():
        return False
    if quantization.block_shape:
        height, length = quantization.block_shape
        return layer.op == "FULLY_CONNECTED" and height == 1 and length in _BLOCK_SIZES
    return quantization.scale.size == 1 or quantization.axis == product.channel_axis_of(layer) % 2


def dequantize_weights(node: Node, codes: Tensor) -> Tensor:
    stored = node.input(0)
    quantization = stored.quantization
    assert quantization is not None and stored.constant is not None
    if stored.constant.dtype.bits < 8:
        codes = onnx("Cast", codes, to=DType.INT4)  # primitives have a byte for each
    if quantization.block_shape:
        (units, depth), length = stored.constant.shape, quantization.block_shape[1]
        scales = emit.constant(np.broadcast_to(quantization.scale, (units, -(-depth // length))))
        return onnx("DequantizeLinear", codes, cast(scales, DType.FLOAT32), axis=1, block_size=length)
    if quantization.scale.size == 1:
        return onnx("DequantizeLinear", codes, emit.constant(quantization.scale.reshape(()), DType.FLOAT32))
    return onnx("DequantizeLinear", codes, emit.constant(quantization.scale, DType.FLOAT32), axis=quantization.axis)
