"""Gives an operator a further axis in front, where its own axes leave the rows no place.

A model made for one example may sum over a vector, which then holds the rows too:

    y = SUM(x[5], axes=[0])    becomes    y = SUM(RESHAPE(x, [B,5]), axes=[1])
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.arithmetic import AddOptions
from tflite2tf.ops.layout import ReshapeOptions
from tflite2tf.ops.matmul import BatchMatMulOptions
from tflite2tf.ops.traits import Axes
from tflite2tf.passes.rebatching.rules import constant_operand, follow
from tflite2tf.passes.rebatching.tracker import FIRST, SCALARS, Tracker, lost, shape_of
from tflite2tf.passes.rewriting.nodes import detach_output

_WIDENERS: dict[Axes | str, Callable[[Tracker, Node], None]] = {}


def follow_or_widen(tracker: Tracker, node: Node) -> None:
    """Leaves the node and the tracker as they were, if it raises UnsupportedError."""
    try:
        with tracker.undoing_on_refusal(node):
            follow(tracker, node)
    except UnsupportedError:
        if tracker.is_one_example and all(map(tracker.can_move, node.outputs)):
            with suppress(UnsupportedError), tracker.undoing_on_refusal(node):
                _widen(tracker, node)
                return
        raise


def _widen(tracker: Tracker, node: Node) -> None:
    widener = _WIDENERS.get(node.op) or _WIDENERS.get(traits_of(node).axes)
    if widener is None:
        raise lost("the operator takes no further axis")
    widener(tracker, node)
    results = [detach_output(node, index) for index in range(len(node.outputs))]
    for value in node.outputs:
        value.shape = (1, *shape_of(value))
    follow(tracker, node)
    for wide, result in zip(node.outputs, results):
        shape = shape_of(result)
        rows_first = tracker.placed(wide, shape_of(wide), FIRST)
        tracker.reshaped(rows_first, tracker.reshape_target(shape or (1,), 0), into=result)
        tracker.positions[result] = FIRST if shape else SCALARS


def _widens(*keys: Axes | str) -> Callable[[Callable[[Tracker, Node], None]], None]:
    return lambda widener: _WIDENERS.update(dict.fromkeys(keys, widener))


def _widen_operand(tracker: Tracker, node: Node, index: int, rank: int = 0) -> None:
    """Puts the rows in front of the operand's own axes, of which it gets at least `rank`."""
    value = node.input(index)
    if not tracker.can_move(value):
        raise lost("an operand has a dynamic shape")
    shape = shape_of(value)
    node.inputs[index] = tracker.placed(value, (1, *[1] * (rank - len(shape)), *shape), FIRST)


def _set_operand(tracker: Tracker, node: Node, index: int, data: Any) -> None:
    old = node.input(index)
    node.inputs[index] = tracker.nodes.constant(data, old.dtype or DType.INT32, old.name)


def _prepend(tracker: Tracker, node: Node, index: int, entry: int) -> None:
    _set_operand(tracker, node, index, [entry, *constant_operand(node, index)])


def _later(axis: int) -> int:
    """An axis that counts from the end keeps its number."""
    return axis + (axis >= 0)


def _shift_axes(tracker: Tracker, node: Node, index: int) -> None:
    axes: Sequence[int] = [_later(axis) for axis in constant_operand(node, index)]
    _set_operand(tracker, node, index, axes if node.input(index).shape else axes[0])


@_widens(Axes.ELEMENTWISE, Axes.LAST_AXIS, Axes.LAST_TWO_AXES)
def _from_the_end(tracker: Tracker, node: Node) -> None:
    _widen_operand(tracker, node, 0)


@_widens(Axes.BROADCASTING, Axes.ALIGNED, "BATCH_MATMUL")
def _broadcasting(tracker: Tracker, node: Node) -> None:
    for index, value in enumerate(node.operands):
        if value in tracker.positions:
            _widen_operand(tracker, node, index, len(shape_of(node.output)))


@_widens(Axes.RESHAPING)
def _reshaping(tracker: Tracker, node: Node) -> None:
    _widen_operand(tracker, node, 0)
    node.become("RESHAPE", [node.input(0), tracker.vector((1, *shape_of(node.output)))], ReshapeOptions())


