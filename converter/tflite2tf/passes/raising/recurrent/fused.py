"""Raises the fused LSTM and RNN operators, once they give their states as outputs.

>>> model = parse('''
... x = input float32[1,5,2]
... y = UNIDIRECTIONAL_SEQUENCE_RNN(x, [[1.0, 2.0]], [[3.0]], [4.0], [[0.0]], time_major=False)
... ''')
>>> operators(raise_fused_layers(expose_recurrent_state(model)))
['SimpleRnn']
"""

from typing import NamedTuple

from tflite2tf.analyses.ranges import real_range
from tflite2tf.ir import DType, Model, Node, Value, dims
from tflite2tf.ops.joining import ConcatenationOptions
from tflite2tf.ops.lstm import AUX_INPUT, INTEGER_GATE_LIMIT, LstmLayer, lstm_layers
from tflite2tf.ops.raised.recurrent_layers import UNBOUNDED, RecurrentLayerOptions
from tflite2tf.ops.recurrent import RnnLayer, batch_size, input_dims, is_batch_major, is_sequence, rnn_layers
from tflite2tf.passes.raising.matching import Site, apply_rule
from tflite2tf.passes.raising.recurrent.layers import Cell, append_layer, redefine_output, scope_of
from tflite2tf.passes.raising.recurrent.reading import Declined, require, uniform_number
from tflite2tf.passes.raising.recurrent.views import append_reversal, append_swap
from tflite2tf.passes.raising.recurrent.weights import Block
from tflite2tf.passes.rewiring import NodeList

_LSTMS = ("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM")
_RNNS = ("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN")
_RNN_AUX_INPUT = 9
_ACTIVATIONS = {"NONE": "linear", "TANH": "tanh", "RELU": "relu", "RELU6": "relu6"}


class _Layer(NamedTuple):
    cell: Cell
    states: list[Value]


def raise_fused_layers(model: Model) -> Model:
    return apply_rule(model, _raise)


def _raise(site: Site, node: Node) -> bool:
    if node.op not in (*_LSTMS, *_RNNS) or not node.gives_states:
        return False
    try:
        layers = _layers(site, node)
    except Declined:
        return False
    _append_layers(site.nodes, node, layers)
    return True


def _layers(site: Site, node: Node) -> list[_Layer]:
    require(all(value.dtype is DType.FLOAT32 for value in node.operands))
    if node.op in _RNNS:
        require(node.optional_input(_RNN_AUX_INPUT) is None)
        layers = [_rnn(node, layer) for layer in rnn_layers(node)]
    elif node.op == "LSTM" and node.options.kernel_type == "BASIC":
        workspaces = node.outputs[2:4]
        require(not any(value in site.readers or value in site.graph.outputs for value in workspaces))
        layers = [_basic_lstm(node)]
    else:
        require(node.optional_input(AUX_INPUT) is None)
        # With several rows, LiteRT's backward layer overruns its state.
        merges_rows = getattr(node.options, "merge_outputs", False) and is_batch_major(node)
        require(not merges_rows or batch_size(node) == 1)
        layers = [_lstm(node, layer) for layer in lstm_layers(node)]
    for state in (state for layer in layers for state in layer.states):
        # A variable whose size is dynamic starts out empty.
        require(dims.is_static(state.shape) or (state.rank == 2 and state not in site.graph.variables))
    return layers


def _kernel(weights: Value) -> Block:
    require(weights.rank == 2)
    return Block.of(weights).transposed()


def _activation(node: Node) -> str:
    require(node.options.fused_activation_function in _ACTIVATIONS)
    return _ACTIVATIONS[node.options.fused_activation_function]


def _rnn(node: Node, layer: RnnLayer) -> _Layer:
    options = RecurrentLayerOptions("SimpleRnn", activation=_activation(node))
    cell = Cell(options, [_kernel(layer.weights)], [_kernel(layer.recurrent_weights)], [[Block.of(layer.bias)]])
    return _Layer(cell, [layer.state])


def _basic_lstm(node: Node) -> _Layer:
    """It has one matrix for the input and the state, with the cell's columns before the forget gate's."""
    _, state, weights, bias, cell_state = node.operands
    matrix = _kernel(weights)
    units = len(matrix.columns) // 4
    gates = [slice(index * units, (index + 1) * units) for index in (0, 2, 1, 3)]
    cell = Cell(
        RecurrentLayerOptions("Lstm"),
        [matrix.part(slice(-units), gate) for gate in gates],
        [matrix.part(slice(-units, None), gate) for gate in gates],
        [[Block.of(bias).part(columns=gate) for gate in gates]],
    )
    return _Layer(cell, [state, cell_state])


