"""LSTM, GRU and RNN."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from tflite2tf.analyses.recurrences import may_clip_cell
from tflite2tf.backends.onnx.graph.build import as_int64, clip, onnx, onnx_outputs
from tflite2tf.backends.onnx.graph.loops import loop
from tflite2tf.backends.onnx.graph.rearranging import transposed
from tflite2tf.backends.onnx.native.registry import writes
from tflite2tf.ir import Array, DType, Node, Value
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.ops.raised.recurrent_layers import (
    KERAS_2_HARD_SIGMOID,
    UNBOUNDED,
    Direction,
    RecurrentLayerOptions,
    directions,
)
from tflite2tf.quantization.codes import nearest_codes

_OPERATORS = {"Lstm": "LSTM", "Gru": "GRU", "SimpleRnn": "RNN"}
_GATE_ORDERS = {"Lstm": [0, 3, 1, 2], "Gru": [0, 1, 2], "SimpleRnn": [0]}  # Keras's gates, in ONNX's order
# ONNX's name, and its alpha and beta.
_ACTIVATIONS: dict[str, tuple[Any, ...]] = {
    "tanh": ("Tanh",),
    "sigmoid": ("Sigmoid",),
    "relu": ("Relu",),
    "hard_sigmoid": ("HardSigmoid", 1 / 6, 0.5),
    KERAS_2_HARD_SIGMOID: ("HardSigmoid", 0.2, 0.5),
}
_SATURATED = 9.1  # float32's tanh is 1 from here on
_MERGES = {"sum": "Add", "mul": "Mul", "ave": "Add"}


def _activations(options: RecurrentLayerOptions) -> list[str]:
    gates, others = options.recurrent_activation, options.activation
    return {"Lstm": [gates, others, others], "Gru": [gates, others], "SimpleRnn": [others]}[options.cell]


def _fits(layer: Direction) -> bool:
    options = layer.options
    weights = [layer.kernel, layer.recurrent_kernel, *filter(None, [layer.bias])]
    has_known_activations = set(_activations(options)) <= _ACTIVATIONS.keys()
    hides_clip = not options.cell_clip or (options.activation == "tanh" and options.cell_clip >= _SATURATED)
    has_clamps = bool(options.input_clip) or options.output_range != UNBOUNDED or not hides_clip
    if options.cell == "SimpleRnn" and len(_ACTIVATIONS.get(options.activation, ())) > 1:
        return False
    return has_known_activations and not has_clamps and all(value.constant for value in weights)


@writes("Lstm Gru SimpleRnn Bidirectional", lambda node: all(map(_fits, directions(node))))
def _layer(node: Node, x: Tensor, *others: Tensor | None) -> list[Tensor]:
    tensors = {value: tensor for value, tensor in zip(node.inputs[1:], others) if value and tensor}
    layers, steps = directions(node), transposed(x, (1, 0, 2))
    runs = [layers] if len(layers) == 2 and _are_one_operator(*layers) else [[layer] for layer in layers]
    results = [result for run in runs for result in _run(run, steps, tensors)]
    if layers[0].options.return_sequences:
        outputs = [sequence for sequence, *_ in results]
        if len(layers) == 1 and layers[0].options.go_backwards:  # Keras gives them in the order of their making
            outputs = [emit.op("ReverseV2", outputs[0], [0])]
        merged = transposed(_merged(node, outputs), (1, 0, 2))
    else:
        merged = _merged(node, [state for _, state, *_ in results])
    return [merged, *(state for _, *states in results for state in states)]


def _are_one_operator(forward: Direction, backward: Direction) -> bool:
    mirrored = forward.options._replace(go_backwards=True, name=backward.options.name)
    is_alike = mirrored == backward.options and forward.kernel.shape == backward.kernel.shape
    return is_alike and not forward.options.go_backwards and not forward.options.cell_clip


def _merged(node: Node, outputs: list[Tensor]) -> Tensor:
    if len(outputs) == 1 or node.options.merge_mode == "concat":
        return emit.concat(outputs, -1)
    merged = reduce(lambda a, b: onnx(_MERGES[node.options.merge_mode], a, b), outputs)
    return merged * 0.5 if node.options.merge_mode == "ave" else merged


def _by_gate(value: Value, cell: str) -> Array:
    assert value.constant is not None
    return _in_onnx_order(value.constant.numpy(), cell)


def _in_onnx_order(data: Array, cell: str) -> Array:
    """Reorders the gates, which run along the last axis."""
    gates = np.split(data, len(_GATE_ORDERS[cell]), -1)
    return np.concatenate([gates[gate] for gate in _GATE_ORDERS[cell]], -1)


def _weights(layer: Direction) -> tuple[Array, Array, Array]:
    """ONNX has a bias for the input, and one for the state."""
    kernel, recurrent_kernel = (_by_gate(value, layer.options.cell).T for value in layer[1:3])
    bias = np.zeros(0, np.float32) if layer.bias is None else _by_gate(layer.bias, layer.options.cell).ravel()
    return kernel, recurrent_kernel, np.pad(bias, (0, 2 * len(kernel) - len(bias)))


def _stored(matrices: Sequence[Array], values: Sequence[Value], cell: str) -> Tensor:
    """Stacks the directions' matrices. Dynamic-range weights stay int8, and the runtime scales them when it loads."""
    stacked = np.stack(matrices)
    known = [value.quantization.scale for value in values if value.quantization]
    if len(known) < len(values):
        return emit.constant(stacked)
    scales = np.stack([_in_onnx_order(scale, cell) for scale in known]).astype(np.float32)[:, :, None]
    codes = nearest_codes(stacked, scales).astype(np.int8)
    return onnx("Cast", emit.constant(codes), to=DType.FLOAT32) * emit.constant(scales)


