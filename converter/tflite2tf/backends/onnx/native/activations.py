"""The activations that ONNX has as one operator."""

import numpy as np

from tflite2tf.backends.onnx.graph.build import onnx
from tflite2tf.backends.onnx.graph.rearranging import pending_order
from tflite2tf.backends.onnx.native.registry import writes
from tflite2tf.ir import Node
from tflite2tf.ir.axis_orders import channels_last_order
from tflite2tf.lowering.builder import emit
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


def _slopes_fit_the_input(node: Node) -> bool:
    x, slopes = node.operands
    return x.shape == node.output.shape and x.dtype is slopes.dtype


@writes("PRELU", _slopes_fit_the_input)
def _prelu(node: Node, x: Tensor, slope: Tensor) -> Tensor:
    """Between float convolutions it is spelled out: PRelu would take ONNX Runtime out of its blocked layout."""
    channels, is_image = x.dims[-1:], x.node.op == "Transpose" and pending_order(x) == channels_last_order(4)
    if not is_image or slope.constant is None or (slope.constant.size,) != channels or slope.dims[-1:] != channels:
        return onnx("PRelu", x, slope)
    slopes = slope.constant.numpy().ravel()
    below = onnx("Relu", x * emit.constant(np.full_like(slopes, -1)))  # Neg would leave that layout too
    return onnx("Relu", x) + below * emit.constant(-slopes)