def _lstm(node: Node, layer: LstmLayer) -> _Layer:
    gates, activation = layer.gates, _activation(node)
    require(len(gates) == 4 and not layer.projection and not any(gate.peephole or gate.norm for gate in gates))
    require(activation != "linear")  # with which LiteRT computes on stale memory
    low, high, _ = real_range(layer.output_state)
    was_integer = real_range(layer.cell_state)[2] > 0
    options = RecurrentLayerOptions(
        "Lstm",
        activation=activation,
        cell_clip=node.options.cell_clip if _can_reach_clip(node, layer) else 0.0,
        input_clip=INTEGER_GATE_LIMIT if was_integer else 0.0,
        output_range=UNBOUNDED if activation == "tanh" and low <= -1 and high >= 1 else (low, high),
    )
    kernels = [_kernel(gate.weights) for gate in gates], [_kernel(gate.recurrent_weights) for gate in gates]
    cell = Cell(options, *kernels, [[Block.of(gate.bias) for gate in gates]])
    return _Layer(cell, [layer.output_state, layer.cell_state])


def _can_reach_clip(node: Node, layer: LstmLayer) -> bool:
    """With tanh, each step adds at most 1 to the magnitude of the cell state."""
    steps = input_dims(node, node.input(0))[int(is_batch_major(node))] if is_sequence(node) else 1
    start = uniform_number(layer.cell_state)
    if node.options.fused_activation_function != "TANH" or start is None or not isinstance(steps, int):
        return True
    return bool(abs(start) + steps > node.options.cell_clip)


def _append_layers(nodes: NodeList, node: Node, layers: list[_Layer]) -> None:
    x, is_time_major = node.input(0), is_sequence(node) and not is_batch_major(node)
    if not is_sequence(node):
        x = nodes.op("EXPAND_DIMS", x, nodes.constant(1, DType.INT32, "axis"))
    elif is_time_major:
        x = append_swap(nodes, x)
    state_count = len(layers[0].states)
    first_state = len(node.outputs) - state_count * len(layers)
    results = []
    for index, (cell, states) in enumerate(layers):
        options = cell.options._replace(
            name=scope_of([node.output, *node.operands[1:]]),
            go_backwards=index == 1,
            return_sequences=is_sequence(node),
        )
        final = node.outputs[first_state + index * state_count :][:state_count]
        result = _append_direction(nodes, node, _Layer(cell._replace(options=options), states), x, final)
        results.append(append_reversal(nodes, result, [1]) if options.go_backwards else result)
    if len(results) > first_state:
        results = [nodes.op("CONCATENATION", *results, options=ConcatenationOptions(axis=2))]
    for result, output in zip(results, node.outputs):
        assert result.producer is not None
        if is_time_major:
            append_swap(nodes, result, into=output)
        else:
            redefine_output(result.producer, output)
    if first_state > 2:  # the basic kernel gives its cell state twice
        _append_reshape(nodes, node.outputs[-1], [-1, layers[0].cell.units], into=node.outputs[1])


def _append_direction(nodes: NodeList, node: Node, layer: _Layer, x: Value, final: list[Value]) -> Value:
    """A fused LSTM takes states of any shape, so long as they have the right number of elements."""
    units = layer.cell.units
    are_matrices = [state.shape is not None and state.shape[1:] == (units,) for state in layer.states]
    initial = [
        state if is_matrix else _append_reshape(nodes, state, [-1, units])
        for state, is_matrix in zip(layer.states, are_matrices)
    ]
    matrices = [new if fits else Value(f"{new.name}/rows", new.dtype) for new, fits in zip(final, are_matrices)]
    result = append_layer(nodes, node, layer.cell, x, initial, matrices).output
    for matrix, new in zip(matrices, final):
        if matrix is not new:
            sizes = [size if isinstance(size, int) else -1 for size in new.shape or ()]
            _append_reshape(nodes, matrix, sizes, into=new)
    return result


def _append_reshape(nodes: NodeList, value: Value, sizes: list[int], into: Value | None = None) -> Value:
    return nodes.op("RESHAPE", value, nodes.constant(sizes, DType.INT32, "shape"), into=into)
