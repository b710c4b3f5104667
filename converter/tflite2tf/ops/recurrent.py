"""Simple recurrent layers and SVDF, and what all recurrent operators share."""

from collections.abc import Sequence
from typing import NamedTuple

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Dim, Node, Shape, Value, dims
from tflite2tf.ir.dims import Dims, format_shape
from tflite2tf.ops.registry import add_traits, define
from tflite2tf.ops.rules import describe, like, positive, ranked
from tflite2tf.ops.traits import (
    Axes,
    Parameters,
    computing,
)

RECURRENT = computing(Axes.RECURRENT, parameters=Parameters.WEIGHTS, reads_uint8_as_int8=True)


def is_sequence(node: Node) -> bool:
    """Whether the input has a time axis. Otherwise, each call is one step."""
    return "SEQUENCE" in node.op


def is_batch_major(node: Node) -> bool:
    return is_sequence(node) and not node.options.time_major


def require_shape(value: Value | None, shape: Dims, operand: str) -> None:
    if value is not None and not dims.compatible(value.shape, shape):
        raise ShapeError(f"{describe(value, operand)} must have the shape {format_shape(shape)}")


def all_or_none(what: str, operands: Sequence[Value | None]) -> None:
    if any(operands) and not all(operands):
        raise ShapeError(f"it has only some of its {what}")


def input_dims(node: Node, x: Value) -> Dims:
    return ranked(x, 3 if is_sequence(node) else 2, "input")


def batch_size(node: Node) -> Dim:
    return input_dims(node, node.input(0))[0 if is_batch_major(node) else -2]


def output_shapes(node: Node, widths: Sequence[Dim]) -> list[Shape]:
    """One output for each direction, or one for both."""
    merges = len(widths) > 1 and node.options.merge_outputs
    leading = input_dims(node, node.input(0))[:-1]
    return [(*leading, width) for width in ([dims.total(widths)] if merges else widths)]


def aux_width(node: Node, aux: Value | None, weights: Sequence[Value | None]) -> Dim:
    """An auxiliary input runs beside the input. Without weights of its own, it is the backward layer's input."""
    all_or_none("auxiliary input and weights", [aux, *weights] if any(weights) else [])
    if aux is None:
        return None
    *leading, width = input_dims(node, node.input(0))
    require_shape(aux, (*leading, None if any(weights) else width), "aux_input")
    return ranked(aux, 3, "aux_input")[-1]


class RNNOptions(NamedTuple):
    fused_activation_function: str = "NONE"
    asymmetric_quantize_inputs: bool = False


class SequenceRNNOptions(NamedTuple):
    time_major: bool = False
    fused_activation_function: str = "NONE"
    asymmetric_quantize_inputs: bool = False


class BidirectionalSequenceRNNOptions(NamedTuple):
    time_major: bool = False
    fused_activation_function: str = "NONE"
    merge_outputs: bool = False
    asymmetric_quantize_inputs: bool = False


class RnnLayer(NamedTuple):
    weights: Value
    recurrent_weights: Value
    bias: Value
    state: Value
    aux_weights: Value | None


def rnn_layers(node: Node) -> list[RnnLayer]:
    """The forward layer, then the backward one if there is one."""
    starts = (1, 5) if node.op == "BIDIRECTIONAL_SEQUENCE_RNN" else (1,)
    return [
        RnnLayer(node.input(i), node.input(i + 1), node.input(i + 2), node.input(i + 3), node.optional_input(aux))
        for i, aux in zip(starts, (10, 11))
    ]


def _rnn_shape(node: Node, x: Value, *others: Value | None) -> list[Shape]:
    layers = rnn_layers(node)
    aux = aux_width(node, node.optional_input(9), [layer.aux_weights for layer in layers])
    widths = [ranked(layer.weights, 2, "weights")[0] for layer in layers]
    for layer, units in zip(layers, widths):
        require_shape(layer.weights, (units, input_dims(node, x)[-1]), "weights")
        require_shape(layer.aux_weights, (units, aux), "aux_weights")
        require_shape(layer.recurrent_weights, (units, units), "recurrent_weights")
        require_shape(layer.bias, (units,), "bias")
        require_shape(layer.state, (batch_size(node), units), "state")
    return output_shapes(node, widths)


for _name, _options in (("RNN", RNNOptions), ("UNIDIRECTIONAL_SEQUENCE_RNN", SequenceRNNOptions)):
    define(
        _name,
        "input weights recurrent_weights bias state",
        options=_options,
        updates=(4,),
        dtype=like(0),
        shape=_rnn_shape,
        traits=RECURRENT,
    )

define(
    "BIDIRECTIONAL_SEQUENCE_RNN",
    "input fw_weights fw_recurrent_weights fw_bias fw_state bw_weights bw_recurrent_weights bw_bias bw_state"
    " aux_input? fw_aux_weights? bw_aux_weights?",
    options=BidirectionalSequenceRNNOptions,
    outputs=None,
    updates=(4, 8),
    dtype=like(0),
    shape=_rnn_shape,
    traits=RECURRENT,
)


class SVDFOptions(NamedTuple):
    rank: int = 0
    fused_activation_function: str = "NONE"
    asymmetric_quantize_inputs: bool = False


def _svdf_shape(node: Node, x: Value, features: Value, times: Value, bias: Value | None, state: Value) -> Shape:
    """Each filter remembers its last few features, and each unit sums `rank` filters."""
    batch, width = input_dims(node, x)
    filters, memory = ranked(times, 2, "time_weights")
    positive(rank=node.options.rank, memory=memory if isinstance(memory, int) else 1)
    if isinstance(filters, int) and filters % node.options.rank:
        raise ShapeError(f"its {filters} filters do not divide into groups of rank {node.options.rank}")
    units = dims.divide(filters, node.options.rank)
    require_shape(features, (filters, width), "feature_weights")
    require_shape(bias, (units,), "bias")
    require_shape(state, (batch, dims.multiply(filters, memory)), "state")
    return batch, units


define(
    "SVDF",
    "input feature_weights time_weights bias? state",
    options=SVDFOptions,
    updates=(4,),
    dtype=like(0),
    shape=_svdf_shape,
    traits=RECURRENT,
)

add_traits("RNN UNIDIRECTIONAL_SEQUENCE_RNN SVDF", hybrid_weights=(1, 2))
