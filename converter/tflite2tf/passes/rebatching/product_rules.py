"""The rules for matrix products."""

from tflite2tf.ir import Node
from tflite2tf.ir.origins import BatchPosition
from tflite2tf.passes.rebatching.rules import apart_from, broadcast_rows, cleared, follow_widened, only, rule
from tflite2tf.passes.rebatching.tracker import FIRST, Tracker, elements_before, mixes_rows, shape_of


@rule("FULLY_CONNECTED")
def _fully_connected(tracker: Tracker, node: Node) -> BatchPosition:
    if node.options.keep_num_dims:
        return apart_from(tracker, node, [-1])
    outer, rows = elements_before(shape_of(node.input(0)), only(tracker, node)), shape_of(node.output)[0]
    if rows is None and shape_of(node.input(0))[-1] != shape_of(node.input(1))[-1]:
        raise mixes_rows("it may flatten parts of two into one")
    if not isinstance(outer, int) or (rows % (outer * tracker.rows) if isinstance(rows, int) else outer != 1):
        if tracker.rows != 1:
            raise mixes_rows("it flattens several of them into one")
        node.inputs[0], outer = tracker.row_after_row(node.input(0)), 1
    return BatchPosition(0, outer)


@rule("BATCH_MATMUL")
def _batch_matmul(tracker: Tracker, node: Node) -> BatchPosition | None:
    rank = len(shape_of(node.output))
    batched = [(index, value) for index, value in enumerate(node.operands) if value in tracker.positions]
    index, value = batched[0]
    if all(tracker.positions[v].axis < len(shape_of(v)) - 2 for _, v in batched):
        return broadcast_rows(tracker, node, rank - 2)
    if len(batched) > 1 and rank == 2 and all(tracker.can_move(v) and not tracker.has_own_axis(v) for _, v in batched):
        _stack_matrices(tracker, node)
        return None
    if len(batched) > 1:
        for index, _ in batched:
            cleared(tracker, node, [-2, -1], index)
        return broadcast_rows(tracker, node, rank - 2)
    is_adjoint = node.options.adj_y if index else node.options.adj_x
    position = apart_from(tracker, node, [-2 if index != is_adjoint else -1], index)  # the axis that it sums over
    if position.axis < len(shape_of(value)) - 2:
        return broadcast_rows(tracker, node, rank - 2)
    return position._replace(axis=rank - 2 + index)


def _stack_matrices(tracker: Tracker, node: Node) -> None:
    """Gives a product of two plain matrices the batch axis that a converter has squeezed out."""
    node.inputs = [tracker.placed(value, (1, *shape_of(value)), FIRST) for value in node.operands]
    follow_widened(tracker, node, FIRST)
