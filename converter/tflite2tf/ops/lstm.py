"""The LSTM operators. `lstm_layers` sorts their dozens of operands by direction and gate."""

from typing import NamedTuple

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Dim, Node, Shape, Value, dims
from tflite2tf.ops.recurrent import (
    RECURRENT,
    all_or_none,
    aux_width,
    batch_size,
    input_dims,
    output_shapes,
    require_shape,
)
from tflite2tf.ops.registry import OpDef, add_traits, define, define_integer_kernel
from tflite2tf.ops.rules import describe, like, ranked
from tflite2tf.ops.traits import Scaling

GATES = ("input", "forget", "cell", "output")
INTEGER_GATE_LIMIT = 8  # where an integer kernel saturates the inputs' part of a gate, before adding the rest


class LSTMOptions(NamedTuple):
    fused_activation_function: str = "NONE"
    cell_clip: float = 0.0
    proj_clip: float = 0.0
    kernel_type: str = "FULL"
    asymmetric_quantize_inputs: bool = False


class UnidirectionalSequenceLSTMOptions(NamedTuple):
    fused_activation_function: str = "NONE"
    cell_clip: float = 0.0
    proj_clip: float = 0.0
    time_major: bool = False
    asymmetric_quantize_inputs: bool = False
    diagonal_recurrent_tensors: bool = False  # LiteRT goes by the rank of each tensor instead


class BidirectionalSequenceLSTMOptions(NamedTuple):
    fused_activation_function: str = "NONE"
    cell_clip: float = 0.0
    proj_clip: float = 0.0
    merge_outputs: bool = False
    time_major: bool = False
    asymmetric_quantize_inputs: bool = False


def _each_gate(pattern: str) -> list[str]:
    """The input gate is optional: without it, the forget gate's complement lets the input in."""
    return [pattern.format(gate) + "?" * (gate == "input" and "?" not in pattern) for gate in GATES]


_PARAMETERS = [
    *_each_gate("input_to_{}_weights"),
    *_each_gate("recurrent_to_{}_weights"),
    *(f"cell_to_{gate}_weights?" for gate in GATES if gate != "cell"),
    *_each_gate("{}_gate_bias"),
    "projection_weights?",
    "projection_bias?",
]
_STATES = ["output_state", "cell_state"]


def _both_ways(names: list[str]) -> list[str]:
    return [direction + name for direction in ("fw_", "bw_") for name in names]


_ONE_WAY = ["input", *_PARAMETERS, *_STATES, *_each_gate("{}_layer_norm_coefficients?")]
_TWO_WAY = [
    "input",
    *_both_ways(_PARAMETERS),
    *_both_ways(_STATES),
    "aux_input?",
    *_both_ways(_each_gate("aux_input_to_{}_weights?")),
]
AUX_INPUT = _TWO_WAY.index("aux_input?")


class Gate(NamedTuple):
    name: str
    weights: Value
    recurrent_weights: Value  # a vector stands for a diagonal matrix
    bias: Value
    aux_weights: Value | None
    peephole: Value | None
    norm: Value | None


class LstmLayer(NamedTuple):
    gates: list[Gate]  # in the order of GATES, of which the first may be absent
    projection: Value | None
    projection_bias: Value | None
    output_state: Value
    cell_state: Value


def lstm_layers(node: Node) -> list[LstmLayer]:
    """The forward layer, then the backward one if there is one."""
    two_way = node.op == "BIDIRECTIONAL_SEQUENCE_LSTM"
    names = _TWO_WAY if two_way else _ONE_WAY
    present = [(name.rstrip("?"), value) for name, value in zip(names, node.inputs) if value is not None]
    return [
        _layer({name.removeprefix(direction): value for name, value in present})
        for direction in (("fw_", "bw_") if two_way else ("",))
    ]


def _layer(operands: dict[str, Value]) -> LstmLayer:
    required = ("input_to_{}_weights", "recurrent_to_{}_weights", "{}_gate_bias")
    all_or_none("input gate's weights and bias", [operands.get(pattern.format("input")) for pattern in required])
    gates = [
        Gate(
            gate,
            operands[f"input_to_{gate}_weights"],
            operands[f"recurrent_to_{gate}_weights"],
            operands[f"{gate}_gate_bias"],
            operands.get(f"aux_input_to_{gate}_weights"),
            operands.get(f"cell_to_{gate}_weights"),
            operands.get(f"{gate}_layer_norm_coefficients"),
        )
        for gate in GATES
        if f"{gate}_gate_bias" in operands
    ]
    all_or_none("peephole weights", [gate.peephole for gate in gates if gate.name != "cell"])
    all_or_none("layer norm coefficients", [gate.norm for gate in gates])
    projection, projection_bias = operands.get("projection_weights"), operands.get("projection_bias")
    if projection_bias and not projection:
        raise ShapeError("it has a projection bias, but no projection weights")
    return LstmLayer(gates, projection, projection_bias, operands["output_state"], operands["cell_state"])


