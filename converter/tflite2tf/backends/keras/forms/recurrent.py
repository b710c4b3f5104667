"""LSTM, GRU, SimpleRNN and Bidirectional."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tflite2tf.backends.keras.code import Code, call, unless_default
from tflite2tf.backends.keras.forms import form_of
from tflite2tf.backends.keras.forms.stepwise_lstm import step_by_step
from tflite2tf.backends.keras.parameters import Weight
from tflite2tf.ir import Array, Node
from tflite2tf.lowering.recurrent.operands import fixed_size
from tflite2tf.ops.raised.recurrent_layers import (
    KERAS_2_HARD_SIGMOID,
    UNBOUNDED,
    Direction,
    RecurrentLayerOptions,
    directions,
)

if TYPE_CHECKING:
    from tflite2tf.backends.keras.network import Network


_CLASSES = {"Lstm": "LSTM", "Gru": "GRU", "SimpleRnn": "SimpleRNN"}
_CELLS = {"Lstm": "lstm_cell", "Gru": "gru_cell", "SimpleRnn": "simple_rnn_cell"}
# Keras 2's hard sigmoid is Keras 3's of 1.2 times the sum, so the weights of those gates grow by as much.
_KERAS_2_FACTORS = {"Lstm": (1.2, 1.2, 1, 1.2), "Gru": (1.2, 1.2, 1), "SimpleRnn": (1,)}


def _role(direction: Direction) -> str:
    return _CELLS[direction.options.cell].removesuffix("_cell")


def _bounds(options: RecurrentLayerOptions) -> dict[str, Any]:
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

    values = {"kernel": direction.kernel, "recurrent_kernel": direction.recurrent_kernel, "bias": direction.bias}
    return {f"{scope}{_CELLS[options.cell]}/{name}": Weight(value, arrange) for name, value in values.items() if value}


def _arguments(direction: Direction, returns_state: bool) -> tuple[str, int, dict[str, Any]]:
    """The class, the units and the settings."""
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
    kind = "ClippedLSTM" if _bounds(options) else f"layers.{_CLASSES[options.cell]}"
    return kind, fixed_size(direction.recurrent_kernel), settings | _bounds(options)


def _initial_state(network: Network, layers: list[Direction]) -> list[Code] | None:
    """Empty if all are zeros, and None if only some are."""
    states = [state for layer in layers for state in layer.initial_states]
    given = [state for state in states if state and (state.constant is None or state.constant.numpy().any())]
    if given and None in states:
        return None
    return [network.read(state) for state in states if state and given]


def _bidirectional(network: Network, node: Node, layers: list[Direction], returns_state: bool) -> Code:
    """Keras names the two copies of the inner layer after it."""
    (kind, units, settings), (back_kind, back_units, back_settings) = (
        _arguments(layer, returns_state) for layer in layers
    )
    name = _role(layers[0])
    outer = unless_default(merge_mode=(node.options.merge_mode, "concat"))
    is_mirrored = (kind, units, settings | {"go_backwards": True}) == (back_kind, back_units, back_settings)
    if not is_mirrored:
        outer["backward_layer"] = call(back_kind, back_units, **back_settings, name=f"backward_{name}")
    weights = _weights(layers[0], f"forward_{name}/") | _weights(layers[1], f"backward_{name}/")
    return network.layer(
        node, "layers.Bidirectional", call(kind, units, **settings, name=name), weights=weights, **outer
    )


@form_of("Lstm Gru SimpleRnn Bidirectional")
def _recurrent(network: Network, node: Node) -> Sequence[Code] | None:
    layers = directions(node)
    weights = [value for layer in layers for value in (layer.kernel, layer.recurrent_kernel, layer.bias)]
    is_odd = any(layer.options.activation == KERAS_2_HARD_SIGMOID for layer in layers)
    if is_odd or not network.parameters.can_own(node, *weights) or (initial := _initial_state(network, layers)) is None:
        return None
    if not network.allows_classes and any(_bounds(layer.options) for layer in layers):
        return step_by_step(network, node, initial)
    returns_state = any(map(network.is_read, node.outputs[1:]))
    if len(layers) > 1:
        layer = _bidirectional(network, node, layers, returns_state)
    else:
        kind, units, settings = _arguments(layers[0], returns_state)
        layer = network.layer(node, kind, units, weights=_weights(layers[0]), role=_role(layers[0]), **settings)
    x, keywords = network.read(node.input(0)), {"initial_state": initial} if initial else {}
    if not returns_state:
        return [network.apply(layer, x, **keywords)]
    return network.body.unpack(call(layer, x, **keywords), [layer.layer_name, *["state"] * (len(node.outputs) - 1)])
