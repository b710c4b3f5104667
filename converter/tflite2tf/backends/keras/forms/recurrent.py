"""LSTM, GRU, SimpleRNN and Bidirectional."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tflite2tf.backends.keras.builder import Layer, ModelBuilder
from tflite2tf.backends.keras.forms.registry import form_of
from tflite2tf.backends.keras.forms.stepwise_lstm import step_by_step
from tflite2tf.backends.source.parameters import Weight
from tflite2tf.codegen.expressions import Code, LateText, call, unless_default
from tflite2tf.ir import Array, Node
from tflite2tf.lowering.recurrent.operands import fixed_size
from tflite2tf.ops.raised.recurrent_layers import (
    KERAS_2_HARD_SIGMOID,
    UNBOUNDED,
    Direction,
    RecurrentLayerOptions,
    directions,
)

_CLASSES = {"Lstm": "LSTM", "Gru": "GRU", "SimpleRnn": "SimpleRNN"}
_NAMES = {"Lstm": "lstm", "Gru": "gru", "SimpleRnn": "simple_rnn"}
# Keras 2's hard sigmoid is Keras 3's of 1.2 times the sum, so the weights of those gates grow by as much.
_KERAS_2_FACTORS = {"Lstm": (1.2, 1.2, 1, 1.2), "Gru": (1.2, 1.2, 1), "SimpleRnn": (1,)}


class _Configuration(NamedTuple):
    """The layer for one direction."""

    kind: str
    units: int
    settings: dict[str, Any]


def _clipping(options: RecurrentLayerOptions) -> dict[str, Any]:
    """Returns the settings that only a `ClippedLSTM` has."""
    return unless_default(
        cell_clip=(options.cell_clip, 0),
        input_clip=(float(options.input_clip), 0),
        output_range=(options.output_range, UNBOUNDED),
    )


def _weights(direction: Direction, scope: str = "") -> dict[str, Weight]:
    options = direction.options

    def arrange(array: Array) -> Array:
        if options.recurrent_activation != KERAS_2_HARD_SIGMOID:
            return array
        factors = np.array(_KERAS_2_FACTORS[options.cell], np.float32)
        return np.asarray(array * np.repeat(factors, array.shape[-1] // len(factors)))

    cell = f"{scope}{_NAMES[options.cell]}_cell"
    values = {"kernel": direction.kernel, "recurrent_kernel": direction.recurrent_kernel, "bias": direction.bias}
    return {f"{cell}/{name}": Weight(value, arrange) for name, value in values.items() if value}


def _configuration(direction: Direction, returns_state: bool) -> _Configuration:
    options = direction.options
    gates = options.recurrent_activation.replace(KERAS_2_HARD_SIGMOID, "hard_sigmoid")
    settings = unless_default(
        activation=(options.activation, "tanh"),
        recurrent_activation=("sigmoid" if options.cell == "SimpleRnn" else gates, "sigmoid"),
        use_bias=(direction.bias is not None, True),
        return_sequences=(options.return_sequences, False),
        return_state=(returns_state, False),
        go_backwards=(options.go_backwards, False),
        reset_after=(options.reset_after or options.cell != "Gru", True),
    )
    clipping = _clipping(options)
    kind = "ClippedLSTM" if clipping else f"layers.{_CLASSES[options.cell]}"
    return _Configuration(kind, fixed_size(direction.recurrent_kernel), settings | clipping)


def _initial_state(builder: ModelBuilder, ways: list[Direction]) -> list[Code] | None:
    """Returns the first states: none if all are zeros, and None if Keras would need one that is absent."""
    states = [state for direction in ways for state in direction.initial_states]
    present = [state for state in states if state]
    if all(state.constant is not None and not state.constant.numpy().any() for state in present):
        return []
    return [builder.read(state) for state in present] if len(present) == len(states) else None


def _one_way_layer(builder: ModelBuilder, node: Node, direction: Direction, returns_state: bool) -> Layer:
    kind, units, settings = _configuration(direction, returns_state)
    role = _NAMES[direction.options.cell]
    return builder.layer(node, kind, units, weights=_weights(direction), role=role, **settings)


def _two_way_layer(builder: ModelBuilder, node: Node, ways: list[Direction], returns_state: bool) -> Layer:
    forward, backward = (_configuration(direction, returns_state) for direction in ways)
    name = _NAMES[ways[0].options.cell]  # Keras names the two copies of the inner layer after it
    inner = call(forward.kind, forward.units, **forward.settings, name=name)
    settings = unless_default(merge_mode=(node.options.merge_mode, "concat"))
    mirrored = forward._replace(settings=forward.settings | {"go_backwards": True})
    if backward != mirrored:
        settings["backward_layer"] = call(backward.kind, backward.units, **backward.settings, name=f"backward_{name}")
    weights = _weights(ways[0], f"forward_{name}/") | _weights(ways[1], f"backward_{name}/")
    return builder.layer(node, "layers.Bidirectional", inner, weights=weights, **settings)


@form_of("Lstm Gru SimpleRnn Bidirectional")
def _recurrent(builder: ModelBuilder, node: Node) -> Sequence[Code] | None:
    ways = directions(node)
    if any(way.options.activation == KERAS_2_HARD_SIGMOID for way in ways):  # only a gate's can be scaled away
        return None
    weights = [value for way in ways for value in (way.kernel, way.recurrent_kernel, way.bias)]
    if not builder.parameters.can_own(node, *weights):
        return None
    initial = _initial_state(builder, ways)
    if initial is None:
        return None
    if not builder.allows_classes and any(_clipping(way.options) for way in ways):
        return step_by_step(builder, node, initial)

    states = node.outputs[1:]
    returns_state = any(map(builder.is_read, states)) or builder.parameters.is_shared(node)
    if len(ways) == 1:
        layer = _one_way_layer(builder, node, ways[0], returns_state)
    else:
        layer = _two_way_layer(builder, node, ways, returns_state)
    x = builder.read(node.input(0))
    keywords = unless_default(initial_state=(initial, []))
    if not returns_state:
        return [builder.apply(layer, x, **keywords)]
    hints: list[str | LateText] = [layer.name, *("state" for _ in states)]
    return builder.apply_for_several(layer, hints, x, **keywords)
