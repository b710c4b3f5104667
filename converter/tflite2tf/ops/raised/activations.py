"""The activations that TFLite spells with several operators."""

import math
from typing import Any, NamedTuple

from tflite2tf.ops.registry import define_raised
from tflite2tf.ops.rules import like, same_shape
from tflite2tf.ops.traits import Axes, NonFinite, computing

SELU_ALPHA = 1.6732632423543772
SELU_SCALE = 1.0507009873554805


class ClipOptions(NamedTuple):
    low: float = -math.inf
    high: float = math.inf


def _define(names: str, options: type | None = None, **traits: Any) -> None:
    elementwise = computing(Axes.ELEMENTWISE, **traits)
    define_raised(names, "input", options=options, dtype=like(0), shape=same_shape, traits=elementwise)


_define("Clip", ClipOptions)
_define("HardSigmoid", bounds=(0, 1), non_finite=NonFinite.CLAMPED)
_define("Softplus", bounds=(0, math.inf), approximates=True)
_define("Mish Selu Silu", approximates=True)
