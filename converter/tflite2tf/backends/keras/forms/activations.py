"""Activations: as layers, and as the argument of the layer before them."""

import math
from typing import Any

from tflite2tf.analyses.tensor_names import torch_scopes
from tflite2tf.backends.keras.builder import ModelBuilder
from tflite2tf.backends.keras.forms.registry import form_of
from tflite2tf.backends.keras.vocabulary import ops
from tflite2tf.backends.source.parameters import Weight
from tflite2tf.codegen.expressions import Code, LateText, call, unless_default
from tflite2tf.ir import Node, dims
from tflite2tf.lowering.plain.arithmetic import MOST_BROADCAST_RUNS
from tflite2tf.lowering.plain.fake_quantization import real_bounds
from tflite2tf.ops import traits_of
from tflite2tf.ops.activation import fused_bounds

_NAMES = {
    "ELU": "elu", "GELU": "gelu", "HARD_SWISH": "hard_swish", "HardSigmoid": "hard_sigmoid", "LOGISTIC": "sigmoid",
    "LOG_SOFTMAX": "log_softmax", "Mish": "mish", "RELU": "relu", "RELU6": "relu6", "SOFTMAX": "softmax",
    "Selu": "selu", "Silu": "silu", "Softplus": "softplus", "TANH": "tanh",
}  # fmt: skip
_NAMES_OF_BOUNDS: dict[tuple[float, float], str] = {(0, math.inf): "relu", (0, 6): "relu6", (-1, 1): "hard_tanh"}
_MOST_SOFTMAX_AXES = 5  # on TensorFlow


def _activation_name(node: Node) -> str | None:
    """Returns the operator's name in `keras.activations`, if it is there with these options."""
    is_plain = not getattr(node.options, "approximate", False) and getattr(node.options, "beta", 1) == 1
    return _NAMES.get(node.op) if is_plain else None


def activation_argument(builder: ModelBuilder, node: Node, may_take_next: bool = True) -> dict[str, Any]:
    """Returns a layer's `activation`: the fused one, or else the next operator, unless that was a layer of its own."""
    if fused := _NAMES_OF_BOUNDS.get(fused_bounds(node)):
        return {"activation": fused}
    after = builder.only_reader(node.output)
    if not may_take_next or after is None or builder.parameters.is_shared(node):
        return {}
    name = _activation_name(after)
    is_module = bool(torch_scopes(after)) and not builder.is_flat  # as every activation is in PyTorch
    if name is None or (builder.names.scopes.was_own_layer(after, node) and not is_module):
        return {}
    builder.fused_activations.add(after)
    return {"activation": name}


def clamped(builder: ModelBuilder, node: Node, x: Code, bounds: tuple[float, float] | None = None) -> Code:
    """Returns `x` within the bounds, which by default are those of the operator's fused activation."""
    low, high = map(float, bounds or fused_bounds(node))
    if low == 0:
        return builder.apply(builder.layer(node, "layers.ReLU", **unless_default(max_value=(high, math.inf))), x)
    if high == math.inf:
        return x if low == -math.inf else ops("maximum", x, low)
    return ops("minimum", x, high) if low == -math.inf else ops("clip", x, low, high)


@form_of("RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 Clip")
def _clamp(builder: ModelBuilder, node: Node) -> Code:
    if node.marks_range and not builder.is_flat:
        return limited(builder, builder.read(node.input(0)), *node.options)
    bounds = node.options if node.op == "Clip" else traits_of(node).bounds
    return clamped(builder, node, builder.read(node.input(0)), bounds)


@form_of("FakeQuantize")
def _rounding(builder: ModelBuilder, node: Node) -> Code | None:
    quantization, narrow_range = node.options
    is_read = builder.allows_classes and not builder.is_flat  # no one reads the source of a `.keras` file
    if not is_read or not quantization.is_per_tensor or not builder.is_computed(node.input(0)):
        return None
    settings = unless_default(num_bits=(quantization.dtype.bits, 8), narrow_range=(bool(narrow_range), False))
    x = builder.read(node.input(0))
    return call("rounded", x, _stored_range(builder, x, *real_bounds(node).ravel()), **settings)


def limited(builder: ModelBuilder, x: Code, low: float, high: float) -> Code:
    """Returns `x` within a calibrated range, which is stored with the weights."""
    return call("limit", x, builder.ranges, _stored_range(builder, x, low, high))


def _stored_range(builder: ModelBuilder, x: Code, low: float, high: float) -> LateText:
    """Stores the range of a tensor and returns its name, which is that of its layer if it has one."""
    name = builder.made_by.get(x)
    name = name and builder.inner_names.get(name, name)
    if name is None or not builder.arrays.has_no_range(name):
        name = builder.names.of(None, "Bounds")
    builder.arrays.add_range(name, low, high)
    return name


@form_of(" ".join(_NAMES.keys() - {"RELU", "RELU6"}))
def _activation(builder: ModelBuilder, node: Node) -> Code | None:
    if node.op == "GELU" and node.options.approximate:
        return ops("gelu", builder.read(node.input(0)), approximate=True)
    name = _activation_name(node)
    if name is None or (name in ("softmax", "log_softmax") and (node.output.rank or 0) > _MOST_SOFTMAX_AXES):
        return None
    if name == "softmax":
        layer = builder.layer(node, "layers.Softmax")
    else:
        layer = builder.layer(node, "layers.Activation", name, role=name)
    return builder.apply(layer, builder.read(node.input(0)))


@form_of("LEAKY_RELU")
def _leaky_relu(builder: ModelBuilder, node: Node) -> Code | None:
    if node.options.alpha < 0:
        return None
    layer = builder.layer(node, "layers.LeakyReLU", float(node.options.alpha))
    return builder.apply(layer, builder.read(node.input(0)))


@form_of("PRELU")
def _prelu(builder: ModelBuilder, node: Node) -> Code | None:
    x, alpha = node.operands
    if not builder.parameters.can_own(node, alpha) or not dims.is_static(alpha.shape):
        return None
    if not x.shape or x.shape != node.output.shape or len(x.shape) > MOST_BROADCAST_RUNS:
        return None
    rows, *shape = (1,) * (len(x.shape) - len(alpha.shape)) + alpha.shape
    if rows != 1 or not shape:
        return None
    shared_axes = [axis for axis, size in enumerate(shape, 1) if size == 1]
    weights = {"alpha": Weight(alpha, lambda array: array.reshape(shape))}
    layer = builder.layer(node, "layers.PReLU", weights=weights, **unless_default(shared_axes=(shared_axes, [])))
    return builder.apply(layer, builder.read(x))