def _attrs(layers: Sequence[Direction], units: int) -> dict[str, Any]:
    options = layers[0].options
    activations = [_ACTIVATIONS[name] for name in _activations(options)] * len(layers)
    attrs = {
        "hidden_size": units,
        "direction": "bidirectional" if len(layers) == 2 else "reverse" if options.go_backwards else "forward",
        "activations": [name for name, *_ in activations],
        "activation_alpha": [entry[1] for entry in activations if len(entry) > 1],
        "activation_beta": [entry[2] for entry in activations if len(entry) > 1],
        "linear_before_reset": options.reset_after,
    }
    return {name: value for name, value in attrs.items() if value}


def _run(layers: Sequence[Direction], steps: Tensor, tensors: dict[Value, Tensor]) -> list[list[Tensor]]:
    """One operator, on [time, batch, width]. For each direction: its results in the input's order, then its states."""
    options = layers[0].options
    kernels, recurrent_kernels, biases = zip(*map(_weights, layers))
    weights = [
        _stored(kernels, [layer.kernel for layer in layers], options.cell),
        _stored(recurrent_kernels, [layer.recurrent_kernel for layer in layers], options.cell),
        emit.constant(np.stack(biases)),
    ]
    units, batch = recurrent_kernels[0].shape[1], emit.size(steps, 1)

    def stacked(states: Sequence[Value | None]) -> Tensor:
        rows = [emit.fill([batch, units], 0, DType.FLOAT32) if state is None else tensors[state] for state in states]
        return emit.op("Pack", rows)

    def operator(sequence: Tensor, *states: Tensor | None) -> list[Tensor]:
        inputs = sequence, *weights, None, *states
        return onnx_outputs(_OPERATORS[options.cell], 1 + len(states), *inputs, **_attrs(layers, units))

    may_clip = may_clip_cell(layers[0], steps.dims[0])
    given = zip(*(layer.initial_states for layer in layers))
    initial = [stacked(states) if any(states) or may_clip else None for states in given]
    if may_clip:
        sequence, *finals = _step_by_step(operator, steps, initial, options)
    else:
        sequence, *finals = operator(steps, *initial)
    by_direction = [emit.ops("Unpack", x, num=len(layers), axis=x.rank - 3) for x in (sequence, *finals)]
    return [list(each) for each in zip(*by_direction)]


def _step_by_step(operator: Any, steps: Tensor, initial: list[Any], options: RecurrentLayerOptions) -> list[Tensor]:
    """ONNX's LSTM cannot clip its cell. A step's result is the same without, as tanh saturates before the limit."""

    def in_order_of_making(x: Tensor) -> Tensor:
        return emit.op("ReverseV2", x, [0]) if options.go_backwards else x

    def turn(time: Tensor, *states: Tensor) -> list[Tensor]:
        _, state, cell = operator(onnx("Gather", ordered, time, axis=0), *states)
        return [state, clip(cell, -options.cell_clip, options.cell_clip), state]

    ordered = emit.expand_dims(in_order_of_making(steps), 1)
    *finals, sequence = loop(as_int64(emit.scalar(emit.vector([emit.size(steps, 0)]))), initial, turn)
    return [in_order_of_making(emit.shaped(sequence, (steps.dims[0], None, None, None))), *finals]
