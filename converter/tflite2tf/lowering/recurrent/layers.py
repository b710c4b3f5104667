"""The raised recurrent layers, computed as Keras's cells do."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from tflite2tf.ir import Node, Value
from tflite2tf.lowering.builder import emit, functions
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.activation import clamp
from tflite2tf.lowering.recurrent.activations import clipped
from tflite2tf.lowering.recurrent.operands import fixed_size
from tflite2tf.lowering.recurrent.products import split_gates
from tflite2tf.lowering.registry import FLOAT32, lowers
from tflite2tf.ops.raised.recurrent_layers import KERAS_2_HARD_SIGMOID, Direction, RecurrentLayerOptions, directions

# From one step's `input @ kernel + bias` and the states to the new states, of which the first is the result.
_Step: TypeAlias = Callable[..., list[Tensor]]

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda x: x,
    "tanh": partial(emit.op, "Tanh"),
    "sigmoid": partial(emit.op, "Sigmoid"),
    "relu": partial(emit.op, "Relu"),
    "relu6": partial(emit.op, "Relu6"),
    "elu": partial(emit.op, "Elu"),
    "exponential": partial(emit.op, "Exp"),
    "leaky_relu": partial(emit.op, "LeakyRelu", alpha=0.2),
    "gelu": lambda x: 0.5 * x * emit.op("Erfc", -x * math.sqrt(0.5)),
    "silu": lambda x: x * emit.op("Sigmoid", x),
    "softsign": lambda x: x / (emit.op("Abs", x) + 1),
    "hard_sigmoid": lambda x: emit.op("Relu6", x + 3) * (1 / 6),
    KERAS_2_HARD_SIGMOID: lambda x: emit.clip(x * 0.2 + 0.5, 0, 1),
}
_MERGES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "concat": lambda a, b: emit.concat([a, b], a.rank - 1),
    "sum": lambda a, b: a + b,
    "mul": lambda a, b: a * b,
    "ave": lambda a, b: (a + b) * 0.5,
}


@lowers("Lstm Gru SimpleRnn Bidirectional", FLOAT32)
def _layer(node: Node, x: Tensor, *others: Tensor | None) -> list[Tensor]:
    tensors = {value: tensor for value, tensor in zip(node.inputs[1:], others) if value and tensor}
    results = [_run(layer, x, tensors) for layer in directions(node)]
    if len(results) == 1:
        return results[0]
    (forward, *forward_states), (backward, *backward_states) = results
    if node.options.backward.return_sequences:
        backward = emit.op("ReverseV2", backward, [1], out_shape=backward.shape)
    return [_MERGES[node.options.merge_mode](forward, backward), *forward_states, *backward_states]


def _run(layer: Direction, x: Tensor, tensors: dict[Value, Tensor]) -> list[Tensor]:
    options, units = layer.options, fixed_size(layer.recurrent_kernel)
    batch, time = emit.size(x, 0), emit.size(x, 1)
    biases = [] if layer.bias is None else [tensors[layer.bias]]
    if biases and options.reset_after:
        biases = [emit.flatten(emit.slice_(biases[0], [row, 0], [1, -1])) for row in range(2)]

    rows = emit.reshape(emit.transpose(x, (1, 0, 2)), [-1, fixed_size(layer.kernel)])
    sums = clipped(sum(biases[:1], emit.matmul(rows, tensors[layer.kernel])), options.input_clip)
    sums = emit.reshape(sums, [time, batch, fixed_size(layer.kernel, 1)])
    if options.go_backwards:
        sums = emit.op("ReverseV2", sums, [0], out_shape=sums.shape)

    step = _STEPS[options.cell](options, tensors[layer.recurrent_kernel], *biases[1:])
    initial = [
        emit.fill([batch, units], 0, x.dtype) if state is None else emit.reshape(tensors[state], [batch, units])
        for state in layer.initial_states
    ]

    def turn(items: list[Tensor], states: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        new = step(*items, *states)
        return (new[:1] if options.return_sequences else []), new

    kept = [(x.dtype, initial[0].shape)] if options.return_sequences else []
    sequences, final = functions.scan(turn, [sums], initial, kept)
    return [emit.transpose(sequences[0], (1, 0, 2)) if sequences else final[0], *final]


def _simple_step(options: RecurrentLayerOptions, weights: Tensor) -> _Step:
    return lambda sums, state: [_ACTIVATIONS[options.activation](sums + emit.matmul(state, weights))]


def _lstm_step(options: RecurrentLayerOptions, weights: Tensor) -> _Step:
    activation, gate = _ACTIVATIONS[options.activation], _ACTIVATIONS[options.recurrent_activation]

    def step(sums: Tensor, state: Tensor, cell: Tensor) -> list[Tensor]:
        admit, forget, candidate, output = split_gates(sums + emit.matmul(state, weights), 4)
        cell = clipped(gate(forget) * cell + gate(admit) * activation(candidate), options.cell_clip)
        return [clamp(gate(output) * activation(cell), *options.output_range), cell]

    return step


def _gru_step(options: RecurrentLayerOptions, weights: Tensor, *recurrent_bias: Tensor) -> _Step:
    activation, gate = _ACTIVATIONS[options.activation], _ACTIVATIONS[options.recurrent_activation]
    candidate_weights = split_gates(weights, 3)[2]

    def step(sums: Tensor, state: Tensor) -> list[Tensor]:
        from_input = split_gates(sums, 3)
        from_state = split_gates(sum(recurrent_bias, emit.matmul(state, weights)), 3)
        update, reset = (gate(from_input[index] + from_state[index]) for index in range(2))
        remembered = reset * from_state[2] if options.reset_after else emit.matmul(reset * state, candidate_weights)
        return [update * state + (1 - update) * activation(from_input[2] + remembered)]

    return step


_STEPS: dict[str, Callable[..., _Step]] = {"Lstm": _lstm_step, "Gru": _gru_step, "SimpleRnn": _simple_step}
