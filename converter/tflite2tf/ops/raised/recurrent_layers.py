"""`Lstm`, `Gru`, `SimpleRnn` and `Bidirectional`, which are no TFLite operators: passes raise them, as Keras has them.

The input is [batch, time, width]. A kernel is [width, gates * units], with Keras's order of gates: input, forget,
cell and output for an LSTM; update, reset and candidate for a GRU. An absent initial state is zeros. The outputs are
the layer's result, then its final states.
"""

import math
from typing import NamedTuple

from tflite2tf.ir import Dim, Node, Shape, Value, dims
from tflite2tf.ops.recurrent import require_shape
from tflite2tf.ops.registry import define_raised
from tflite2tf.ops.rules import like, ranked
from tflite2tf.ops.traits import Axes, Parameters, computing

GATE_COUNTS = {"Lstm": 4, "Gru": 3, "SimpleRnn": 1}
STATE_COUNTS = {"Lstm": 2, "Gru": 1, "SimpleRnn": 1}
KERAS_2_HARD_SIGMOID = "keras_2_hard_sigmoid"  # clip(0.2 * x + 0.5, 0, 1); Keras 3 has a slope of 1/6
UNBOUNDED = (-math.inf, math.inf)

_OPERANDS = ("kernel", "recurrent_kernel", "bias?", "initial_state?", "initial_cell_state?")
_TRAITS = computing(Axes.RECURRENT, parameters=Parameters.WEIGHTS)


class RecurrentLayerOptions(NamedTuple):
    cell: str = "Lstm"  # the operator's name, which a `Bidirectional` does not tell
    name: str = ""  # the scope of the original layer, such as "model/encoder"
    activation: str = "tanh"  # its name in `keras.activations`, or KERAS_2_HARD_SIGMOID
    recurrent_activation: str = "sigmoid"
    go_backwards: bool = False  # as in Keras, the results are then in the order of their making
    return_sequences: bool = False
    reset_after: bool = False  # of a GRU, whose bias then has a row for the input and one for the state
    # Of a fused LSTM. Keras's cell has none of these.
    cell_clip: float = 0.0  # bounds the magnitude of the new cell state, unless it is 0
    input_clip: float = 0.0  # the same for `input @ kernel + bias`, before the state's part is added
    output_range: tuple[float, float] = UNBOUNDED  # clamps each step's result, which is also the next step's state


class BidirectionalOptions(NamedTuple):
    forward: RecurrentLayerOptions = RecurrentLayerOptions()
    backward: RecurrentLayerOptions = RecurrentLayerOptions(go_backwards=True)  # its sequence is turned round to merge
    merge_mode: str = "concat"  # or "sum", "mul", "ave"
    name: str = ""


class Direction(NamedTuple):
    options: RecurrentLayerOptions
    kernel: Value
    recurrent_kernel: Value
    bias: Value | None
    initial_states: list[Value | None]


def directions(node: Node) -> list[Direction]:
    """The one layer of the operator; or the forward one, then the backward one."""
    each = [node.options.forward, node.options.backward] if node.op == "Bidirectional" else [node.options]
    return [
        Direction(
            options,
            node.input(first),
            node.input(first + 1),
            node.optional_input(first + 2),
            [node.optional_input(first + 3 + index) for index in range(STATE_COUNTS[options.cell])],
        )
        for options, first in zip(each, (1, 1 + len(_OPERANDS)))
    ]


def _checked_units(layer: Direction, batch: Dim, width: Dim) -> Dim:
    units = ranked(layer.recurrent_kernel, 2, "recurrent_kernel")[0]
    sums = dims.multiply(GATE_COUNTS[layer.options.cell], units)
    require_shape(layer.kernel, (width, sums), "kernel")
    require_shape(layer.recurrent_kernel, (units, sums), "recurrent_kernel")
    require_shape(layer.bias, (2, sums) if layer.options.reset_after else (sums,), "bias")
    for state in layer.initial_states:
        require_shape(state, (batch, units), "initial_state")
    return units


def _shapes(node: Node, x: Value, *others: Value | None) -> list[Shape]:
    batch, time, width = ranked(x, 3, "input")
    layers = directions(node)
    units = [_checked_units(layer, batch, width) for layer in layers]
    is_joined = len(layers) > 1 and node.options.merge_mode == "concat"
    merged = dims.total(units) if is_joined else dims.unify(units[0], units[-1], "the units of its directions")
    states: list[Shape] = [(batch, count) for layer, count in zip(layers, units) for _ in layer.initial_states]
    return [(batch, time, merged) if layers[0].options.return_sequences else (batch, merged), *states]


for _name, _states in STATE_COUNTS.items():
    define_raised(
        _name,
        " ".join(["input", *_OPERANDS[: 3 + _states]]),
        options=RecurrentLayerOptions,
        outputs=1 + _states,
        initial_states=(4, 5)[:_states],
        dtype=like(0),
        shape=_shapes,
        traits=_TRAITS,
    )

define_raised(
    "Bidirectional",
    " ".join(["input", *(f"{way}_{operand}" for way in ("forward", "backward") for operand in _OPERANDS)]),
    options=BidirectionalOptions,
    outputs=None,
    initial_states=(4, 5, 9, 10),
    dtype=like(0),
    shape=_shapes,
    traits=_TRAITS,
)
