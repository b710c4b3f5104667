"""An LSTM's arithmetic on int8 codes, with an int16 cell. Within a step, all values are int64.

Gates are fractions of 2**15. The activation is tanh, whatever the options say.
"""

from collections.abc import Sequence

import numpy as np

from tflite2tf.ir import DType, Node, Value
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.quantized import codes
from tflite2tf.lowering.quantized.fixed_point import (
    Multiplier,
    exponent_of_two,
    rescale,
    rescale_wide,
    rounding_shift,
    saturate,
)
from tflite2tf.lowering.recurrent import sequences, tables
from tflite2tf.lowering.recurrent.activations import clipped
from tflite2tf.lowering.recurrent.integer_norm import fixed_point_norm, float_norm
from tflite2tf.lowering.recurrent.operands import Operands, fixed_size, require_type
from tflite2tf.lowering.recurrent.products import Product, by_column, integer_product
from tflite2tf.lowering.registry import no_exact_lowering
from tflite2tf.ops.lstm import GATES, Gate, LstmLayer
from tflite2tf.ops.recurrent import is_batch_major

_FRACTION_BITS = 15


class _IntegerArithmetic:
    def __init__(self, node: Node, operands: Operands, layer: LstmLayer, gates: list[Gate]) -> None:
        require_type([layer.output_state], DType.INT8)
        require_type([layer.cell_state, *(x for gate in gates for x in (gate.peephole, gate.norm))], DType.INT16)
        require_type([layer.projection_bias, *(gate.bias for gate in gates)], DType.INT32)
        if any(gate.recurrent_weights.rank == 1 for gate in gates):
            raise no_exact_lowering("diagonal recurrent weights in an integer LSTM")
        cell_scale = codes.scale(layer.cell_state)
        exponent = exponent_of_two(cell_scale)
        if exponent is None or not -15 <= exponent <= -9:
            raise no_exact_lowering(f"a cell state of scale {cell_scale}, which is no power of two from 2^-15 to 2^-9")
        self.gates = gates
        self._node, self._operands, self._layer = node, operands, layer
        self._cells, self._cell_bits = fixed_size(gates[0].weights), _FRACTION_BITS + exponent

    def _wide(self, value: Value) -> Tensor:
        return emit.cast(self._operands[value], DType.INT64)

    def _rescaled_product(
        self, source: Value, weights: Sequence[Value], targets: Sequence[np.float32], biases: Sequence[Value] = ()
    ) -> Product:
        """From the codes of `source` to sums in the scale that each matrix has as its target."""
        product = integer_product(self._operands, weights, codes.zero_point(source), DType.INT8)
        factors = [codes.scale(w) * codes.scale(source) / target for w, target in zip(weights, targets)]
        multiplier = Multiplier.of(by_column(weights, factors))
        bias = [emit.concat([self._wide(bias) for bias in biases], 0)] if biases else []
        return lambda rows: rescale(sum(bias, product(rows)), multiplier)

    def complement(self, gate: Tensor) -> Tensor:
        return DType.INT16.limits[1] - gate

    def update(self, cell: Tensor, forget: Tensor, admit: Tensor, candidate: Tensor) -> Tensor:
        kept = rounding_shift(forget * emit.cast(cell, DType.INT64), _FRACTION_BITS)
        added = rounding_shift(admit * candidate, _FRACTION_BITS + self._cell_bits)
        return _narrowed(kept + added, self._layer.cell_state, self._cell_clip())

    def _cell_clip(self) -> float:
        return float(self._node.options.cell_clip)

    def _projected(self, centered: Tensor) -> Tensor:
        """The clip bounds the codes themselves, without regard to their zero point."""
        offset = codes.zero_point(self._layer.output_state)
        return _narrowed(centered + offset, self._node.output, self._node.options.proj_clip)


