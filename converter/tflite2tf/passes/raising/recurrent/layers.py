"""Makes the node of a raised layer, and finds it again."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tflite2tf.ir import DType, Model, Node, Value
from tflite2tf.ops.raised.recurrent_layers import STATE_COUNTS, RecurrentLayerOptions
from tflite2tf.passes.raising.recurrent.weights import append_weights
from tflite2tf.passes.rewriting.constants import uniform_number
from tflite2tf.passes.rewriting.matching import made_by
from tflite2tf.passes.rewriting.new_nodes import NewNodes
from tflite2tf.passes.rewriting.weights import Weight

LAYERS = tuple(STATE_COUNTS)  # the raised operators of one direction

# As in "StatefulPartitionedCall/model/encoder/PartitionedCall/while" or "model/encoder/while/gru_cell/MatMul".
_CALL = r"StatefulPartitionedCall[_\d]*/"
_SCOPE = re.compile(rf"(?:{_CALL})*(?!{_CALL}|while\b)(.+?)/(?:while|(?:Stateful)?PartitionedCall)")


class Cell(NamedTuple):
    """A cell's options, and its weights with a block for each gate, in Keras's order and layout."""

    options: RecurrentLayerOptions
    kernel: list[Weight]
    recurrent_kernel: list[Weight]
    bias_rows: list[list[Weight]]  # none, one, or two; without `reset_after`, the layer has their sum

    @property
    def name(self) -> str:
        return self.options.name or self.options.cell.lower()

    @property
    def units(self) -> int:
        return self.kernel[0].shape[1]


def layer_giving(value: Value) -> Node | None:
    """Returns the raised layer of one direction whose result this is."""
    node = made_by(value, *LAYERS)
    return node if node and node.output is value else None


def scope_of(names: Iterable[str]) -> str:
    """Returns the path of the Keras layer, if a name tells it. The converter joins the names that it fuses with `;`."""
    matches = (_SCOPE.match(part) for name in names for part in name.split(";"))
    return next((match[1] for match in matches if match), "")


def append_layer(
    new: NewNodes,
    original: Node,
    cell: Cell,
    x: Value,
    initial: Sequence[Value],
    final: Sequence[Value],
    weights: Sequence[Value | None] = (),
) -> Value:
    """Appends the layer, whose final states are `final`, and returns its result. It may share another's `weights`."""
    states = [None if uniform_number(state) == 0 else state for state in initial]
    inputs = [x, *(weights or append_cell_weights(new, cell)), *states]
    result = Value(cell.name, DType.FLOAT32)
    new.append(Node(cell.options.cell, inputs, [result, *final], cell.options, position=original.position))
    return result


def append_cell_weights(new: NewNodes, cell: Cell) -> list[Value | None]:
    kernel = append_weights(new, [cell.kernel], f"{cell.name}/kernel")
    recurrent_kernel = append_weights(new, [cell.recurrent_kernel], f"{cell.name}/recurrent_kernel")
    bias = None
    if cell.bias_rows:
        bias = append_weights(new, cell.bias_rows, f"{cell.name}/bias", is_vector=not cell.options.reset_after)
    return [kernel, recurrent_kernel, bias]


def has_layers(model: Model) -> bool:
    return any(node.op in LAYERS for node in model.nodes())
