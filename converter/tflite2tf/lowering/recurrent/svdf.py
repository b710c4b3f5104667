"""SVDF: each filter weighs the last few values of one feature, and each unit sums `rank` filters."""

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.convolution import add_bias
from tflite2tf.lowering.quantized import codes
from tflite2tf.lowering.quantized.fixed_point import Multiplier, rescale, saturate, wrap
from tflite2tf.lowering.recurrent import sequences
from tflite2tf.lowering.recurrent.activations import activated, within_former_range
from tflite2tf.lowering.recurrent.operands import Operands, fixed_size, lowers_recurrent, require_type
from tflite2tf.lowering.recurrent.products import integer_product, real_product, real_weights


@lowers_recurrent("SVDF")
def _svdf(node: Node, operands: Operands) -> list[Tensor]:
    return (_integer if node.input(0).dtype is DType.INT8 else _real)(node, operands)


def _real(node: Node, operands: Operands) -> list[Tensor]:
    x, features, times, bias = node.input(0), node.input(1), node.input(2), node.optional_input(3)
    require_type([x, bias, node.input(4)], DType.FLOAT32)
    latest = within_former_range(real_product(node, operands, [features])(operands[x]), node.input(4))
    memory, state = _remember(node, operands, latest)
    sums = _unit_sums(node, memory * real_weights(operands, times))
    return [activated(node, add_bias(sums, operands[bias] if bias else None)), state]


def _integer(node: Node, operands: Operands) -> list[Tensor]:
    x, features, times, bias, state = node.input(0), node.input(1), node.input(2), node.optional_input(3), node.input(4)
    require_type([times, state], DType.INT16)
    require_type([bias], DType.INT32)
    if (activation := node.options.fused_activation_function) != "RELU":
        raise UnsupportedError(f"fused_activation_function {activation}, which LiteRT rejects on an integer SVDF")
    sums = integer_product(operands, [features], codes.zero_point(x), DType.INT8)(operands[x])
    latest = rescale(sums, Multiplier.of(codes.scale(x) * codes.scale(features) / codes.scale(state)))
    memory, new_state = _remember(node, operands, emit.cast(saturate(latest, DType.INT16), DType.INT16))
    sums = _unit_sums(node, emit.cast(memory, DType.INT64) * emit.cast(operands[times], DType.INT64))
    if bias:
        sums = sums + emit.cast(operands[bias], DType.INT64)
    multiplier = Multiplier.of(codes.scale(state) * codes.scale(times) / codes.scale(node.output))
    # The kernel insists on RELU, and then does not apply it.
    return [codes.to_codes(rescale(wrap(sums, DType.INT32), multiplier), node, DType.INT8.limits), new_state]


def _remember(node: Node, operands: Operands, latest: Tensor) -> tuple[Tensor, Tensor]:
    """Drops each filter's oldest value for the latest. Gives [batch, filters, memory], and the same as the state."""
    state, filters, length = node.input(4), fixed_size(node.input(2)), fixed_size(node.input(2), 1)
    batch = sequences.batch_of(node, operands, state, filters * length)
    memory = emit.reshape(sequences.state_rows(operands, state, batch, filters * length), [batch, filters, length])
    memory = emit.concat([emit.slice_(memory, [0, 0, 1], [-1, -1, -1]), emit.expand_dims(latest, 2)], 2)
    return memory, emit.reshape(memory, [batch, filters * length])


def _unit_sums(node: Node, weighted: Tensor) -> Tensor:
    rank, filters, length = node.options.rank, fixed_size(node.input(2)), fixed_size(node.input(2), 1)
    return emit.reduction("Sum", emit.reshape(weighted, [-1, filters // rank, rank * length]), [2])