@_widens(Axes.LISTED_AXES, Axes.REDUCING)
def _along_axes(tracker: Tracker, node: Node) -> None:
    if not shape_of(node.input(0)):
        raise lost("LiteRT ignores the axes of a scalar")
    _widen_operand(tracker, node, 0)
    _shift_axes(tracker, node, 1)


@_widens(Axes.JOINING, "UNPACK")
def _along_one_axis(tracker: Tracker, node: Node) -> None:
    for index in range(len(node.inputs)):
        _widen_operand(tracker, node, index, int(node.op == "CONCATENATION"))
    node.options = node.options._replace(axis=_later(node.options.axis))


@_widens(Axes.SPLITTING)
def _splitting(tracker: Tracker, node: Node) -> None:
    source, axis = (1, 0) if node.op == "SPLIT" else (0, 2)
    _widen_operand(tracker, node, source)
    _shift_axes(tracker, node, axis)


@_widens(Axes.PADDING)
def _padding(tracker: Tracker, node: Node) -> None:
    margins = constant_operand(node, 1)
    _widen_operand(tracker, node, 0)
    _set_operand(tracker, node, 1, [(0, 0), *zip(margins[::2], margins[1::2])])


@_widens("TILE")
def _tile(tracker: Tracker, node: Node) -> None:
    _widen_operand(tracker, node, 0)
    _prepend(tracker, node, 1, 1)


@_widens("BROADCAST_TO")
def _broadcast_to(tracker: Tracker, node: Node) -> None:
    _widen_operand(tracker, node, 0, len(shape_of(node.output)))
    _prepend(tracker, node, 1, 1)


@_widens("SLICE")
def _slice(tracker: Tracker, node: Node) -> None:
    _widen_operand(tracker, node, 0)
    _prepend(tracker, node, 1, 0)
    _prepend(tracker, node, 2, 1)


@_widens("STRIDED_SLICE")
def _strided_slice(tracker: Tracker, node: Node) -> None:
    _widen_operand(tracker, node, 0)
    for index, entry in enumerate((0, 1, 1), 1):
        _prepend(tracker, node, index, entry)
    masks = {name: mask << 1 for name, mask in node.options._asdict().items() if name.endswith("_mask")}
    node.options = node.options._replace(**masks)


@_widens("GATHER")
def _gather(tracker: Tracker, node: Node) -> None:
    """With indices that differ from row to row, each row picks from its own table."""
    has_row_tables, has_row_indices = (value in tracker.positions for value in node.operands)
    if node.options.batch_dims or (not has_row_tables and node.options.axis):
        raise lost("its indices have no place for the rows")
    for index, has_rows in enumerate((has_row_tables, has_row_indices)):
        if has_rows:
            _widen_operand(tracker, node, index)
    if has_row_tables:
        node.options = node.options._replace(axis=_later(node.options.axis), batch_dims=int(has_row_indices))


@_widens("ONE_HOT")
def _one_hot(tracker: Tracker, node: Node) -> None:
    _widen_operand(tracker, node, 0)
    node.options = node.options._replace(axis=_later(node.options.axis))


@_widens("FULLY_CONNECTED")
def _product_of_activations(tracker: Tracker, node: Node) -> None:
    """Converters write `a @ b.T` so, with `b` as the weights. Each row has its own, which takes a BATCH_MATMUL."""
    x, weights, bias = node.input(0), node.input(1), node.optional_input(2)
    if any(value.dtype is not DType.FLOAT32 for value in node.operands) or not tracker.can_move(x):
        raise lost("its weights differ from row to row")
    result, activation = shape_of(node.output), node.options.fused_activation_function
    matrices = Node("BATCH_MATMUL", [x, weights], [Value(f"{node.output.name}/product", x.dtype)])
    _widen_operand(tracker, matrices, 0)
    _widen_operand(tracker, matrices, 1, len(result))
    rows = (1, *result[:-1], shape_of(weights)[-1])
    matrices.inputs[0] = tracker.placed(matrices.input(0), rows, FIRST)
    matrices.options, matrices.output.shape = BatchMatMulOptions(adj_y=True), (1, *result)
    follow(tracker, matrices)
    bias = bias or tracker.nodes.constant(0, DType.FLOAT32, "zero")
    node.become("ADD", [matrices.output, bias], AddOptions(activation))
