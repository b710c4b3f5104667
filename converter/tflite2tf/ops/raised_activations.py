"""The activations that TFLite spells with several operators."""

import math
from typing import NamedTuple

from tflite2tf.ops.activation import define_unary
from tflite2tf.ops.registry import define
from tflite2tf.ops.rules import like, same_shape
from tflite2tf.ops.traits import Axes, NonFinite, computing

SELU_ALPHA = 1.6732632423543772
SELU_SCALE = 1.0507009873554805


class ClipOptions(NamedTuple):
    low: float = -math.inf
    high: float = math.inf


define("Clip", "input", options=ClipOptions, dtype=like(0), shape=same_shape, traits=computing(Axes.ELEMENTWISE))
define_unary("HardSigmoid", computing(Axes.ELEMENTWISE, bounds=(0, 1), non_finite=NonFinite.CLAMPED))
define_unary("Softplus", computing(Axes.ELEMENTWISE, bounds=(0, math.inf), approximates=True))
define_unary("Mish Selu Silu", computing(Axes.ELEMENTWISE, approximates=True))
