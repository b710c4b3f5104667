"""The rules for operators that join tensors or take them apart."""

from collections.abc import Sequence

from tflite2tf.ir import Dim, DType, Node, dims
from tflite2tf.ir.origins import BatchPosition
from tflite2tf.ops.rules import entries
from tflite2tf.ops.slicing import slice_axes
from tflite2tf.ops.traits import Axes
from tflite2tf.passes.rebatching.rules import (
    apart_from,
    cleared,
    constant_operand,
    follow_widened,
    only,
    reshape,
    rule,
    shifted,
)
from tflite2tf.passes.rebatching.tracker import FIRST, Tracker, lost, shape_of


@rule(Axes.JOINING)
def _join(tracker: Tracker, node: Node) -> BatchPosition:
    axis = node.options.axis % len(shape_of(node.output))
    batched = [index for index, value in enumerate(node.operands) if value in tracker.positions]
    found = [tracker.positions[node.input(index)] for index in batched]
    position = next((p for p in found if node.op == "PACK" or p.axis != axis), None)
    if position is None:
        first = next((index for index in batched if tracker.has_own_axis(node.input(index))), batched[0])
        position = cleared(tracker, node, [axis], first, "joins along")
    node.inputs = [tracker.placed(value, shape_of(value), position) for value in node.operands]
    return shifted(position, node.op == "PACK" and axis <= position.axis)


@rule(Axes.SPLITTING)
def _split(tracker: Tracker, node: Node) -> BatchPosition:
    source, axis = (1, 0) if node.op == "SPLIT" else (0, 2)
    if len(node.outputs) > 1:
        return apart_from(tracker, node, constant_operand(node, axis), source)
    if node.op == "SPLIT_V":  # its one size is that of the original batch
        node.inputs[1] = tracker.nodes.constant([-1], node.input(1).dtype or DType.INT32, node.input(1).name)
    return only(tracker, node, source)


@rule("UNPACK")
def _unpack(tracker: Tracker, node: Node) -> BatchPosition:
    if len(node.outputs) == 1 and dims.is_static(node.output.shape):
        return reshape(tracker, node)
    position = apart_from(tracker, node, [node.options.axis])
    return shifted(position, -(node.options.axis % len(shape_of(node.input(0))) < position.axis))


def _on_a_whole_axis(tracker: Tracker, node: Node, taken: Sequence[Dim]) -> BatchPosition:
    """For a slice that takes so many entries of each axis."""
    position = only(tracker, node)
    if taken[position.axis] is None:
        raise lost(f"it may take a part of axis {position.axis}")
    cut = [axis for axis, size in enumerate(shape_of(node.input(0))) if size is None or size != taken[axis]]
    return cleared(tracker, node, cut, 0, "takes a part of")


@rule("SLICE")
def _slice(tracker: Tracker, node: Node) -> BatchPosition:
    position, lengths = _on_a_whole_axis(tracker, node, shape_of(node.output)), entries(node.input(2))
    if dims.is_static(lengths):
        whole = [-1 if axis == position.axis else length for axis, length in enumerate(lengths)]
        node.inputs[2] = tracker.nodes.constant(whole, node.input(2).dtype or DType.INT32, node.input(2).name)
    else:
        node.inputs[2] = tracker.batched_operand(node.input(2), position.axis)
    return position


@rule("STRIDED_SLICE")
def _strided_slice(tracker: Tracker, node: Node) -> BatchPosition | None:
    source, strides = shape_of(node.input(0)), constant_operand(node, 3)
    axes = slice_axes(node.options, len(strides), len(source))
    lengths = iter(shape_of(node.output))
    taken = [1 if axis.role == "index" else next(lengths) for axis in axes]
    old = [index for index, axis in enumerate(axes) if axis.role != "new"]
    position = only(tracker, node)
    if axes[old[position.axis]].role != "whole":
        position = _on_a_whole_axis(tracker, node, [taken[index] for index in old])
    at = old[position.axis]
    role, entry, *_ = axes[at]
    moved = position._replace(axis=sum(axis.role != "index" for axis in axes[:at]))
    if role == "whole":
        return moved
    if node.options.offset or strides[entry] != 1:
        raise lost("through a slice with an offset or a stride on it")
    options, bit = node.options, 1 << entry
    node.options = options._replace(
        begin_mask=options.begin_mask | bit,
        end_mask=options.end_mask | bit,
        shrink_axis_mask=options.shrink_axis_mask & ~bit,
    )
    if role == "range":
        return moved
    # Picking the only row drops its axis. Now the slice keeps that axis, and a reshape merges it into another.
    follow_widened(tracker, node, moved)
    return None


@rule("DYNAMIC_UPDATE_SLICE")
def _update_slice(tracker: Tracker, node: Node) -> BatchPosition:
    """The rows lie on an axis that the update covers entirely, where any start is clamped to 0."""
    whole, update, start = node.operands
    if start in tracker.positions:
        raise lost("each row updates another place")
    covered = [axis for axis, (a, b) in enumerate(zip(shape_of(whole), shape_of(update))) if a == b and a is not None]
    found = [tracker.positions[value] for value in (whole, update) if value in tracker.positions]
    position = next((p for p in (*found, *map(BatchPosition, covered)) if p.axis in covered), None)
    if position is None or (position not in found and not tracker.is_one_example):
        raise lost("it updates a part of the axis where the rows lie")
    node.inputs[:2] = [tracker.placed(value, shape_of(value), position) for value in (whole, update)]
    return position


@rule("REVERSE_SEQUENCE")
def _reverse_sequence(tracker: Tracker, node: Node) -> BatchPosition:
    sequences, lengths = node.operands
    position = BatchPosition(node.options.batch_dim)
    node.inputs = [
        tracker.placed(sequences, shape_of(sequences), position),
        tracker.placed(lengths, shape_of(lengths), FIRST),
    ]
    return position
