"""QuantizeLinear and DequantizeLinear."""

import numpy as np

from tflite2tf.backends.onnx.graph.build import onnx
from tflite2tf.backends.onnx.native.registry import FormFunction
from tflite2tf.ir import DType, Graph, Node, Value
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.passes.qdq import is_plain_activation


def qdq_forms(graph: Graph) -> dict[Node, FormFunction]:
    """The conversions that are written as ONNX's own.

    Not those of weights beside float data: ONNX Runtime would run these on every call, while it computes the Cast and
    the Mul of their lowering once, when it loads the model.
    """
    forms: dict[Node, FormFunction] = {}
    readers = graph.consumers()
    rounded = {node.input(0) for node in graph.nodes if node.op == "QUANTIZE"}
    for node in graph.nodes:
        source = node.input(0) if node.op in ("QUANTIZE", "DEQUANTIZE") else None
        if source is None:
            continue
        if node.op == "QUANTIZE":
            if is_plain_activation(node.output) and (source.dtype is DType.FLOAT32 or is_plain_activation(source)):
                forms[node] = _quantize
        elif source.constant is None:
            if is_plain_activation(source):
                forms[node] = _dequantize
        elif _has_linear_form(source) and any(_is_paired(r, forms, rounded) for r in readers.get(node.output, ())):
            forms[node] = _dequantize
    return forms


def _is_paired(reader: Node, forms: dict[Node, FormFunction], rounded: set[Value]) -> bool:
    has_codes = any(
        x.producer and x.producer.op == "DEQUANTIZE" and not x.producer.input(0).constant for x in reader.operands
    )
    return has_codes and reader.output in rounded


def _has_linear_form(weights: Value) -> bool:
    quantization, dtype = weights.quantization, weights.dtype
    if (
        quantization is None
        or dtype is None
        or not dtype.is_integer
        or quantization.block_shape
        or quantization.unreadable
    ):
        return False
    zero_points, (low, high) = quantization.zero_point, dtype.limits
    if dtype.bits > 16:
        return dtype is DType.INT32 and not zero_points.any()
    return bool(((zero_points >= low) & (zero_points <= high) & (zero_points % 1 == 0)).all())


def _parameters(value: Value, dtype: DType) -> list[Tensor]:
    quantization = value.quantization
    assert quantization is not None
    shape = () if quantization.scale.size == 1 else (quantization.scale.size,)
    zero_points = np.broadcast_to(quantization.zero_point.ravel(), quantization.scale.size)
    scale = emit.constant(quantization.scale.reshape(shape), DType.FLOAT32)
    return [scale] if dtype is DType.INT32 else [scale, emit.constant(zero_points.reshape(shape), dtype)]


def _dequantize(node: Node, x: Tensor) -> Tensor:
    quantization = node.input(0).quantization
    assert quantization is not None
    attrs = {} if quantization.scale.size == 1 else {"axis": quantization.axis}
    return onnx("DequantizeLinear", x, *_parameters(node.input(0), x.dtype), **attrs)


def _quantize(node: Node, x: Tensor) -> Tensor:
    assert node.output.dtype is not None
    real = x if x.dtype is DType.FLOAT32 else _dequantize(node, x)
    return onnx("QuantizeLinear", real, *_parameters(node.output, node.output.dtype))
