"""The rule for the attention layer that raising makes."""

from tflite2tf.ir import Node
from tflite2tf.ir.graph import BatchPosition
from tflite2tf.ops.attention import MASK
from tflite2tf.passes.rebatching.rules import rule
from tflite2tf.passes.rebatching.tracker import FIRST, Tracker, lost, shape_of


@rule("MultiHeadAttention")
def _attention(tracker: Tracker, node: Node) -> BatchPosition:
    sequences, mask = node.operands[:3], node.optional_input(MASK)
    found = (tracker.positions[value] for value in sequences if value in tracker.positions)
    position = next((position for position in found if position.axis == 0), FIRST)
    placed = {value: tracker.placed(value, shape_of(value), position) for value in dict.fromkeys(sequences)}
    if mask is not None and (mask in tracker.positions or shape_of(mask)[0] != 1):
        if shape_of(mask)[0] != shape_of(node.output)[0]:
            raise lost("its mask is stretched along the axis where the rows lie")
        placed[mask] = tracker.placed(mask, shape_of(mask), position)
    node.inputs = [value and placed.get(value, value) for value in node.inputs]
    return position
