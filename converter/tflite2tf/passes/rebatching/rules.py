"""How each operator carries the rows of a batch. A rule may edit the node, and returns where its outputs have them."""

from collections.abc import Callable, Iterable
from typing import TypeAlias, TypeVar, cast

from tflite2tf.ir import DType, Node, dims
from tflite2tf.ir.origins import BatchPosition
from tflite2tf.ops import traits_of
from tflite2tf.ops.layout import ReshapeOptions
from tflite2tf.ops.reduction import reduced_axes
from tflite2tf.ops.rules import entries, integers
from tflite2tf.ops.traits import Axes, Traits, Values
from tflite2tf.passes.rebatching.tracker import FIRST, SCALARS, Tracker, elements_before, lost, mixes_rows, shape_of
from tflite2tf.passes.rewriting.nodes import detach_output
from tflite2tf.text.quoting import quoted

Rule: TypeAlias = Callable[[Tracker, Node], BatchPosition | None]
_Rule = TypeVar("_Rule", bound=Rule)
_RULES: dict[Axes | str, Rule] = {}


def rule(*keys: Axes | str) -> Callable[[_Rule], _Rule]:
    """Registers the rule for a kind of operator, or by name for one whose definition says `Axes.OWN_RULE`."""

    def register(function: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(keys, function))
        return function

    return register


def rule_for(name: str, traits: Traits) -> Rule | None:
    return _RULES.get(name if traits.axes is Axes.OWN_RULE else traits.axes)


def follow(tracker: Tracker, node: Node) -> None:
    """Appends the node to the tracker's. A rule that returns None has done that, and placed the outputs, itself."""
    called = (inner for graph in node.graphs for callee in graph.reachable() for inner in callee.nodes)
    if tracker.positions and node.op != "CALL_ONCE" and any(map(_is_random, (node, *called))):
        raise mixes_rows("they would share its random numbers")
    if not any(value in tracker.positions for value in node.operands) and not node.op.endswith("_VARIABLE"):
        tracker.nodes.append(node)
        return
    found = rule_for(node.kind, traits_of(node))
    if found is None:
        raise lost("it is not known to treat each row by itself")
    if not node.graphs and any(tracker.positions.get(value) == SCALARS for value in node.operands):
        raise lost("an operand is a scalar")
    position = found(tracker, node)
    if position is not None:
        tracker.nodes.append(node)
        tracker.positions.update(dict.fromkeys(node.outputs, position))


def _is_random(node: Node) -> bool:
    return traits_of(node).values is Values.RANDOM or node.op == "STABLEHLO_RNG_BIT_GENERATOR"


def follow_widened(tracker: Tracker, node: Node, position: BatchPosition) -> None:
    """Appends a node whose result has gained an axis for the rows, and a reshape that merges it into another."""
    result = shape_of(node.output)
    if not dims.is_static(result):
        raise lost("a reshape has several dynamic sizes")
    merged = detach_output(node)
    node.output.shape = (*result[: position.axis], 1, *result[position.axis :])
    tracker.nodes.append(node)
    tracker.positions[node.output] = position
    target = tracker.nodes.constant(result, DType.INT32, "shape")
    follow(tracker, Node("RESHAPE", [node.output, target], [merged], ReshapeOptions()))


def only(tracker: Tracker, node: Node, index: int = 0) -> BatchPosition:
    """The position in one operand, when no other depends on the batch."""
    for other, value in enumerate(node.inputs):
        if other != index and value in tracker.positions:
            raise lost(f"its operand {quoted(node.input(other).name)} differs from row to row")
    return tracker.positions[node.input(index)]


def constant_operand(node: Node, index: int) -> list[int]:
    found = integers(node.input(index))
    if found is None:
        raise lost(f"its operand {quoted(node.input(index).name)} is not known until the model runs")
    return found


def apart_from(tracker: Tracker, node: Node, axes: Iterable[int], index: int = 0) -> BatchPosition:
    """For an operator that works along `axes`, which the rows must stay out of."""
    only(tracker, node, index)
    return cleared(tracker, node, axes, index)


def cleared(tracker: Tracker, node: Node, axes: Iterable[int], index: int, verb: str = "works along") -> BatchPosition:
    """Takes one operand's rows off `axes`. If they have one of those to themselves, the operator mixes them."""
    source = node.input(index)
    position = tracker.positions[source]
    taken = {axis % len(shape_of(source)) for axis in axes}
    if position.axis not in taken:
        return position
    other = tracker.elsewhere(source, [axis for axis in range(len(shape_of(source))) if axis not in taken])
    if other is None:
        raise mixes_rows(f"it {verb} axis {position.axis}, where they lie")
    node.inputs[index] = tracker.placed(source, shape_of(source), other)
    return other


