"""Raises the fused LSTM and RNN operators, once they give their states as outputs.

>>> model = parse('''
... x = input float32[1,5,2]
... y = UNIDIRECTIONAL_SEQUENCE_RNN(x, [[1.0, 2.0]], [[3.0]], [4.0], [[0.0]], time_major=False)
... ''')
>>> operators(raise_fused_layers(expose_recurrent_state(model)))
['SimpleRnn']
"""

from typing import NamedTuple

from tflite2tf.ir import DType, Model, Node, Value, dims
from tflite2tf.ops.joining import ConcatenationOptions
from tflite2tf.ops.lstm import AUX_INPUT, INTEGER_GATE_LIMIT, LstmLayer, lstm_layers
from tflite2tf.ops.raised.recurrent_layers import UNBOUNDED, RecurrentLayerOptions
from tflite2tf.ops.recurrent import RnnLayer, batch_size, input_dims, is_batch_major, is_sequence, rnn_layers
from tflite2tf.passes.raising.recurrent.layers import Cell, append_layer, scope_of
from tflite2tf.passes.raising.recurrent.views import append_reversal, append_swap
from tflite2tf.passes.raising.recurrent.weights import matrix_of
from tflite2tf.passes.rewriting.constants import uniform_number
from tflite2tf.passes.rewriting.declining import present, require
from tflite2tf.passes.rewriting.matching import activation_of, is_used
from tflite2tf.passes.rewriting.new_nodes import NewNodes, hand_over
from tflite2tf.passes.rewriting.rules import Editor, apply_rule
from tflite2tf.passes.rewriting.slices import WHOLE
from tflite2tf.passes.rewriting.weights import Weight
from tflite2tf.quantization.ranges import real_range

_LSTMS = ("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM")
_RNNS = ("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN")
_RNN_AUX_INPUT = 9
_ACTIVATIONS = {"NONE": "linear", "TANH": "tanh", "RELU": "relu", "RELU6": "relu6"}


class _Layer(NamedTuple):
    cell: Cell
    states: list[Value]


def raise_fused_layers(model: Model) -> Model:
    return apply_rule(model, _raise_fused, *_LSTMS, *_RNNS)


def _raise_fused(editor: Editor, node: Node) -> None:
    require(node.gives_states and all(value.dtype is DType.FLOAT32 for value in node.operands))
    layers = _layers(node)
    variables = present(node.graph).variables
    for state in (state for layer in layers for state in layer.states):
        # A variable whose size is dynamic starts out empty.
        require(dims.is_static(state.shape) or (state.rank == 2 and state not in variables))
    with editor.replacing(node) as new:
        _append_layers(new, node, layers)


def _layers(node: Node) -> list[_Layer]:
    """Returns the operator's one layer, or its forward and its backward one."""
    if node.op in _RNNS:
        require(node.optional_input(_RNN_AUX_INPUT) is None)
        return [_rnn(node, layer) for layer in rnn_layers(node)]
    if node.op == "LSTM" and node.options.kernel_type == "BASIC":
        workspaces = node.outputs[2:4]
        require(not any(map(is_used, workspaces)))
        return [_basic_lstm(node)]
    require(node.optional_input(AUX_INPUT) is None)
    # With several rows, LiteRT's backward layer overruns its state.
    merges_rows = getattr(node.options, "merge_outputs", False) and is_batch_major(node)
    require(not merges_rows or batch_size(node) == 1)
    return [_lstm(node, layer) for layer in lstm_layers(node)]


def _kernel(weights: Value) -> Weight:
    require(weights.rank == 2)
    return matrix_of(weights).transposed()


def _activation(node: Node) -> str:
    return present(_ACTIVATIONS.get(activation_of(node)))


def _rnn(node: Node, layer: RnnLayer) -> _Layer:
    options = RecurrentLayerOptions("SimpleRnn", activation=_activation(node))
    cell = Cell(options, [_kernel(layer.weights)], [_kernel(layer.recurrent_weights)], [[matrix_of(layer.bias)]])
    return _Layer(cell, [layer.state])


