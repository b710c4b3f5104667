"""Making the node of a raised layer."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tflite2tf.ir import DType, Node, Value
from tflite2tf.ops.raised.recurrent_layers import STATE_COUNTS, RecurrentLayerOptions
from tflite2tf.passes.raising.recurrent.reading import uniform_number
from tflite2tf.passes.raising.recurrent.weights import Block, append_weights
from tflite2tf.passes.rewiring import NodeList

# As in "StatefulPartitionedCall/model/encoder/PartitionedCall/while" or "model/encoder/while/gru_cell/MatMul".
_CALL = r"StatefulPartitionedCall[_\d]*/"
_SCOPE = re.compile(rf"(?:{_CALL})*(?!{_CALL}|while\b)(.+?)/(?:while|(?:Stateful)?PartitionedCall)")


class Cell(NamedTuple):
    """The weights have a block for each gate, in Keras's order and layout."""

    options: RecurrentLayerOptions
    kernel: list[Block]
    recurrent_kernel: list[Block]
    bias_rows: list[list[Block]]  # none, one, or with `reset_after` two

    @property
    def units(self) -> int:
        return self.kernel[0].shape[1]


def layer_giving(value: Value) -> Node | None:
    """The raised layer of one direction whose result this is."""
    node = value.producer
    return node if node is not None and node.op in STATE_COUNTS and node.output is value else None


def scope_of(values: Iterable[Value]) -> str:
    """The path of the Keras layer, if a name tells it. The converter joins the names of what it fuses with `;`."""
    matches = (_SCOPE.match(name) for value in values for name in value.name.split(";"))
    return next((match[1] for match in matches if match), "")


def append_layer(
    nodes: NodeList, original: Node, cell: Cell, x: Value, initial: Sequence[Value], final: Sequence[Value]
) -> Node:
    """The layer's result is a new value, and its final states are `final`."""
    options = cell.options
    name = options.name or options.cell.lower()
    kernel = append_weights(nodes, [cell.kernel], f"{name}/kernel")
    recurrent_kernel = append_weights(nodes, [cell.recurrent_kernel], f"{name}/recurrent_kernel")
    bias = None
    if cell.bias_rows:
        bias = append_weights(nodes, cell.bias_rows, f"{name}/bias", is_vector=not options.reset_after)
    states = [None if uniform_number(state) == 0 else state for state in initial]
    inputs, outputs = [x, kernel, recurrent_kernel, bias, *states], [Value(name, DType.FLOAT32), *final]
    nodes.append(Node(options.cell, inputs, outputs, options, position=original.position))
    return nodes[-1]


def redefine_output(node: Node, value: Value, index: int = 0) -> None:
    node.outputs[index], value.producer = value, node
