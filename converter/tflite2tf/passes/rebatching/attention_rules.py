"""The rules for attention, for the caches of its keys and values, and for the other layers of decoders."""

from tflite2tf.ir import Node
from tflite2tf.ir.origins import BatchPosition
from tflite2tf.ops.language_models import ATTENTION, EXTERNAL_CACHE, INTERNAL_CACHE
from tflite2tf.ops.raised.attention import MASK
from tflite2tf.passes.rebatching.rules import apart_from, broadcast_rows, only, rule
from tflite2tf.passes.rebatching.tracker import FIRST, Tracker, lost, shape_of


@rule("MultiHeadAttention", "Attention", ATTENTION)
def _attention(tracker: Tracker, node: Node) -> BatchPosition:
    sequences, mask = node.operands[:3], node.optional_input(MASK if node.op == "MultiHeadAttention" else 3)
    found = (tracker.positions[value] for value in sequences if value in tracker.positions)
    position = next((position for position in found if position.axis == 0), FIRST)
    placed = {value: tracker.placed(value, shape_of(value), position) for value in dict.fromkeys(sequences)}
    if mask is not None and (mask in tracker.positions or shape_of(mask)[0] != 1):
        if shape_of(mask)[0] != shape_of(node.output)[0]:
            raise lost("its mask is stretched along the axis where the rows lie")
        placed[mask] = tracker.placed(mask, shape_of(mask), position)
    node.inputs = [value and placed.get(value, value) for value in node.inputs]
    return position


@rule(EXTERNAL_CACHE, INTERNAL_CACHE)
def _cache_update(tracker: Tracker, node: Node) -> BatchPosition:
    if any(value in tracker.positions for value in node.operands if value.rank != 4):
        raise lost("each row updates other positions")
    node.inputs = [tracker.placed(v, shape_of(v), FIRST) if v.rank == 4 else v for v in node.operands]
    return FIRST


@rule("CacheUpdate", "CacheScatter")
def _cache_update_by_row(tracker: Tracker, node: Node) -> BatchPosition:
    cache, _, places = node.operands
    if places in tracker.positions:
        if shape_of(cache)[0] != 1:
            raise lost("each row updates another place")
        node.inputs[2] = tracker.placed(places, shape_of(places), FIRST)
    node.inputs[:2] = [tracker.placed(value, shape_of(value), FIRST) for value in node.operands[:2]]
    return FIRST


@rule("RotaryEmbedding")
def _rotary_embedding(tracker: Tracker, node: Node) -> BatchPosition:
    return broadcast_rows(tracker, node, len(shape_of(node.output)) - 1)


@rule("TiedEmbedding")
def _tied_embedding(tracker: Tracker, node: Node) -> BatchPosition:
    return only(tracker, node)


@rule("Glu")
def _glu(tracker: Tracker, node: Node) -> BatchPosition:
    return apart_from(tracker, node, [node.options.axis])
