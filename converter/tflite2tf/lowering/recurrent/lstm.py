"""The full LSTM cell. Its structure is here; `real_lstm` and `integer_lstm` supply the arithmetic."""

from typing import Protocol

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.recurrent import sequences
from tflite2tf.lowering.recurrent.basic_lstm import basic_lstm
from tflite2tf.lowering.recurrent.integer_lstm import NarrowGates, WideGates
from tflite2tf.lowering.recurrent.operands import Operands, fixed_size, lowers_recurrent
from tflite2tf.lowering.recurrent.products import split_gates
from tflite2tf.lowering.recurrent.real_lstm import RealArithmetic
from tflite2tf.lowering.registry import no_exact_lowering
from tflite2tf.ops.lstm import AUX_INPUT, Gate, LstmLayer, lstm_layers
from tflite2tf.ops.recurrent import is_batch_major


class Arithmetic(Protocol):
    gates: list[Gate]

    def input_sums(self, *inputs: Tensor) -> Tensor:
        """What the inputs' rows give to the sums of all gates, side by side."""

    def sums(self, from_inputs: Tensor, output: Tensor) -> Tensor:
        """With the part of the previous output."""

    def gate(self, gate: Gate, sums: Tensor, cell: Tensor) -> Tensor:
        """From a gate's sums, through its peephole and layer norm, to its activation."""

    def complement(self, gate: Tensor) -> Tensor: ...

    def update(self, cell: Tensor, forget: Tensor, admit: Tensor, candidate: Tensor) -> Tensor:
        """`forget * cell + admit * candidate`, clipped."""

    def output(self, gate: Tensor, cell: Tensor) -> Tensor:
        """`gate * activation(cell)`, projected and clipped."""


@lowers_recurrent("LSTM UNIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_LSTM")
def _lstm(node: Node, operands: Operands) -> list[Tensor]:
    if node.op == "LSTM" and node.options.kernel_type == "BASIC":
        return basic_lstm(node, operands)
    x, aux, results = node.input(0), node.optional_input(AUX_INPUT), []
    for layer, backward in zip(lstm_layers(node), (False, True)):
        cell = _cell(layer, _arithmetic(node, operands, layer))
        merges_rows = backward and node.options.merge_outputs and is_batch_major(node)
        if merges_rows and sequences.batch_of(node, operands, *cell.states[0]) != 1:
            raise UnsupportedError("merge_outputs on a batch-major batch of several, where LiteRT overruns its state")
        has_aux_weights = layer.gates[0].aux_weights is not None
        inputs = sequences.layer_inputs(x, aux, has_aux_weights=has_aux_weights, backward=backward)
        results.append(sequences.run(node, operands, cell, inputs, backward=backward))
    return sequences.joined(node, results)


def _arithmetic(node: Node, operands: Operands, layer: LstmLayer) -> Arithmetic:
    if node.input(0).dtype is not DType.INT8 or node.op == "BIDIRECTIONAL_SEQUENCE_LSTM":
        return RealArithmetic(node, operands, layer)
    if len(node.intermediates) == 5:
        return WideGates(node, operands, layer)
    if len(node.intermediates) == 12 and node.op == "LSTM":
        return NarrowGates(node, operands, layer)
    raise no_exact_lowering(f"an int8 LSTM with {len(node.intermediates)} intermediates")


def _cell(layer: LstmLayer, arithmetic: Arithmetic) -> sequences.Cell:
    gates = {gate.name: gate for gate in arithmetic.gates}

    def step(from_inputs: Tensor, output: Tensor, cell: Tensor) -> list[Tensor]:
        sums = dict(zip(gates, split_gates(arithmetic.sums(from_inputs, output), len(gates))))

        def opened(name: str, cell: Tensor) -> Tensor:
            return arithmetic.gate(gates[name], sums[name], cell)

        forget = opened("forget", cell)
        admit = opened("input", cell) if "input" in gates else arithmetic.complement(forget)
        cell = arithmetic.update(cell, forget, admit, opened("cell", cell))
        return [arithmetic.output(opened("output", cell), cell), cell]

    cells = fixed_size(gates["output"].weights)
    width = fixed_size(layer.projection) if layer.projection else cells
    return sequences.Cell(arithmetic.input_sums, step, [(layer.output_state, width), (layer.cell_state, cells)])