def shifted(position: BatchPosition, by: int) -> BatchPosition:
    return position._replace(axis=position.axis + by)


@rule(Axes.ELEMENTWISE)
def _elementwise(tracker: Tracker, node: Node) -> BatchPosition:
    return only(tracker, node)


@rule(Axes.BROADCASTING, Axes.ALIGNED, "SELECT")
def _broadcasting(tracker: Tracker, node: Node) -> BatchPosition:
    return broadcast_rows(tracker, node, len(shape_of(node.output)))


def broadcast_rows(tracker: Tracker, node: Node, broadcast_axes: int) -> BatchPosition:
    result = shape_of(node.output)
    padded = {value: (1,) * (len(result) - len(shape_of(value))) + shape_of(value) for value in node.operands}
    if any(len(shape) > len(result) for shape in padded.values()):
        raise lost("its result has fewer axes than its operands")
    if node.op == "SELECT" and node.input(0).shape != result:
        raise lost("its condition picks along the first axis")
    found = [
        shifted(tracker.positions[v], len(result) - len(shape_of(v))) for v in node.operands if v in tracker.positions
    ]
    # An operand that is stretched along an axis cannot have its rows there, but perhaps on another, best of size 1.
    free = [BatchPosition(axis) for axis, size in enumerate(result) if size == tracker.rows]
    batched = [value for value in node.operands if value in tracker.positions]
    free += [BatchPosition(axis) for axis in range(len(result)) if all(map(tracker.can_move, node.operands))]
    spanned = (p for p in found + free if all(padded[value][p.axis] == result[p.axis] for value in batched))
    position = next((p for p in spanned if p.axis < broadcast_axes), None)
    if position is None:
        raise mixes_rows("it broadcasts along the axis where they lie")
    for index, value in enumerate(node.operands):
        own_axis = shifted(position, len(shape_of(value)) - len(result))
        can_broadcast = traits_of(node).axes is Axes.BROADCASTING or node.op in ("BATCH_MATMUL", "RotaryEmbedding")
        broadcasts = can_broadcast and (node.op, index) != ("PRELU", 0)
        if tracker.positions.get(value) != own_axis and (
            value in batched or padded[value][position.axis] != 1 or not broadcasts
        ):
            node.inputs[index] = tracker.placed(value, padded[value], position)
    return position


@rule(Axes.IMAGE)
def _image(tracker: Tracker, node: Node) -> BatchPosition:
    images, shape_operand = traits_of(node).images, traits_of(node).shape_operand
    position = only(tracker, node, images[0]) if len(images) == 1 else FIRST
    outer = elements_before(shape_of(node.input(images[0])), position)
    position = position if position.axis == 0 or not isinstance(outer, int) else BatchPosition(0, outer)
    if position.outer != 1 and tracker.can_move(node.input(images[0])) and node.op != "BATCH_TO_SPACE_ND":
        position = FIRST if cast(int, shape_of(node.input(images[0]))[0]) % position.outer else position
    if position.axis:
        raise lost("it is not the first axis of the image")
    for index in images:
        node.inputs[index] = tracker.placed(node.input(index), shape_of(node.input(index)), position)
    if shape_operand is not None:
        node.inputs[shape_operand] = tracker.batched_operand(node.input(shape_operand), 0)
    if node.op in ("SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"):  # the blocks go outside the rows
        blocks = dims.product(constant_operand(node, 1))
        outer = (dims.multiply if node.op == "SPACE_TO_BATCH_ND" else dims.divide)(position.outer, blocks)
        if not isinstance(outer, int):
            raise mixes_rows("it takes them for the blocks of one image")
        return BatchPosition(0, outer)
    return position


@rule(Axes.ROWS)
def row_by_row(tracker: Tracker, node: Node) -> BatchPosition:
    node.inputs = [tracker.placed(value, shape_of(value), FIRST) for value in node.operands]
    return FIRST


@rule("CUSTOM:TFLite_Detection_PostProcess")
def _detection(tracker: Tracker, node: Node) -> BatchPosition:
    if node.input(2) in tracker.positions:
        raise lost("its anchors differ from row to row")
    node.inputs[:2] = [tracker.placed(value, shape_of(value), FIRST) for value in node.operands[:2]]
    return FIRST