def _lstm_shape(node: Node, *operands: Value | None) -> list[Shape]:
    _require_kernel(node, "FULL")
    if not (node.options.cell_clip >= 0 and node.options.proj_clip >= 0):
        raise ShapeError(f"cell_clip {node.options.cell_clip} and proj_clip {node.options.proj_clip} must be 0 or more")
    layers = lstm_layers(node)
    aux_weights = [gate.aux_weights for layer in layers for gate in layer.gates]
    aux = aux_width(node, node.optional_input(AUX_INPUT), aux_weights)
    return output_shapes(node, [_checked_width(node, layer, aux) for layer in layers])


def _checked_width(node: Node, layer: LstmLayer, aux: Dim) -> Dim:
    cells = ranked(layer.gates[-1].weights, 2, "input_to_output_weights")[0]
    width = ranked(layer.projection, 2, "projection_weights")[0] if layer.projection else cells
    for gate in layer.gates:
        is_diagonal = gate.recurrent_weights.rank == 1 and not dims.conflict(cells, width)
        recurrent_shape = (cells,) if is_diagonal else (cells, width)
        require_shape(gate.weights, (cells, input_dims(node, node.input(0))[-1]), f"input_to_{gate.name}_weights")
        require_shape(gate.recurrent_weights, recurrent_shape, f"recurrent_to_{gate.name}_weights")
        require_shape(gate.aux_weights, (cells, aux), f"aux_input_to_{gate.name}_weights")
        require_shape(gate.bias, (cells,), f"{gate.name}_gate_bias")
        require_shape(gate.peephole, (cells,), f"cell_to_{gate.name}_weights")
        require_shape(gate.norm, (cells,), f"{gate.name}_layer_norm_coefficients")
    require_shape(layer.projection, (width, cells), "projection_weights")
    require_shape(layer.projection_bias, (width,), "projection_bias")
    batch = batch_size(node)
    for operand, state, units in zip(_STATES, (layer.output_state, layer.cell_state), (width, cells)):
        if state.shape is not None and dims.conflict(dims.product(state.shape), dims.multiply(batch, units)):
            raise ShapeError(f"{describe(state, operand)} must hold {units} numbers for each of {batch} batch items")
    return width


def _require_kernel(node: Node, kernel_type: str) -> None:
    if node.op == "LSTM" and node.options.kernel_type != kernel_type:
        raise ShapeError(f"kernel_type {node.options.kernel_type} does not take {len(node.inputs)} operands")


def _basic_shape(node: Node, x: Value, activation: Value, weights: Value, bias: Value, state: Value) -> list[Shape]:
    """The new activation and state, then two workspaces: the joined inputs, and the gates' sums."""
    _require_kernel(node, "BASIC")
    batch, width = input_dims(node, x)
    units = dims.unify(
        ranked(activation, 2, "previous_activation")[1],
        ranked(state, 2, "previous_state")[1],
        "the widths of its states",
    )
    joined, sums = dims.add(width, units), dims.multiply(4, units)
    require_shape(activation, (batch, units), "previous_activation")
    require_shape(state, (batch, units), "previous_state")
    require_shape(weights, (sums, joined), "weights")
    require_shape(bias, (sums,), "bias")
    return [(batch, units), (batch, units), (batch, joined), (batch, sums)]


_BASIC = OpDef(
    "LSTM",
    ("input", "previous_activation", "weights", "bias", "previous_state"),
    options=LSTMOptions,
    outputs=4,
    updates=(1, 4),
    dtype=lambda node: [node.input(index).dtype for index in (1, 4, 0, 4)],
    shape=_basic_shape,
    traits=RECURRENT,
)

define(
    "LSTM",
    " ".join(_ONE_WAY),
    options=LSTMOptions,
    updates=(18, 19),
    dtype=like(0),
    shape=_lstm_shape,
    variant=lambda node: _BASIC if len(node.inputs) == len(_BASIC.operands) else None,
    traits=RECURRENT,
)
define(
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    " ".join(_ONE_WAY),
    options=UnidirectionalSequenceLSTMOptions,
    updates=(18, 19),
    dtype=like(0),
    shape=_lstm_shape,
    traits=RECURRENT,
)
define(
    "BIDIRECTIONAL_SEQUENCE_LSTM",
    " ".join(_TWO_WAY),
    options=BidirectionalSequenceLSTMOptions,
    outputs=None,
    updates=(35, 36, 37, 38),
    dtype=like(0),
    shape=_lstm_shape,
    traits=RECURRENT,
)

define_integer_kernel("UNIDIRECTIONAL_SEQUENCE_LSTM", Scaling.OWN, has_int16=False)
_MATRICES = tuple(index for index, name in enumerate(_ONE_WAY) if "_weights" in name)
add_traits("LSTM UNIDIRECTIONAL_SEQUENCE_LSTM", hybrid_weights=_MATRICES)