def _narrowed(x: Tensor, target: Value, clip: float) -> Tensor:
    dtype = codes.storage(target)
    limit = int(min(float(np.float32(clip) / codes.scale(target)), dtype.limits[1]))
    return emit.cast(clipped(x, limit) if limit else saturate(x, dtype), dtype)


class WideGates(_IntegerArithmetic):
    """LiteRT's 8x8_16. Its five intermediates are each gate's sums before its layer norm, and the hidden values."""

    def __init__(self, node: Node, operands: Operands, layer: LstmLayer) -> None:
        super().__init__(node, operands, layer, layer.gates)
        gates, self._hidden = layer.gates, node.intermediates[4]
        scales = [self._sum_scale(gate) for gate in gates]
        biases = [gate.bias for gate in gates if not gate.norm]
        self._inflow = self._rescaled_product(node.input(0), [gate.weights for gate in gates], scales, biases)
        self._recurrence = self._rescaled_product(layer.output_state, [g.recurrent_weights for g in gates], scales)
        self._peepholes = {gate: self._peephole(gate, gate.peephole) for gate in gates if gate.peephole}
        self._projection = self._projector(layer.projection) if layer.projection else None

    def _sum_scale(self, gate: Gate) -> np.float32:
        intermediate = self._node.intermediates[GATES.index(gate.name)]
        return codes.scale(intermediate) if gate.norm else np.float32(2.0 ** (tables.GATE_BITS - _FRACTION_BITS))

    def _peephole(self, gate: Gate, value: Value) -> Product:
        weights, layer = self._wide(value), self._layer
        width = fixed_size(layer.projection) if layer.projection else self._cells
        if width > self._cells:
            raise no_exact_lowering("peepholes with a projection that widens, where LiteRT overruns their weights")
        if width < self._cells:
            # LiteRT takes the rows of the cell state to be as long as those of the output.
            batch = sequences.batch_of(self._node, self._operands, layer.output_state, width)
            rows = 1 if is_batch_major(self._node) else batch
            repeated = emit.op("Tile", emit.slice_(weights, [0], [width]), emit.vector([rows]), out_shape=(None,))
            weights = emit.reshape(emit.pad(repeated, [(0, rows * (self._cells - width))]), [rows, self._cells])
        factor = 2.0 ** (self._cell_bits - _FRACTION_BITS) * float(codes.scale(value)) / float(self._sum_scale(gate))
        return lambda cell: rescale(emit.cast(cell, DType.INT64) * weights, Multiplier.of(np.float32(factor)))

    def _projector(self, weights: Value) -> Product:
        """LiteRT subtracts the hidden values' zero point where it would be added, and the reverse."""
        layer, offset = self._layer, -codes.zero_point(self._hidden)
        product = integer_product(self._operands, [weights], offset, DType.INT8)
        multiplier = Multiplier.of(codes.scale(weights) * codes.scale(self._hidden) / codes.scale(layer.output_state))
        bias = [self._wide(layer.projection_bias)] if layer.projection_bias else []
        return lambda hidden: rescale(sum(bias, product(saturate(hidden + offset, DType.INT8))), multiplier)

    def input_sums(self, *inputs: Tensor) -> Tensor:
        return saturate(self._inflow(*inputs), DType.INT16)

    def sums(self, from_inputs: Tensor, output: Tensor) -> Tensor:
        return saturate(from_inputs + self._recurrence(output), DType.INT16)

    def gate(self, gate: Gate, sums: Tensor, cell: Tensor) -> Tensor:
        if gate.peephole:
            sums = saturate(sums + self._peepholes[gate](cell), DType.INT16)
        if gate.norm:
            weights, bias = self._operands[gate.norm], self._operands[gate.bias]
            sums = fixed_point_norm(sums, self._cells, weights, bias, codes.scale(gate.norm))
        return tables.tanh(sums) if gate.name == "cell" else tables.logistic(sums)

    def output(self, gate: Tensor, cell: Tensor) -> Tensor:
        multiplier = Multiplier.of(np.float32(2.0 ** (-2 * _FRACTION_BITS) / float(codes.scale(self._hidden))))
        hidden = rescale(gate * tables.tanh(emit.cast(cell, DType.INT64), self._cell_bits), multiplier)
        if self._projection is None:
            return emit.cast(saturate(hidden + codes.zero_point(self._hidden), DType.INT8), DType.INT8)
        return self._projected(self._projection(hidden))


