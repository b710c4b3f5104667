"""QuantizeLinear and DequantizeLinear."""

import numpy as np

from tflite2tf.backends.onnx.graph.build import clamp_before, clip, lone_number, onnx
from tflite2tf.backends.onnx.native.dynamic_range import dequantize_weights, stays_quantized
from tflite2tf.backends.onnx.native.registry import FormFunction
from tflite2tf.backends.onnx.translation import before_transpose
from tflite2tf.ir import DType, Graph, Node, Value
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.ops import traits_of
from tflite2tf.ops.rules import same_quantization
from tflite2tf.ops.traits import Codes, Product, Values
from tflite2tf.passes.qdq import is_plain_activation, rescaling_may_overflow
from tflite2tf.passes.unsigned_codes import paired_operators
from tflite2tf.quantization.codes import nearest_codes
from tflite2tf.quantization.ranges import real_range

_FUSED = ("Add", "Conv", "Gemm", "MatMul", "Mul")
# ONNX Runtime may move a DequantizeLinear past these, or remove them.
_SEE_THROUGH = frozenset(
    "Cast Clip Expand Flatten Gather Identity MaxPool Relu Reshape Resize Slice Squeeze Transpose Unsqueeze".split()
)
_NEUTRAL_NUMBERS = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}


def qdq_forms(graph: Graph, as_in_format_2: bool) -> dict[Node, FormFunction]:
    """The conversions that are written as ONNX's own.

    Of weights beside float data, only those that ONNX Runtime has a kernel for. It would dequantize the others on every
    call, while it computes the Cast and the Mul of their lowering once, when it loads the model.
    """
    forms: dict[Node, FormFunction] = {}
    layers = {node for node in paired_operators(graph) if not _would_be_narrowed(node)}
    spelled_out = _before_float_layers(graph, layers)
    layers = {node for node in layers if spelled_out.isdisjoint(node.operands)}
    for node in graph.nodes:
        source = node.input(0) if node.op in ("QUANTIZE", "DEQUANTIZE") else None
        if source is None:
            continue
        if node.op == "QUANTIZE":
            is_plain = source.dtype is DType.FLOAT32 or is_plain_activation(source)
            if is_plain and is_plain_activation(node.output) and not rescaling_may_overflow(node):
                forms[node] = _quantize
        elif source.constant is None:
            if is_plain_activation(source) and node.output not in spelled_out:
                forms[node] = _dequantize
        elif _has_linear_form(source) and layers.intersection(node.output.readers):
            forms[node] = _dequantize
        elif stays_quantized(node.output) and not as_in_format_2:
            forms[node] = dequantize_weights
    return forms


def _before_float_layers(graph: Graph, layers: set[Node]) -> set[Value]:
    """The values that layers with float weights read, directly or rearranged.

    After a DequantizeLinear, ONNX Runtime would round such a layer's weights to 8 bits, and its bias to 32.
    """
    found: set[Value] = set()
    for node in reversed(graph.nodes):
        traits = traits_of(node)
        if traits.product and not (node in layers and _has_integer_parameters(node, traits.product)):
            found.add(node.input(traits.product.input))
        elif (node.op == "CUSTOM" and traits.codes is Codes.UNKNOWN) or (
            node.op != "DEQUANTIZE" and _may_pass_codes(node) and not found.isdisjoint(node.outputs)
        ):  # a Flex op or a plugin's may be such a layer
            found.update(node.operands)
    return found


def _may_pass_codes(node: Node) -> bool:
    """Whether a runtime may move a DequantizeLinear past it, or remove it."""
    return traits_of(node).values is Values.COPIED or node.op in ("MAX_POOL_2D", "CAST")


def _has_integer_parameters(layer: Node, product: Product) -> bool:
    weights = _codes_of(layer.input(product.weights))
    if weights is None or not (_has_linear_form(weights) if weights.constant else is_plain_activation(weights)):
        return False
    bias = None if product.bias is None else layer.optional_input(product.bias)
    if bias is None:
        return True
    codes = _codes_of(bias)
    if codes is None or codes.constant is None or not codes.is_quantized:
        return False
    return bool(np.abs(codes.constant.numpy().astype(np.float64)).max(initial=0) < 2**31)


def _codes_of(value: Value) -> Value | None:
    return value.producer.input(0) if value.producer and value.producer.op == "DEQUANTIZE" else None


def _would_be_narrowed(layer: Node) -> bool:
    """For a MatMul with a dequantized matrix, ONNX Runtime rounds the other operand to 8 bits."""
    codes = _codes_of(layer.input(0))
    is_wide = codes is not None and codes.dtype in (DType.INT16, DType.UINT16)
    return layer.op == "BATCH_MATMUL" and is_wide and layer.input(1).rank == 2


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


def _changes_codes(real: Tensor, result: Value) -> bool:
    """Tells whether the numbers have just been dequantized, from another scale or range than the result's."""
    while source := _seen_through(real):
        real = source
    if real.node.op != "DequantizeLinear":
        return False
    codes, *parameters = real.node.inputs
    numbers = [lone_number(parameter) for parameter in parameters]
    if len(numbers) != 2 or numbers[0] is None or numbers[1] is None:
        return False  # runtimes merge only pairs with one scale and a zero point
    assert result.quantization is not None and result.dtype is not None
    # An int8 code and the uint8 one that is 128 higher stand for the same number.
    before = numbers[0], numbers[1] - codes.dtype.limits[0]
    after = float(result.quantization.scale.flat[0]), result.quantization.zero_point.flat[0] - result.dtype.limits[0]
    return bool(before != after)


def _seen_through(x: Tensor) -> Tensor | None:
    """Returns the operand of an operator that does not keep a runtime from joining what is on its two sides."""
    node = x.node
    if node.op in _SEE_THROUGH:
        return node.inputs[0]
    if node.op in _NEUTRAL_NUMBERS:
        for operand, other in (node.inputs, node.inputs[::-1]):
            data = other.known()
            if data is not None and (data == _NEUTRAL_NUMBERS[node.op]).all():
                return operand
    return None


def _quantize(node: Node, x: Tensor) -> Tensor:
    assert node.output.dtype is not None
    if x.dtype is node.output.dtype and same_quantization(node.input(0), node.output):
        return x
    real = x if x.dtype is DType.FLOAT32 else _dequantize(node, x)
    parameters, clamped = _parameters(node.output, node.output.dtype), clamp_before(real)
    if _changes_codes(real, node.output):
        # ONNX Runtime merges two QuantizeLinear and DequantizeLinear pairs in a row into one, with a scale of its own.
        # A Min between them prevents that. It changes nothing, because the codes end there anyway.
        ceiling = emit.constant(real_range(node.output)[1], DType.FLOAT32)
        return onnx("QuantizeLinear", onnx("Min", real, ceiling), *parameters)
    if clamped is None or before_transpose(clamped[0]).node.op not in _FUSED or node.output.dtype.bits > 8:
        return onnx("QuantizeLinear", real, *parameters)
    # A clamp between the layer and its QuantizeLinear would keep it in floats. That of the codes gives the same.
    assert node.output.quantization is not None
    scale, zero_point = node.output.quantization.scale.flat[0], node.output.quantization.zero_point.flat[0]
    # QuantizeLinear rounds before it adds the zero point.
    steps = nearest_codes(np.array(clamped[1:], np.float32), scale)
    low, high = np.clip(steps + zero_point, *node.output.dtype.limits)
    return clip(onnx("QuantizeLinear", clamped[0], *parameters), int(low), int(high))
