"""How large an integer input may be, going by what the model does with it."""

from tflite2tf.analyses.operands import hands_on, position_operands
from tflite2tf.ir import Graph, Node, Value, dims
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Axes, Values

_ARITHMETIC = (Axes.ELEMENTWISE, Axes.BROADCASTING, Axes.ALIGNED)
_ALONG_AXES = (Axes.REDUCING, Axes.LISTED_AXES, Axes.LAST_AXIS)  # whose first operand is the data
_BOUNDING = ("FLOOR_MOD", "MINIMUM")  # with a constant as their second operand
_EXPONENTIAL = ("POW", "RIGHT_SHIFT", "STABLEHLO_SHIFT_LEFT")  # LiteRT leaves these undefined for large operands
_LARGEST_AS_FLOAT = 10**5


def index_bounds(graph: Graph) -> dict[Value, int]:
    """Returns the length of the table for each input that indexes one."""
    bounds: dict[Value, int] = {}
    for node in graph.nodes:
        if (lookup := traits_of(node).lookup) is None:
            continue
        indices, table = node.input(lookup.indices), node.input(lookup.table)
        while (source := indices.producer) and source.inputs and traits_of(source).values is Values.COPIED:
            indices = source.input(0)
        if table.shape and isinstance(length := table.shape[getattr(node.options, "axis", 0)], int):
            bounds[indices] = min(length, bounds.get(indices, length))
    return bounds


def largest_values(graph: Graph) -> dict[Value, int]:
    """Returns the greatest number that each plain integer input can take.

    An input that becomes a size, an axis or an offset is left out, since LiteRT does not always check those. It does
    check the indices of a lookup, so it may still refuse an input that becomes one.
    """
    bounds = index_bounds(graph)
    found = {}
    for value in graph.inputs:
        if value.dtype and value.dtype.is_integer and not value.is_quantized:
            largest = _largest(value)
            if largest is not None:
                found[value] = min(largest, bounds.get(value, largest + 1) - 1)
    return found


def _largest(fed: Value) -> int | None:
    assert fed.dtype is not None
    largest, pending, seen = fed.dtype.limits[1], [fed], {fed}
    while pending:
        value = pending.pop()
        for node in value.readers:
            if _ends_its_effect(node, value):
                continue
            if not _reads_as_data(node, value):
                return None
            if any(result.dtype and result.dtype.is_float for result in node.outputs):
                largest = min(largest, _LARGEST_AS_FLOAT)
            results = [each for each in node.outputs if each.dtype and each.dtype.is_integer and each not in seen]
            seen.update(results)
            pending += results
    return largest


def _ends_its_effect(node: Node, value: Value) -> bool:
    """Returns whether the result is no larger for a larger value."""
    traits = traits_of(node)
    if traits.reads_only_shape or (traits.lookup and node.input(traits.lookup.indices) is value):
        return True
    return node.op in _BOUNDING and node.input(1).constant is not None


def _reads_as_data(node: Node, value: Value) -> bool:
    """Returns whether the operator takes any number there, and gives results of a size that does not depend on it."""
    traits = traits_of(node)
    has_fixed_operands = all(dims.is_static(operand.shape) for operand in node.operands)
    if node.op in _EXPONENTIAL or (has_fixed_operands and not all(dims.is_static(each.shape) for each in node.outputs)):
        return False
    if traits.axes in _ARITHMETIC or traits.axes is Axes.JOINING or node.op == "PACK":
        return True
    if node.inputs[0] is not value or value in node.inputs[1:] or value in position_operands(node):
        return False
    return traits.axes in _ALONG_AXES or (hands_on(node) and node.output.dtype is value.dtype)
