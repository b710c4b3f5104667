"""An LSTM that clips as TFLite does, made of stock layers: each step is written out, with the clipping after it."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tflite2tf.backends.keras.builder import Layer, ModelBuilder
from tflite2tf.backends.keras.refusals import NeedsClass
from tflite2tf.backends.keras.vocabulary import indexed, ops
from tflite2tf.backends.source.parameters import weights_among
from tflite2tf.codegen.expressions import ALL, Code, call, operation, unless_default
from tflite2tf.ir import Node, Value
from tflite2tf.lowering.recurrent.operands import fixed_size
from tflite2tf.ops.raised.recurrent_layers import UNBOUNDED, Direction, directions

_MOST_STEPS = 256
_MERGES = {"concat": "Concatenate", "sum": "Add", "mul": "Multiply", "ave": "Average"}
# From one step's input and the states, which are none if they start at zero, to the new state and memory.
_Step: TypeAlias = Callable[[Code, list[Code]], list[Code]]


def step_by_step(builder: ModelBuilder, node: Node, initial: list[Code]) -> list[Code]:
    """Returns the operator's result, and then its last states."""
    length = (node.input(0).shape or (None, None))[1]
    if not isinstance(length, int) or not 0 < length <= _MOST_STEPS or builder.parameters.is_shared(node):
        raise NeedsClass(f"an LSTM that clips its state, over more than {_MOST_STEPS} steps or any number")
    x = builder.read(node.input(0))
    results: list[Code] = []
    last_states = []
    for index, direction in enumerate(directions(node)):
        sequence, states = _all_steps(builder, node, direction, x, length, initial[2 * index : 2 * index + 2])
        if index == 1:  # a bidirectional layer puts its backward results back in the order of time
            sequence.reverse()
        if direction.options.return_sequences:
            results.append(builder.body.assign(ops("stack", sequence, axis=1)))
        else:
            results.append(states[0])
        last_states += states
    if len(results) > 1:
        merge = builder.layer(node, f"layers.{_MERGES[node.options.merge_mode]}", is_helper=True)
        results = [builder.apply(merge, results)]
    return [*results, *last_states]


def _all_steps(
    builder: ModelBuilder, node: Node, direction: Direction, x: Code, length: int, states: list[Code]
) -> tuple[list[Code], list[Code]]:
    """Returns the result of each step in one direction, and the last states."""
    options = direction.options
    let = builder.body.assign
    if options.input_clip or options.activation != "tanh":
        step = _step_of_dense_layers(builder, node, direction)
    else:
        step = _step_of_lstm_layer(builder, node, direction)
    times = reversed(range(length)) if options.go_backwards else range(length)
    sequence = []
    for time in times:
        state, memory = step(let(indexed(x, [ALL, slice(time, time + 1)])), states)
        if options.output_range != UNBOUNDED:
            state = let(ops("clip", state, *options.output_range))
        states = [state, memory]
        sequence.append(state)
    return sequence, states


def _in_variable(builder: ModelBuilder, layer: Layer) -> Code:
    return builder.body.assign(layer.code, layer.name, keeps_name=True)


def _step_of_lstm_layer(builder: ModelBuilder, node: Node, direction: Direction) -> _Step:
    """Steps by a `layers.LSTM`, whose result `gate * tanh(memory)` is corrected for a memory beyond the limit."""
    let = builder.body.assign
    limit = direction.options.cell_clip
    weights = weights_among(kernel=direction.kernel, recurrent_kernel=direction.recurrent_kernel, bias=direction.bias)
    weights = {f"lstm_cell/{name}": weight for name, weight in weights.items()}
    units = fixed_size(direction.recurrent_kernel)
    settings = unless_default(use_bias=(direction.bias is not None, True))
    layer = builder.layer(node, "layers.LSTM", units, weights=weights, return_state=True, **settings)
    lstm = _in_variable(builder, layer)

    def step(x: Code, states: list[Code]) -> list[Code]:
        called = call(lstm, x, **unless_default(initial_state=(states, [])))
        _, state, memory = builder.body.unpack(called, ["result", "state", "memory"])
        if not limit:
            return [state, memory]
        if np.tanh(np.float32(limit)) < 1:
            unclipped = let(ops("tanh", ops("maximum", ops("abs", memory), limit)))
            state = let(operation("{} * {} / {}", state, math.tanh(limit), unclipped))
        return [state, let(ops("clip", memory, -limit, limit))]

    return step


def _step_of_dense_layers(builder: ModelBuilder, node: Node, direction: Direction) -> _Step:
    """Steps by two `Dense` layers, with the gates written out."""
    options = direction.options
    let = builder.body.assign
    width = fixed_size(direction.kernel, 1)

    def dense(**operands: Value | None) -> Code:
        weights = weights_among(**operands)
        layer = builder.layer(node, "layers.Dense", width, weights=weights, use_bias="bias" in weights)
        return _in_variable(builder, layer)

    def clipped(x: Code, limit: float) -> Code:
        return let(ops("clip", x, -limit, limit) if limit else x)

    def activated(x: Code) -> Code:
        return let(call(f"keras.activations.{options.activation}", x))

    of_input = dense(kernel=direction.kernel, bias=direction.bias)
    of_state = dense(kernel=direction.recurrent_kernel)

    def step(x: Code, states: list[Code]) -> list[Code]:
        sums = clipped(indexed(let(call(of_input, x)), [ALL, 0]), options.input_clip)
        if not states:
            zeros = let(ops("zeros_like", indexed(sums, [ALL, slice(width // 4)])))
            states = [zeros, zeros]
        state, memory = states
        sums = let(operation("{} + {}", sums, call(of_state, state)))
        admit, forget, candidate, emit = builder.body.unpack(ops("split", sums, 4, axis=1), ["gate"] * 4)
        admit, forget, emit = (let(ops("sigmoid", gate)) for gate in (admit, forget, emit))
        memory = let(operation("{} * {} + {} * {}", forget, memory, admit, activated(candidate)))
        memory = clipped(memory, options.cell_clip)
        return [let(operation("{} * {}", emit, activated(memory))), memory]

    return step
