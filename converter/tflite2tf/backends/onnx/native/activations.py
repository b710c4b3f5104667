"""The activations that ONNX has as one operator."""

from tflite2tf.backends.onnx.graph.build import onnx
from tflite2tf.backends.onnx.native.registry import writes
from tflite2tf.ir import Node
from tflite2tf.lowering.builder.scope import Tensor

_DIRECT = {"HARD_SWISH": "HardSwish", "Mish": "Mish", "Selu": "Selu", "Softplus": "Softplus"}


@writes(" ".join(_DIRECT))
def _direct(node: Node, x: Tensor) -> Tensor:
    return onnx(_DIRECT[node.op], x)


@writes("HardSigmoid")
def _hard_sigmoid(node: Node, x: Tensor) -> Tensor:
    return onnx("HardSigmoid", x, alpha=1 / 6, beta=0.5)


@writes("GELU")
def _gelu(node: Node, x: Tensor) -> Tensor:
    return onnx("Gelu", x, approximate="tanh" if node.options.approximate else "none")


@writes("PRELU", lambda node: node.input(0).shape == node.output.shape)
def _prelu(node: Node, x: Tensor, slope: Tensor) -> Tensor:
    return onnx("PRelu", x, slope)
