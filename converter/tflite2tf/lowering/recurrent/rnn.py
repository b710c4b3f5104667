"""Simple recurrent layers: `state = activation(bias + weights @ input + recurrent_weights @ state)`."""

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node, Value
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.recurrent import sequences
from tflite2tf.lowering.recurrent.activations import activated
from tflite2tf.lowering.recurrent.operands import Operands, fixed_size, lowers_recurrent, require_type
from tflite2tf.lowering.recurrent.products import real_input_sums, real_product
from tflite2tf.ops.recurrent import RnnLayer, is_batch_major, rnn_layers


@lowers_recurrent("RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN")
def _rnn(node: Node, operands: Operands) -> list[Tensor]:
    layers, results = rnn_layers(node), []
    # LiteRT's hybrid kernel goes over a time-major sequence as many times as it has steps.
    repeats = len(layers) > 1 and node.options.time_major and layers[0].weights.dtype is not DType.FLOAT32
    passes = emit.size(operands[node.input(0)], 0) if repeats else 1
    for layer, backward in zip(layers, (False, True)):
        cell, inputs = _cell(node, operands, layer), _inputs(node, layer, backward)
        results.append(sequences.run(node, operands, cell, inputs, backward=backward, passes=passes))
    return sequences.joined(node, results)


def _cell(node: Node, operands: Operands, layer: RnnLayer) -> sequences.Cell:
    require_type([node.input(0), node.optional_input(9), layer.bias, layer.state], DType.FLOAT32)
    recurrence = real_product(node, operands, [layer.recurrent_weights])
    weights = [[w] for w in (layer.weights, layer.aux_weights) if w is not None]
    return sequences.Cell(
        real_input_sums(node, operands, weights, [layer.bias]),
        lambda from_inputs, state: [activated(node, from_inputs + recurrence(state))],
        [(layer.state, fixed_size(layer.weights))],
    )


def _inputs(node: Node, layer: RnnLayer, backward: bool) -> list[Value]:
    x, aux = node.input(0), node.optional_input(9)
    if layer.aux_weights is None:
        # In batch-major order, LiteRT's backward layer reads the input even if it was given one of its own.
        return sequences.layer_inputs(
            x, None if is_batch_major(node) else aux, has_aux_weights=False, backward=backward
        )
    is_sound = is_batch_major(node) and layer.weights.dtype is DType.FLOAT32
    if not is_sound and fixed_size(layer.aux_weights, 1) != fixed_size(layer.weights, 1):
        raise UnsupportedError("an auxiliary input of another width than the input, which LiteRT reads out of step")
    return sequences.layer_inputs(x, aux, has_aux_weights=True, backward=backward)
