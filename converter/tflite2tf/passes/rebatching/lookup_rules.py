"""The rules for operators that take indices."""

from typing import cast

from tflite2tf.ir import DType, Node
from tflite2tf.ir.origins import BatchPosition
from tflite2tf.passes.rebatching.rules import apart_from, only, row_by_row, rule, shifted
from tflite2tf.passes.rebatching.tracker import FIRST, Tracker, lost, shape_of
from tflite2tf.text.quoting import quoted


@rule("GATHER")
def _gather(tracker: Tracker, node: Node) -> BatchPosition:
    table, indices = node.operands
    axis, batch_dims = node.options.axis % len(shape_of(table)), node.options.batch_dims
    batch_dims += len(shape_of(indices)) if batch_dims < 0 else 0
    if batch_dims:
        return row_by_row(tracker, node)
    if indices in tracker.positions:
        return shifted(only(tracker, node, 1), axis)
    position = apart_from(tracker, node, [axis])
    return position if position.axis < axis else shifted(position, len(shape_of(indices)) - 1)


@rule("GATHER_ND")
def _gather_nd(tracker: Tracker, node: Node) -> BatchPosition:
    table, indices = node.operands
    if table not in tracker.positions:
        return apart_from(tracker, node, [-1], 1)
    sizes, listed = shape_of(table), shape_of(indices)
    if not (tracker.can_move(table) and tracker.can_move(indices) and len(listed) > 1):
        raise lost(f"its operand {quoted(table.name)} differs from row to row")
    # The rows of the table lie one after another, so each row's first index starts where the last row's ended.
    node.inputs = [tracker.placed(table, sizes, FIRST), tracker.placed(indices, listed, FIRST)]
    step = [sizes[0] if entry == 0 else 0 for entry in range(cast(int, listed[-1]))]
    dtype = indices.dtype or DType.INT32
    numbers = tracker.row_numbers(cast(int, listed[0]), len(listed), dtype)
    starts = tracker.nodes.op("MUL", numbers, tracker.nodes.constant(step, dtype, "batch/steps"))
    node.inputs[1] = tracker.nodes.op("ADD", node.input(1), starts)
    return FIRST


@rule("EMBEDDING_LOOKUP")
def _lookup(tracker: Tracker, node: Node) -> BatchPosition:
    return only(tracker, node)


@rule("HASHTABLE_FIND")
def _find(tracker: Tracker, node: Node) -> BatchPosition:
    return only(tracker, node, 1)


@rule("ONE_HOT")
def _one_hot(tracker: Tracker, node: Node) -> BatchPosition:
    position = only(tracker, node)
    return shifted(position, node.options.axis % len(shape_of(node.output)) <= position.axis)
