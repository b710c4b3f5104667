"""Activations and normalizations, in the forms that Grappler and TFLiteConverter recognize."""

import math

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.registry import FLOATS, lowers
from tflite2tf.ops import traits_of
from tflite2tf.ops.activation import fused_bounds

_MOST_SOFTMAX_AXES = 5  # in oneDNN


def clamp(x: Tensor, low: float, high: float) -> Tensor:
    if low == -1 and x.dtype.is_integer and x.dtype.limits[0] == 0:
        raise UnsupportedError(f"a lower bound of -1 on {x.dtype}, which LiteRT wraps around")
    if low == 0 and high in (6, math.inf):
        return emit.widened("Relu6" if high == 6 else "Relu", x)
    x = x if low == -math.inf else emit.widened("Maximum", x, low)
    return x if high == math.inf else emit.widened("Minimum", x, high)


def fused_activation(node: Node, x: Tensor) -> Tensor:
    return clamp(x, *fused_bounds(node))


def require_no_activation(node: Node) -> None:
    activation = node.options.fused_activation_function
    if activation != "NONE":
        raise UnsupportedError(f"fused_activation_function {activation}, which LiteRT rejects on this operator")


CLAMPS = "RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1"
_DIRECT = {"LOGISTIC": "Sigmoid", "TANH": "Tanh", "ELU": "Elu"}


@lowers(CLAMPS, FLOATS)
def _relu(node: Node, x: Tensor) -> Tensor:
    return clamp(x, *traits_of(node).bounds)


def _at_least_float32(x: Tensor) -> Tensor:
    """LiteRT rounds to a 16-bit float once, where TensorFlow would after each step."""
    return emit.cast(x, DType.FLOAT32) if x.dtype.bits < 32 else x


@lowers(" ".join(_DIRECT), FLOATS)
def _direct(node: Node, x: Tensor) -> Tensor:
    return emit.cast(emit.op(_DIRECT[node.op], _at_least_float32(x)), x.dtype)


@lowers("HARD_SWISH", FLOATS)
def _hard_swish(node: Node, x: Tensor) -> Tensor:
    return x * emit.op("Relu6", x + 3) * (1 / 6)


@lowers("LEAKY_RELU", FLOATS)
def _leaky_relu(node: Node, x: Tensor) -> Tensor:
    return emit.op("LeakyRelu", x, alpha=node.options.alpha)


@lowers("PRELU", FLOATS)
def _prelu(node: Node, x: Tensor, alpha: Tensor) -> Tensor:
    return emit.op("Relu", x) + -alpha * emit.op("Relu", -x)


@lowers("GELU", FLOATS)
def _gelu(node: Node, x: Tensor) -> Tensor:
    if node.options.approximate:
        inner = math.sqrt(2 / math.pi) * (x + 0.044715 * emit.op("Pow", x, 3))
        return 0.5 * x * (1 + emit.op("Tanh", inner))
    return 0.5 * x * emit.op("Erfc", -x * math.sqrt(0.5))


def _along_last_axis(name: str, x: Tensor) -> Tensor:
    if x.shape is None or x.rank <= _MOST_SOFTMAX_AXES:
        return emit.op(name, x)
    *leading, last = emit.sizes(x)
    return emit.reshape(emit.op(name, emit.reshape(x, [emit.product(leading), last])), [*leading, last])


def _below_peak(x: Tensor) -> Tensor:
    return x - emit.op("StopGradient", emit.reduction("Max", x, [-1], keep_dims=True))


@lowers("SOFTMAX", FLOATS)
def _softmax(node: Node, x: Tensor) -> Tensor:
    beta = node.options.beta
    if x.dtype is DType.FLOAT16:  # LiteRT sums in float32, but stores each power as float16 before it divides
        powers = emit.op("Exp", _below_peak(_at_least_float32(x)) * beta)
        stored = _at_least_float32(emit.cast(powers, x.dtype))
        return emit.cast(stored / emit.reduction("Sum", powers, [-1], keep_dims=True), x.dtype)
    if abs(beta) > 1:  # scaling first would overflow a mask of -FLT_MAX
        x = _below_peak(x)
    return _along_last_axis("Softmax", x if beta == 1 else x * beta)


@lowers("LOG_SOFTMAX", FLOATS)
def _log_softmax(node: Node, x: Tensor) -> Tensor:
    return _along_last_axis("LogSoftmax", x)


@lowers("L2_NORMALIZATION", FLOATS)
def _l2_normalization(node: Node, x: Tensor) -> Tensor:
    require_no_activation(node)
    squares = emit.reduction("Sum", emit.op("Square", x), [-1], keep_dims=True)
    return x * emit.op("Rsqrt", emit.maximum(squares, 1e-12))  # LiteRT floors the norm at 1e-6


@lowers("LOCAL_RESPONSE_NORMALIZATION", FLOATS)
def _local_response_normalization(node: Node, x: Tensor) -> Tensor:
    radius, bias, alpha, beta = node.options
    if radius < 0:
        raise UnsupportedError(f"radius {radius}")
    # As LiteRT's optimized kernel does. Its reference kernel leaves the last channel out of each window.
    return emit.op("LRN", x, depth_radius=radius, bias=bias, alpha=alpha, beta=beta)
