"""Integer LSTMs and SVDFs in real numbers, as a second opinion on their dequantized exports.

Those keep the places where the integer kernel saturates. LiteRT's float kernels have none, so they cannot serve.
"""

import numpy as np

from tflite2tf.ir import Array, DType, Node, Value
from tflite2tf.ops.lstm import Gate, lstm_layers
from tflite2tf.ops.recurrent import is_batch_major, is_sequence
from tflite2tf.quantization.ranges import real_range

_INPUT_SUM_LIMIT = 8  # int16 with three integer bits


def saturates(node: Node) -> bool:
    has_constant_weights = all(value.constant or value.producer is None for value in node.operands[1:])
    return node.op.endswith(("LSTM", "SVDF")) and node.input(0).dtype is DType.INT8 and has_constant_weights


def _real(value: Value | None, codes: Array | None = None) -> Array:
    assert value is not None and value.quantization is not None
    codes = value.constant.numpy() if value.constant else codes
    assert codes is not None
    return value.quantization.dequantize(codes).astype(np.float64)


def _within(x: Array, value: Value) -> Array:
    return np.asarray(x.clip(*real_range(value)[:2]))


def _sigmoid(x: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(x / 2))


class SaturatingRecurrence:
    """One LSTM or SVDF, which starts from fresh state and carries that from call to call."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._state: list[Array] = []

    def call(self, x: Array) -> Array:
        """Takes codes, or the real numbers that earlier float operators have made in their place."""
        node = self._node
        if x.dtype.kind != "f":
            x = _real(node.input(0), x)
        step = self._svdf_step if node.op == "SVDF" else self._lstm_step
        if not is_sequence(node):
            return step(x).astype(np.float32)
        time_axis = 1 if is_batch_major(node) else 0
        return np.stack([step(rows) for rows in np.moveaxis(x, time_axis, 0)], time_axis).astype(np.float32)

    def _svdf_step(self, x: Array) -> Array:
        node = self._node
        times = _real(node.input(2))
        [memory] = self._state or [np.zeros((len(x), *times.shape))]
        latest = _within(x @ _real(node.input(1)).T, node.input(4))
        self._state = [np.concatenate([memory[..., 1:], latest[..., None]], -1)]
        sums = (self._state[0] * times).reshape(len(x), len(times) // node.options.rank, -1).sum(-1)
        return np.asarray(sums + _real(node.input(3)) if node.optional_input(3) else sums)

    def _lstm_step(self, x: Array) -> Array:
        [layer] = lstm_layers(self._node)
        options = self._node.options
        gates = {gate.name: gate for gate in layer.gates}
        cells, width = _real(gates["cell"].recurrent_weights).shape
        output, cell = self._state or [np.zeros((len(x), width)), np.zeros((len(x), cells))]

        def sums(gate: Gate, cell: Array) -> Array:
            total = x @ _real(gate.weights).T
            if not gate.norm:
                total = (total + _real(gate.bias)).clip(-_INPUT_SUM_LIMIT, _INPUT_SUM_LIMIT)
            total = total + output @ _real(gate.recurrent_weights).T
            if gate.peephole:
                total = total + cell * _real(gate.peephole)
            if gate.norm:
                total = (total - total.mean(1, keepdims=True)) / np.sqrt(total.var(1, keepdims=True) + 1e-8)
                total = total * _real(gate.norm) + _real(gate.bias)
            return np.asarray(total)

        forget = _sigmoid(sums(gates["forget"], cell))
        admit = _sigmoid(sums(gates["input"], cell)) if "input" in gates else 1 - forget
        limit = min(options.cell_clip or np.inf, -real_range(layer.cell_state)[0])
        cell = (forget * cell + admit * np.tanh(sums(gates["cell"], cell))).clip(-limit, limit)
        hidden = _sigmoid(sums(gates["output"], cell)) * np.tanh(cell)
        if layer.projection:
            hidden = hidden @ _real(layer.projection).T + (_real(layer.projection_bias) if layer.projection_bias else 0)
            hidden = hidden.clip(-(options.proj_clip or np.inf), options.proj_clip or np.inf)
        self._state = [_within(hidden, layer.output_state), cell]
        return self._state[0]