def _basic_lstm(node: Node) -> _Layer:
    """Reads the basic kernel: one matrix for the input and the state, with the cell's gate before the forget gate."""
    _, state, weights, bias, cell_state = node.operands
    matrix = _kernel(weights)
    units = matrix.shape[1] // 4
    gates = [slice(index * units, (index + 1) * units) for index in (0, 2, 1, 3)]
    cell = Cell(
        RecurrentLayerOptions("Lstm"),
        [matrix.part(slice(-units), gate) for gate in gates],
        [matrix.part(slice(-units, None), gate) for gate in gates],
        [[matrix_of(bias).part(WHOLE, gate) for gate in gates]],
    )
    return _Layer(cell, [state, cell_state])


def _lstm(node: Node, layer: LstmLayer) -> _Layer:
    gates = layer.gates
    activation = _activation(node)
    require(len(gates) == 4 and not layer.projection and not any(gate.peephole or gate.norm for gate in gates))
    require(activation != "linear")  # with which LiteRT computes on stale memory
    low, high, _ = real_range(layer.output_state)
    _, _, cell_step = real_range(layer.cell_state)
    was_integer = cell_step > 0
    options = RecurrentLayerOptions(
        "Lstm",
        activation=activation,
        cell_clip=node.options.cell_clip if _can_reach_clip(node, layer) else 0.0,
        input_clip=INTEGER_GATE_LIMIT if was_integer else 0.0,
        output_range=UNBOUNDED if activation == "tanh" and low <= -1 and high >= 1 else (low, high),
    )
    cell = Cell(
        options,
        [_kernel(gate.weights) for gate in gates],
        [_kernel(gate.recurrent_weights) for gate in gates],
        [[matrix_of(gate.bias) for gate in gates]],
    )
    return _Layer(cell, [layer.output_state, layer.cell_state])


def _can_reach_clip(node: Node, layer: LstmLayer) -> bool:
    """Tells whether the cell state may grow to its clip. With tanh, each step adds at most 1 to its magnitude."""
    time_axis = 1 if is_sequence(node) and is_batch_major(node) else 0
    steps = input_dims(node, node.input(0))[time_axis] if is_sequence(node) else 1
    start = uniform_number(layer.cell_state)
    if activation_of(node) != "TANH" or start is None or not isinstance(steps, int):
        return True
    return bool(abs(start) + steps > node.options.cell_clip)


def _append_layers(new: NewNodes, node: Node, layers: list[_Layer]) -> None:
    x = node.input(0)
    is_time_major = is_sequence(node) and not is_batch_major(node)
    if not is_sequence(node):
        x = new.op("EXPAND_DIMS", x, new.integers(1, "axis"))
    elif is_time_major:
        x = append_swap(new, x)
    name = scope_of(value.name for value in (node.output, *node.operands[1:]))
    state_count = len(layers[0].states)
    result_count = len(node.outputs) - state_count * len(layers)  # the states come last
    results = []
    for index, (cell, states) in enumerate(layers):
        options = cell.options._replace(name=name, go_backwards=index == 1, return_sequences=is_sequence(node))
        final = node.outputs[result_count + index * state_count :][:state_count]
        result = _append_direction(new, node, _Layer(cell._replace(options=options), states), x, final)
        results.append(append_reversal(new, result, [1]) if options.go_backwards else result)
    if len(results) > result_count:
        results = [new.op("CONCATENATION", *results, options=ConcatenationOptions(axis=2))]
    for result, output in zip(results, node.outputs):
        if is_time_major:
            append_swap(new, result, into=output)
        else:
            hand_over(result, output)
    if result_count > 2:  # the basic kernel gives its cell state twice
        new.reshape(node.outputs[-1], [-1, layers[0].cell.units], into=node.outputs[1])


def _append_direction(new: NewNodes, node: Node, layer: _Layer, x: Value, final: list[Value]) -> Value:
    """Appends a layer, and reshapes the states that are not matrices. A fused LSTM takes them in any shape."""
    units = layer.cell.units
    initial = []
    final_matrices = []
    for state, new_state in zip(layer.states, final):
        if state.shape is not None and state.shape[1:] == (units,):
            initial.append(state)
            final_matrices.append(new_state)
        else:
            initial.append(new.reshape(state, [-1, units]))
            final_matrices.append(Value(f"{new_state.name}/rows", new_state.dtype))
    result = append_layer(new, node, layer.cell, x, initial, final_matrices)
    for matrix, new_state in zip(final_matrices, final):
        if matrix is not new_state:
            target = [size if isinstance(size, int) else -1 for size in new_state.shape or ()]
            new.reshape(matrix, target, into=new_state)
    return result
