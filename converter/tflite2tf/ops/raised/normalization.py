"""Normalization layers. No file holds these operators: raising makes them, and they mean what Keras's layers do."""

from typing import NamedTuple

from tflite2tf.ops.registry import define_raised
from tflite2tf.ops.rules import alike, same_shape
from tflite2tf.ops.traits import Axes, Parameters, computing

_NORMALIZING = computing(Axes.OWN_RULE, parameters=Parameters.WEIGHTS)


class AxesNormalizationOptions(NamedTuple):
    """The scale and the offset have the sizes of `axes`. Those of `RMSNormalization` are the last ones."""

    axes: tuple[int, ...]  # in order, and counted from the front
    epsilon: float


class InstanceNormalizationOptions(NamedTuple):
    """Each channel of each channels-last image by itself, as in Keras's `GroupNormalization(groups=-1)`."""

    epsilon: float


class GroupNormalizationOptions(NamedTuple):
    """The same for groups of neighboring channels. Each channel still has its own scale and offset."""

    groups: int
    epsilon: float


for _name, _operands, _options in (
    ("LayerNormalization", "input scale? offset?", AxesNormalizationOptions),
    ("RMSNormalization", "input scale?", AxesNormalizationOptions),
    ("InstanceNormalization", "input scale? offset?", InstanceNormalizationOptions),
    ("GroupNormalization", "input scale? offset?", GroupNormalizationOptions),
):
    define_raised(_name, _operands, options=_options, dtype=alike, shape=same_shape, traits=_NORMALIZING)


class ScaleAndOffsetOptions(NamedTuple):
    """Of `input * scale + offset`, with vectors along the last axis."""

    fused_activation_function: str = "NONE"


define_raised(
    "ScaleAndOffset",
    "input scale? offset?",
    options=ScaleAndOffsetOptions,
    dtype=alike,
    shape=same_shape,
    traits=computing(Axes.LAST_AXIS, parameters=Parameters.WEIGHTS, fuses_clamp=True),
)
