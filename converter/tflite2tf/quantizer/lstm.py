"""A fused LSTM in integers: int8 data and weights, and an int16 cell."""

import math

import numpy as np

from tflite2tf.analyses.stored_values import stored_reals, stored_source
from tflite2tf.ir import Constant, DType, Node, Quantization, Value
from tflite2tf.ops.lstm import lstm_layers
from tflite2tf.passes.rewriting.nodes import NodeList
from tflite2tf.quantization.ranges import codes_of, per_tensor
from tflite2tf.quantization.scales import bias_quantization

# The kernel needs a power of two. By 16, tanh has long been 1, and a cell that stops there only forgets sooner.
_CELL_LIMIT = 16
_WIDEST_CELL_LIMIT = 64
_LEAST_STEP = 2.0**-30


def is_plain_lstm(node: Node) -> bool:
    """Tells whether it is an LSTM of four gates and tanh, with stored weights and its own state, and nothing more."""
    if node.op != "UNIDIRECTIONAL_SEQUENCE_LSTM" or node.options.fused_activation_function != "TANH":
        return False
    (layer,) = lstm_layers(node)
    if len(layer.gates) < 4 or layer.projection or any(gate.peephole or gate.norm for gate in layer.gates):
        return False
    states = layer.output_state, layer.cell_state
    if node.graph is None or not all(state in node.graph.variables and state.only_reader for state in states):
        return False
    stored = [value for gate in layer.gates for value in (gate.weights, gate.recurrent_weights, gate.bias)]
    has_matrices = all(gate.recurrent_weights.rank == 2 for gate in layer.gates)
    return has_matrices and all(map(stored_source, stored))


def rewrite_lstm(node: Node, source: Value, result: Quantization, nodes: NodeList) -> None:
    """Gives it codes as its operands and its state. `source` is its input as codes, and `result` is its output's."""
    (layer,) = lstm_layers(node)
    assert source.quantization is not None
    inputs = [source, *node.inputs[1:]]
    for number, gate in enumerate(layer.gates):
        weights = inputs[1 + number] = _symmetric(gate.weights, nodes)
        inputs[5 + number] = _symmetric(gate.recurrent_weights, nodes)
        assert weights.quantization is not None
        sums = bias_quantization(source.quantization, weights.quantization, DType.INT32)
        inputs[12 + number] = _stored(gate.bias, sums, nodes)
    node.inputs = inputs

    clip = node.options.cell_clip
    limit = min(max(2 ** math.ceil(math.log2(clip)), 1), _WIDEST_CELL_LIMIT) if clip > 0 else _CELL_LIMIT
    for state, scheme in ((layer.output_state, result), (layer.cell_state, per_tensor(DType.INT16, limit / 2**15, 0))):
        state.dtype = scheme.dtype
        state.quantization = scheme
    # The kernel reads the scale of the hidden values from the last of five tensors.
    unused = [Value(f"{node.output.name}/{gate.name}_sums", DType.FLOAT32, (0,)) for gate in layer.gates]
    node.intermediates = (*unused, Value(f"{node.output.name}/hidden", DType.INT8, (0,), result))
    node.options = node.options._replace(asymmetric_quantize_inputs=False)


def _symmetric(value: Value, nodes: NodeList) -> Value:
    """Weights that the file has quantized keep their scale, and so their codes."""
    source = stored_source(value)
    if source is not None and source.dtype is DType.INT8 and source.quantization and source.quantization.is_per_tensor:
        return _stored(value, source.quantization, nodes)
    step = max(float(np.abs(stored_reals(value)).max(initial=0)) / DType.INT8.limits[1], _LEAST_STEP)
    return _stored(value, per_tensor(DType.INT8, step, 0), nodes)


def _stored(value: Value, scheme: Quantization, nodes: NodeList) -> Value:
    codes = nodes.constant(Constant.of(codes_of(stored_reals(value).astype(float), scheme)), scheme.dtype, value.name)
    codes.quantization = scheme
    return codes