class NarrowGates(_IntegerArithmetic):
    """LiteRT's 8x8_8. Its twelve intermediates are, for each gate, the sums and then their two int8 terms.

    It always couples the input gate to the forget gate, and ignores peepholes.
    """

    def __init__(self, node: Node, operands: Operands, layer: LstmLayer) -> None:
        super().__init__(node, operands, layer, layer.gates[-3:])
        if not (layer.projection and layer.projection_bias and layer.gates[0].norm) or self._cell_bits:
            raise no_exact_lowering("an LSTM with 8-bit gates but no layer norm, projection bias, or cell scale 2^-15")
        totals, inflows, recurrences = (node.intermediates[3 + term :: 3] for term in range(3))
        weights = [gate.weights for gate in self.gates]
        self._inflow = self._term(node.input(0), weights, inflows, _ratios(inflows, totals), inflows)
        # For the output gate, LiteRT takes the forget gate's shift as the fraction, and the cell gate's zero point.
        ratios = _ratios(recurrences, totals)
        ratios.fraction[2] = ratios.shift[0]
        weights, offsets = [gate.recurrent_weights for gate in self.gates], [*recurrences[:2], inflows[1]]
        self._recurrence = self._term(layer.output_state, weights, recurrences, ratios, offsets)
        self._projection = integer_product(operands, [layer.projection], 0, DType.INT16)
        factor = float(codes.scale(layer.projection)) * 2.0**-_FRACTION_BITS / float(codes.scale(layer.output_state))
        self._projection_multiplier = Multiplier.of(np.float32(factor))
        self._projection_bias = self._wide(layer.projection_bias)

    def _term(
        self, source: Value, weights: list[Value], terms: Sequence[Value], ratios: Multiplier, offsets: Sequence[Value]
    ) -> Product:
        """A product that passes through int8 codes on its way to the scale of the sums."""
        product = self._rescaled_product(source, weights, [codes.scale(term) for term in terms])
        offset = by_column(weights, [codes.zero_point(value) for value in offsets]).astype(np.int8).astype(np.int64)
        low, high = (limit - offset for limit in DType.INT8.limits)
        multiplier = Multiplier(*(by_column(weights, list(part)) for part in ratios))
        return lambda rows: rescale(emit.clip(product(rows), low, high), multiplier)

    def _cell_clip(self) -> float:
        return clip if (clip := super()._cell_clip()) < 1 else 0

    def input_sums(self, *inputs: Tensor) -> Tensor:
        return self._inflow(*inputs)

    def sums(self, from_inputs: Tensor, output: Tensor) -> Tensor:
        return saturate(from_inputs + self._recurrence(output), DType.INT16)

    def gate(self, gate: Gate, sums: Tensor, cell: Tensor) -> Tensor:
        assert gate.norm is not None
        weights, bias = self._operands[gate.norm], self._operands[gate.bias]
        sums = float_norm(sums, self._cells, weights, bias, codes.scale(gate.norm))
        return tables.float_tanh(sums) if gate.name == "cell" else tables.float_logistic(sums)

    def output(self, gate: Tensor, cell: Tensor) -> Tensor:
        hidden = rounding_shift(gate * tables.float_tanh(emit.cast(cell, DType.INT64), 0), _FRACTION_BITS)
        sums = self._projection(hidden) + self._projection_bias
        return self._projected(rescale_wide(sums, self._projection_multiplier))


def _ratios(terms: Sequence[Value], totals: Sequence[Value]) -> Multiplier:
    return Multiplier.of([codes.scale(term) / codes.scale(total) for term, total in zip(terms, totals)])
