"""The activations that TFLite spells with several operators, in primitives that the builtins use too."""

from tflite2tf.ir import Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.activation import clamp
from tflite2tf.lowering.registry import FLOAT32, lowers
from tflite2tf.ops.raised.activations import SELU_ALPHA, SELU_SCALE


@lowers("Clip", FLOAT32)
def _clip(node: Node, x: Tensor) -> Tensor:
    return clamp(x, node.options.low, node.options.high)


@lowers("HardSigmoid", FLOAT32)
def _hard_sigmoid(node: Node, x: Tensor) -> Tensor:
    return emit.op("Relu6", x + 3) * (1 / 6)


@lowers("Silu", FLOAT32)
def _silu(node: Node, x: Tensor) -> Tensor:
    return x * emit.op("Sigmoid", x)


@lowers("Softplus", FLOAT32)
def _softplus(node: Node, x: Tensor) -> Tensor:
    peak = emit.op("Relu", x)  # taken out of both powers, so that neither overflows
    return peak + emit.op("Log", emit.op("Exp", -peak) + emit.op("Exp", x - peak))


@lowers("Mish", FLOAT32)
def _mish(node: Node, x: Tensor) -> Tensor:
    return x * emit.op("Tanh", _softplus(node, x))


@lowers("Selu", FLOAT32)
def _selu(node: Node, x: Tensor) -> Tensor:
    return SELU_SCALE * (emit.op("Relu", x) + SELU_ALPHA * emit.op("Elu", emit.minimum(x, 0)))
