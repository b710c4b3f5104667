"""The activations of recurrent layers, which, unlike other fused ones, include TANH and SIGN_BIT."""

from tflite2tf.ir import Node, Value
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.activation import fused_activation
from tflite2tf.quantization.ranges import real_range


def activated(node: Node, x: Tensor) -> Tensor:
    activation = node.options.fused_activation_function
    if activation == "TANH":
        return emit.op("Tanh", x)
    return emit.cast(x < 0, x.dtype) if activation == "SIGN_BIT" else fused_activation(node, x)


def clipped(x: Tensor, limit: float) -> Tensor:
    """A limit of 0 is none."""
    return emit.clip(x, -limit, limit) if limit else x


def within_former_range(x: Tensor, value: Value) -> Tensor:
    """Keeps the saturation of a state that was quantized. A pass cannot, because it happens inside the loop."""
    low, high, step = real_range(value)
    return emit.clip(x, low, high) if step else x
