"""LSTM's basic kernel: one product over `[input, activation]`, for the gates input, cell, forget and output."""

from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.quantized import codes
from tflite2tf.lowering.quantized.accumulation import matrix_sums
from tflite2tf.lowering.quantized.fixed_point import (
    Multiplier,
    doubling_high_multiply,
    exponent_of_two,
    rescale,
    rounding_shift,
    saturate,
)
from tflite2tf.lowering.recurrent import sequences, tables
from tflite2tf.lowering.recurrent.operands import Operands, fixed_size, require_type
from tflite2tf.lowering.recurrent.products import split_gates
from tflite2tf.lowering.registry import no_exact_lowering
from tflite2tf.lowering.target import Factor

_ZERO_POINT = 128  # of the input and the activation, whatever the file says
_STATE_BITS = 4  # the integer bits of the state


def basic_lstm(node: Node, operands: Operands) -> list[Tensor]:
    """It has no activation or clip to choose: LiteRT ignores those options."""
    x, activation, weights, _, state = node.operands
    units = fixed_size(weights) // 4
    batch = sequences.batch_of(node, operands, state, units)
    previous, cell = (sequences.state_rows(operands, value, batch, units) for value in (activation, state))
    joined = emit.concat([operands[x], previous], 1)
    sums, cell, output = (_integer_step if x.dtype is DType.UINT8 else _real_step)(node, operands, joined, cell)
    return [output, cell, joined, sums, output, cell]


def _real_step(node: Node, operands: Operands, joined: Tensor, cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    require_type(node.operands, DType.FLOAT32)
    product = emit.matmul(joined, operands[node.input(2)], transpose_b=True)
    sums = emit.op("BiasAdd", product, operands[node.input(3)])
    admit, candidate, forget, gate = map(emit.op, ("Sigmoid", "Tanh", "Sigmoid", "Sigmoid"), split_gates(sums, 4))
    cell = admit * candidate + forget * cell
    return sums, cell, gate * emit.op("Tanh", cell)


def _integer_step(node: Node, operands: Operands, joined: Tensor, cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    _, _, weights, bias, state = node.operands
    for value, dtype in ((weights, DType.UINT8), (bias, DType.INT32), (state, DType.INT16)):
        require_type([value], dtype)
    if exponent_of_two(codes.scale(node.outputs[1])) != _STATE_BITS - 15:
        raise no_exact_lowering(f"a state of scale {codes.scale(node.outputs[1])}, where LiteRT needs 2^-11")
    factors = Factor(joined, _ZERO_POINT), Factor(operands[weights], codes.zero_point(weights))
    product = matrix_sums(operands.target, *factors).tensor
    sums = emit.cast(product, DType.INT64) + emit.cast(operands[bias], DType.INT64)
    sums = saturate(_rescale_upward(sums, Multiplier.of(codes.scale(bias) * 2 ** (15 - tables.GATE_BITS))), DType.INT16)
    admit, candidate, forget, gate = split_gates(sums, 4)
    added = rounding_shift(_times(tables.logistic(admit), tables.tanh(candidate)), _STATE_BITS)
    cell = saturate(added + _times(tables.logistic(forget), emit.cast(cell, DType.INT64)), DType.INT16)
    hidden = _times(tables.logistic(gate), tables.tanh(saturate(cell * 2, DType.INT16)))
    output = saturate(rounding_shift(hidden, 8), DType.INT8) + _ZERO_POINT
    return emit.cast(sums, DType.INT16), emit.cast(cell, DType.INT16), emit.cast(output, DType.UINT8)


def _rescale_upward(x: Tensor, multiplier: Multiplier) -> Tensor:
    """Even the reference resolver leaves this product to ruy, whose second rounding also sends ties upward."""
    bits = max(-int(multiplier.shift), 0)
    x = rescale(x, multiplier._replace(shift=multiplier.shift + bits))
    return (x + (1 << bits >> 1)) >> bits


def _times(a: Tensor, b: Tensor) -> Tensor:
    return doubling_high_multiply(a, b, DType.INT16)
