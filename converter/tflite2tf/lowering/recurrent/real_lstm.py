"""An LSTM's arithmetic on floats, with float weights or the 8-bit ones of a hybrid model."""

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node, Value
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.recurrent.activations import activated, clipped, within_former_range
from tflite2tf.lowering.recurrent.operands import Operands, require_type
from tflite2tf.lowering.recurrent.products import real_input_sums, real_product, real_weights
from tflite2tf.lowering.registry import no_exact_lowering
from tflite2tf.ops.lstm import AUX_INPUT, INTEGER_GATE_LIMIT, Gate, LstmLayer
from tflite2tf.quantization.ranges import real_range

_EPSILON = 1e-8


class RealArithmetic:
    def __init__(self, node: Node, operands: Operands, layer: LstmLayer) -> None:
        _check(node, layer)
        self.gates = layer.gates
        self._node, self._operands, self._layer = node, operands, layer
        self._recurrence = real_product(node, operands, [gate.recurrent_weights for gate in layer.gates])
        self._peepholes = {gate: real_weights(operands, gate.peephole) for gate in layer.gates if gate.peephole}
        self._projection = real_product(node, operands, [layer.projection]) if layer.projection else None

    def input_sums(self, *inputs: Tensor) -> Tensor:
        gates = self.gates
        weights = [[gate.weights for gate in gates], [gate.aux_weights for gate in gates if gate.aux_weights]]
        from_inputs = real_input_sums(
            self._node, self._operands, weights, [gate.bias for gate in gates if not gate.norm]
        )(*inputs)
        was_integer = real_range(self._layer.cell_state)[2] > 0
        return clipped(from_inputs, INTEGER_GATE_LIMIT) if was_integer and not gates[0].norm else from_inputs

    def sums(self, from_inputs: Tensor, output: Tensor) -> Tensor:
        return from_inputs + self._recurrence(output)

    def gate(self, gate: Gate, sums: Tensor, cell: Tensor) -> Tensor:
        if gate.peephole:
            sums = sums + cell * self._peepholes[gate]
        if gate.norm:
            centered = sums - emit.reduction("Mean", sums, [1], keep_dims=True)
            variance = emit.reduction("Mean", emit.op("Square", centered), [1], keep_dims=True)
            normalized = centered * emit.op("Rsqrt", variance + _EPSILON)
            sums = normalized * self._operands[gate.norm] + self._operands[gate.bias]
        return activated(self._node, sums) if gate.name == "cell" else emit.op("Sigmoid", sums)

    def complement(self, gate: Tensor) -> Tensor:
        return 1 - gate

    def update(self, cell: Tensor, forget: Tensor, admit: Tensor, candidate: Tensor) -> Tensor:
        return clipped(forget * cell + admit * candidate, self._node.options.cell_clip)

    def output(self, gate: Tensor, cell: Tensor) -> Tensor:
        hidden = gate * activated(self._node, cell)
        if self._projection is None:
            return within_former_range(hidden, self._layer.output_state)
        projected, bias = self._projection(hidden), self._layer.projection_bias
        if bias:
            projected = emit.op("BiasAdd", projected, self._operands[bias])
        return within_former_range(clipped(projected, self._node.options.proj_clip), self._layer.output_state)


def _check(node: Node, layer: LstmLayer) -> None:
    if node.options.fused_activation_function == "NONE":
        raise UnsupportedError("fused_activation_function NONE, with which LiteRT computes on stale scratch memory")
    floats = [node.input(0), node.optional_input(AUX_INPUT), layer.output_state, layer.cell_state]
    floats += [layer.projection_bias, *(value for gate in layer.gates for value in (gate.bias, gate.norm))]
    require_type(floats, DType.FLOAT32)
    if any(_is_sparse(gate.recurrent_weights) for gate in layer.gates):
        raise no_exact_lowering("sparse recurrent weights, whose product LiteRT scales by the range of the input")
    if node.options.asymmetric_quantize_inputs and any(map(_is_sparse, node.operands)):
        raise no_exact_lowering("asymmetric_quantize_inputs with sparse weights, where LiteRT drops the zero points")


def _is_sparse(weights: Value) -> bool:
    return weights.is_quantized and weights.is_stored_sparse