@rule(Axes.RESHAPING)
def reshape(tracker: Tracker, node: Node) -> BatchPosition:
    only(tracker, node)
    source, shape = node.input(0), shape_of(node.output)
    places = tracker.places_after_reshape(node.input(0), shape)
    if node.op == "EXPAND_DIMS" and tracker.has_own_axis(node.input(0)) and integers(node.input(1)):
        places = [_keep_dynamic_reshape(tracker, node)]
    if not places and not (shape and tracker.rows == 1):
        raise lost(f"no axis of {dims.format_shape(shape)} holds whole rows")
    if not places:
        node.inputs[0] = tracker.row_after_row(node.input(0))
        places = tracker.places_after_reshape(node.input(0), shape) or [FIRST]
    position = places[0]
    if sum(not isinstance(size, int) for axis, size in enumerate(shape) if axis != position.axis) == 0:
        target = tracker.reshape_target(shape, position.axis)
    elif node.op == "RESHAPE":
        target = tracker.batched_operand(node.input(1), position.axis)
    elif shape[position.axis] == tracker.rows and (node.op == "EXPAND_DIMS" or node.options.squeeze_dims):
        node.inputs[0] = source
        return _keep_dynamic_reshape(tracker, node)
    else:
        raise lost("a reshape has several dynamic sizes")
    if node.op != "RESHAPE":
        node.become("RESHAPE", node.inputs)
    node.inputs[1:], node.options = [target], ReshapeOptions(tuple(integers(target) or ()))
    return position


def _keep_dynamic_reshape(tracker: Tracker, node: Node) -> BatchPosition:
    rank = len(shape_of(node.input(0)))
    if node.op == "EXPAND_DIMS":
        position = only(tracker, node)
        return shifted(position, constant_operand(node, 1)[0] % (rank + 1) <= position.axis)
    position = apart_from(tracker, node, node.options.squeeze_dims)
    return shifted(position, -len({axis % rank for axis in node.options.squeeze_dims if axis % rank < position.axis}))


@rule("TRANSPOSE")
def _transpose(tracker: Tracker, node: Node) -> BatchPosition:
    position, order = only(tracker, node), constant_operand(node, 1)
    return position._replace(axis=[axis % len(order) for axis in order].index(position.axis))


@rule(Axes.LAST_AXIS)
def _along_last_axis(tracker: Tracker, node: Node) -> BatchPosition:
    return apart_from(tracker, node, [-1])


@rule(Axes.LAST_TWO_AXES)
def _along_last_two_axes(tracker: Tracker, node: Node) -> BatchPosition:
    return apart_from(tracker, node, [-2, -1])


@rule(Axes.LISTED_AXES)
def _along_axes(tracker: Tracker, node: Node) -> BatchPosition:
    return apart_from(tracker, node, constant_operand(node, 1))


@rule(Axes.REDUCING)
def _reduction(tracker: Tracker, node: Node) -> BatchPosition:
    position = apart_from(tracker, node, constant_operand(node, 1))
    earlier = sum(axis < position.axis for axis in reduced_axes(node.input(0), node.input(1)) or ())
    return position if getattr(node.options, "keep_dims", False) else shifted(position, -earlier)


@rule(Axes.PADDING, "TILE")
def _growing(tracker: Tracker, node: Node) -> BatchPosition:
    amounts, rank = entries(node.input(1)), len(shape_of(node.input(0)))
    unchanged = [1] if node.op == "TILE" else [0, 0]
    per_axis = [(amounts or [])[axis * len(unchanged) :][: len(unchanged)] for axis in range(rank)]
    return apart_from(tracker, node, [axis for axis in range(rank) if per_axis[axis] != unchanged])


@rule("BROADCAST_TO")
def _broadcast_to(tracker: Tracker, node: Node) -> BatchPosition:
    source, result = shape_of(node.input(0)), shape_of(node.output)
    position = only(tracker, node)
    moved = shifted(position, len(result) - len(source))
    if result[moved.axis] != source[position.axis]:
        raise mixes_rows("it broadcasts along the axis where they lie")
    node.inputs[1] = tracker.batched_operand(node.input(1), moved.axis)
    return moved


@rule("SHAPE")
def _shape(tracker: Tracker, node: Node) -> None:
    """Gives the shape of the original batch, which is what the arithmetic on it was written for."""
    if node.options.out_type is not DType.INT32:
        raise lost("through a shape that is computed as the model runs")
    tracker.original_shape(node.input(0), into=node.output)
