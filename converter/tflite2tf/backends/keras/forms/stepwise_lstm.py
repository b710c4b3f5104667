"""An LSTM within TFLite's bounds, of stock layers: each step is written out, with the bounds after it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from tflite2tf.backends.keras.code import Code, call, indexed, operation, ops, unless_default
from tflite2tf.backends.keras.parameters import Weight
from tflite2tf.backends.keras.primitives.translator import NeedsClass
from tflite2tf.ir import Node
from tflite2tf.lowering.recurrent.operands import fixed_size
from tflite2tf.ops.raised.recurrent_layers import UNBOUNDED, Direction, directions

if TYPE_CHECKING:
    from tflite2tf.backends.keras.network import Network


_MOST_STEPS = 256
_Step = Callable[[Code, list[Code]], list[Code]]  # from one step's input and the states, if any, to the new states


def step_by_step(network: Network, node: Node, initial: list[Code]) -> list[Code]:
    layers, length = directions(node), (node.input(0).shape or (None, None))[1]
    if not isinstance(length, int) or not 0 < length <= _MOST_STEPS or network.parameters.is_shared(node):
        raise NeedsClass(f"an LSTM that clips its state, over more than {_MOST_STEPS} steps or any number")
    x, let = network.read(node.input(0)), network.body.assign
    results, final = [], []
    for index, layer in enumerate(layers):
        options, states, sequence = layer.options, initial[2 * index : 2 * index + 2], []
        step = (_by_dense_layers if options.input_clip or options.activation != "tanh" else _by_lstm_layer)(
            network, node, layer
        )
        for time in range(length)[:: -1 if options.go_backwards else 1]:
            state, memory = step(let(indexed(x, [slice(None), slice(time, time + 1)])), states)
            states = [
                state if options.output_range == UNBOUNDED else let(ops("clip", state, *options.output_range)),
                memory,
            ]
            sequence.append(states[0])
        in_order = sequence[::-1] if index else sequence
        results.append(let(ops("stack", in_order, axis=1)) if options.return_sequences else states[0])
        final += states
    if len(layers) > 1:
        merge = {"concat": "Concatenate", "sum": "Add", "mul": "Multiply", "ave": "Average"}[node.options.merge_mode]
        results = [network.apply(network.layer(node, f"layers.{merge}", is_helper=True), results)]
    return [*results, *final]


def _named(network: Network, layer: Code) -> Code:
    return network.body.assign(layer, layer.layer_name, keeps_name=True)


def _by_lstm_layer(network: Network, node: Node, layer: Direction) -> _Step:
    """The layer's result is `gate * tanh(memory)`, which is corrected for a memory that was out of bounds."""
    values = {"kernel": layer.kernel, "recurrent_kernel": layer.recurrent_kernel, "bias": layer.bias}
    weights = {f"lstm_cell/{name}": Weight(value) for name, value in values.items() if value}
    units, limit, let = fixed_size(layer.recurrent_kernel), layer.options.cell_clip, network.body.assign
    settings = unless_default(use_bias=(layer.bias is not None, True))
    lstm = _named(network, network.layer(node, "layers.LSTM", units, weights=weights, return_state=True, **settings))

    def step(x: Code, states: list[Code]) -> list[Code]:
        called = call(lstm, x, **{"initial_state": states} if states else {})
        _, state, memory = network.body.unpack(called, ["result", "state", "memory"])
        if limit and np.tanh(np.float32(limit)) < 1:
            excess = let(ops("tanh", ops("maximum", ops("abs", memory), limit)))
            state = let(operation("{} * {} / {}", state, math.tanh(limit), excess))
        return [state, let(ops("clip", memory, -limit, limit)) if limit else memory]

    return step


def _by_dense_layers(network: Network, node: Node, layer: Direction) -> _Step:
    options, let, width = layer.options, network.body.assign, fixed_size(layer.kernel, 1)
    weights = {name: Weight(value) for name, value in (("kernel", layer.kernel), ("bias", layer.bias)) if value}
    of_input = _named(
        network, network.layer(node, "layers.Dense", width, weights=weights, use_bias=layer.bias is not None)
    )
    weights = {"kernel": Weight(layer.recurrent_kernel)}
    of_state = _named(network, network.layer(node, "layers.Dense", width, weights=weights, use_bias=False))

    def clipped(x: Code, limit: float) -> Code:
        return let(ops("clip", x, -limit, limit) if limit else x)

    def activated(x: Code) -> Code:
        return let(call(f"keras.activations.{options.activation}", x))

    def step(x: Code, states: list[Code]) -> list[Code]:
        sums = clipped(indexed(let(call(of_input, x)), [slice(None), 0]), options.input_clip)
        state, memory = states or [let(ops("zeros_like", indexed(sums, [slice(None), slice(width // 4)])))] * 2
        parts = network.body.unpack(
            ops("split", let(operation("{} + {}", sums, call(of_state, state))), 4, axis=1), ["gate"] * 4
        )
        admit, forget, emit = (let(ops("sigmoid", parts[index])) for index in (0, 1, 3))
        memory = clipped(
            let(operation("{} * {} + {} * {}", forget, memory, admit, activated(parts[2]))), options.cell_clip
        )
        return [let(operation("{} * {}", emit, activated(memory))), memory]

    return step
