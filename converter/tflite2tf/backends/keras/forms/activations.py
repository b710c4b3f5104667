"""Activations: as layers, and as the argument of the layer before them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from tflite2tf.backends.keras.code import Code, ops, unless_default
from tflite2tf.backends.keras.forms import form_of
from tflite2tf.backends.keras.parameters import Weight
from tflite2tf.ir import Node, dims
from tflite2tf.lowering.plain.arithmetic import MOST_BROADCAST_RUNS
from tflite2tf.ops import traits_of
from tflite2tf.ops.activation import fused_bounds

if TYPE_CHECKING:
    from tflite2tf.backends.keras.network import Network


_NAMES = {
    "ELU": "elu", "GELU": "gelu", "HARD_SWISH": "hard_swish", "HardSigmoid": "hard_sigmoid", "LOGISTIC": "sigmoid",
    "LOG_SOFTMAX": "log_softmax", "Mish": "mish", "RELU": "relu", "RELU6": "relu6", "SOFTMAX": "softmax",
    "Selu": "selu", "Silu": "silu", "Softplus": "softplus", "TANH": "tanh",
}  # fmt: skip
_MOST_SOFTMAX_AXES = 5  # on TensorFlow
_CLAMPS: dict[tuple[float, float], str] = {(0, math.inf): "relu", (0, 6): "relu6", (-1, 1): "hard_tanh"}


def _name(node: Node) -> str | None:
    """In `keras.activations`."""
    is_plain = not getattr(node.options, "approximate", False) and getattr(node.options, "beta", 1) == 1
    return _NAMES.get(node.op) if is_plain else None


def activation_argument(network: Network, node: Node, may_take_next: bool = True) -> dict[str, Any]:
    """The operator's fused activation; or else the operator after it, unless that was a layer of its own."""
    if fused := _CLAMPS.get(fused_bounds(node)):
        return {"activation": fused}
    after = network.sole_reader(node.output) if may_take_next and not network.parameters.is_shared(node) else None
    if after is None or (name := _name(after)) is None or network.names.has_own_scope(after, node):
        return {}
    network.fused_activations.add(after)
    return {"activation": name}


def clamped(network: Network, node: Node, x: Code, bounds: tuple[float, float] | None = None) -> Code:
    """By default, by the operator's fused activation."""
    low, high = map(float, bounds or fused_bounds(node))
    if low == 0:
        return network.apply(network.layer(node, "layers.ReLU", **unless_default(max_value=(high, math.inf))), x)
    if high == math.inf:
        return x if low == -math.inf else ops("maximum", x, low)
    return ops("minimum", x, high) if low == -math.inf else ops("clip", x, low, high)


@form_of("RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 Clip")
def _clamp(network: Network, node: Node) -> Code:
    return clamped(
        network, node, network.read(node.input(0)), node.options if node.op == "Clip" else traits_of(node).bounds
    )


@form_of(" ".join(name for name in _NAMES if not name.startswith("RELU")))
def _activation(network: Network, node: Node) -> Code | None:
    name = _name(node)
    if "SOFTMAX" in node.op and (node.output.rank or 0) > _MOST_SOFTMAX_AXES:
        return None
    if name is None:
        return ops("gelu", network.read(node.input(0)), approximate=True) if node.op == "GELU" else None
    layer = (
        network.layer(node, "layers.Softmax")
        if name == "softmax"
        else network.layer(node, "layers.Activation", name, role=name)
    )
    return network.apply(layer, network.read(node.input(0)))


@form_of("LEAKY_RELU")
def _leaky_relu(network: Network, node: Node) -> Code | None:
    if node.options.alpha < 0:
        return None
    return network.apply(
        network.layer(node, "layers.LeakyReLU", float(node.options.alpha)), network.read(node.input(0))
    )


@form_of("PRELU")
def _prelu(network: Network, node: Node) -> Code | None:
    x, alpha = node.operands
    if (
        not network.parameters.can_own(node, alpha)
        or not x.shape
        or x.shape != node.output.shape
        or not dims.is_static(alpha.shape)
    ):
        return None
    rows, *shape = (1,) * (len(x.shape) - len(alpha.shape)) + alpha.shape
    if rows != 1 or not shape or len(x.shape) > MOST_BROADCAST_RUNS:
        return None
    shared = [axis for axis, size in enumerate(shape, 1) if size == 1]
    weights = {"alpha": Weight(alpha, lambda array: array.reshape(shape))}
    layer = network.layer(node, "layers.PReLU", weights=weights, **unless_default(shared_axes=(shared, [])))
    return network.apply(layer, network.read(x))
