"""Activations and normalizations: one tensor in, one of its shape out."""

import math
from typing import NamedTuple

from tflite2tf.errors import ShapeError, UnsupportedError
from tflite2tf.ir import Node, Shape, Value
from tflite2tf.ops.registry import define, define_integer_kernel
from tflite2tf.ops.rules import broadcast_shape, like, ranked, requantized, same_shape
from tflite2tf.ops.traits import (
    Axes,
    NonFinite,
    Parameters,
    Scaling,
    Traits,
    computing,
)

_FUSED_BOUNDS = {"RELU": (0, math.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}


def fused_bounds(node: Node) -> tuple[float, float]:
    """The clamp that a fused activation stands for. Kernels that fuse by clamping ignore TANH and SIGN_BIT."""
    activation = getattr(node.options, "fused_activation_function", "NONE")
    if activation in ("NONE", "TANH", "SIGN_BIT"):
        return -math.inf, math.inf
    if activation not in _FUSED_BOUNDS:
        raise UnsupportedError(f"fused_activation_function {activation} is not in the schema")
    return _FUSED_BOUNDS[activation]


class LeakyReluOptions(NamedTuple):
    alpha: float = 0.0


class GeluOptions(NamedTuple):
    approximate: bool = False


class SoftmaxOptions(NamedTuple):
    beta: float = 0.0


class L2NormOptions(NamedTuple):
    fused_activation_function: str = "NONE"


class LocalResponseNormalizationOptions(NamedTuple):
    radius: int = 0
    bias: float = 0.0
    alpha: float = 0.0
    beta: float = 0.0


def _normalized_shape(node: Node, x: Value) -> Shape:
    if x.shape == ():
        raise ShapeError("its input is a scalar, which has no axis to normalize")
    return x.shape


def _image_shape(node: Node, x: Value) -> Shape:
    return ranked(x, 4, "input")


def define_unary(names: str, traits: Traits) -> None:
    define(names, "input", dtype=like(0), shape=same_shape, traits=traits)


define_unary("RELU", computing(Axes.ELEMENTWISE, bounds=(0, math.inf)))
define_unary("RELU6", computing(Axes.ELEMENTWISE, bounds=(0, 6), non_finite=NonFinite.CLAMPED))
define_unary("RELU_N1_TO_1", computing(Axes.ELEMENTWISE, bounds=(-1, 1), non_finite=NonFinite.CLAMPED))
define_unary("RELU_0_TO_1", computing(Axes.ELEMENTWISE, bounds=(0, 1), non_finite=NonFinite.CLAMPED))
define_unary("LOGISTIC", computing(Axes.ELEMENTWISE, bounds=(0, 1), non_finite=NonFinite.CLAMPED, approximates=True))
define_unary("TANH", computing(Axes.ELEMENTWISE, bounds=(-1, 1), non_finite=NonFinite.CLAMPED, approximates=True))
define_unary("ELU HARD_SWISH", computing(Axes.ELEMENTWISE, approximates=True))
define(
    "LEAKY_RELU", "input", options=LeakyReluOptions, dtype=like(0), shape=same_shape, traits=computing(Axes.ELEMENTWISE)
)
define(
    "GELU",
    "input",
    options=GeluOptions,
    dtype=like(0),
    shape=same_shape,
    traits=computing(Axes.ELEMENTWISE, approximates=True),
)
define(
    "PRELU",
    "input alpha",
    dtype=like(0),
    shape=broadcast_shape,
    traits=computing(Axes.BROADCASTING, parameters=Parameters.WEIGHTS),
)
define(
    "SOFTMAX",
    "input",
    options=SoftmaxOptions,
    dtype=requantized,
    shape=_normalized_shape,
    traits=computing(
        Axes.LAST_AXIS, bounds=(0, 1), non_finite=NonFinite.CLAMPED, approximates=True, carries_layout=True
    ),
)
define(
    "LOG_SOFTMAX",
    "input",
    dtype=like(0),
    shape=_normalized_shape,
    traits=computing(Axes.LAST_AXIS, bounds=(-math.inf, 0), approximates=True),
)
define(
    "L2_NORMALIZATION",
    "input",
    options=L2NormOptions,
    dtype=like(0),
    shape=_normalized_shape,
    traits=computing(Axes.LAST_AXIS, bounds=(-1, 1), non_finite=NonFinite.CLAMPED, approximates=True),
)
define(
    "LOCAL_RESPONSE_NORMALIZATION",
    "input",
    options=LocalResponseNormalizationOptions,
    dtype=like(0),
    shape=_image_shape,
    traits=computing(Axes.IMAGE, images=(0,), has_faulty_reference=True),
)

define_integer_kernel("RELU RELU6", Scaling.OWN, saturates_at=(0, math.inf), passes_factors=True)
define_integer_kernel("RELU_N1_TO_1", Scaling.OWN, has_int16=False, saturates_at=(-1, 1))
define_integer_kernel("RELU_0_TO_1", Scaling.OWN, has_int16=False, saturates_at=(0, 1))
define_integer_kernel("LOGISTIC", Scaling.FIXED, fixed_int8=(1 / 256, -128), saturates_at=(-6.3, 6.3))
define_integer_kernel("TANH", Scaling.FIXED, fixed_int8=(1 / 128, 0), saturates_at=(-3.2, 3.2))
define_integer_kernel("HARD_SWISH", Scaling.OWN, has_int16=False, saturates_at=(-3, math.inf))
define_integer_kernel("GELU", Scaling.OWN, saturates_at=(-4, math.inf))
define_integer_kernel("LEAKY_RELU", Scaling.OWN, passes_factors=True)
define_integer_kernel("PRELU", Scaling.OWN, has_int16=False, most_axes=4, passes_factors=True)
define_integer_kernel("SOFTMAX", Scaling.FIXED, fixed_int8=(1 / 256, -128), takes_options=lambda each: each.beta > 0)
define_integer_kernel("LOG_SOFTMAX", Scaling.FIXED, has_int16=False, fixed_int8=(16 / 256, 127))
define_integer_kernel("L2_NORMALIZATION", Scaling.FIXED, has_int16=False, most_axes=4, fixed_int8=(1 / 128, 0))
