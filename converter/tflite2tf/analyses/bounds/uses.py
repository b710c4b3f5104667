"""What the use of an integer tells about it: that it is an index or a size, or that it is a mask."""

import re

from tflite2tf.analyses.bounds.intervals import LARGEST_SIZE, Interval, spanning
from tflite2tf.analyses.operands import data_operands, moves_data, position_operands
from tflite2tf.ir import DType, Graph, Node, Value, dims
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Axes

_KEEP_EVERY_ELEMENT = {"BROADCAST_TO", "CONCATENATION", "PACK", "PAD", "PADV2", "REVERSE_V2", "TILE", "TRANSPOSE"}
_COUNTS = ("SUM", "CUMSUM", "REDUCE_MAX", "SHAPE")
_MASK_NAME = re.compile(r"(?<![a-z])mask|Mask")


def _constant_bounds(value: Value) -> Interval | None:
    if value.constant is None or not value.constant.is_small:
        return None
    return spanning(value.constant.numpy().flat)


def limits_by_use(graph: Graph) -> dict[Value, float]:
    """Returns the greatest magnitude of each integer tensor whose elements all end as positions."""
    limits: dict[Value, float] = {}

    def limit(value: Value, magnitude: float) -> None:
        if value.dtype in (DType.INT32, DType.INT64):
            limits[value] = min(magnitude, limits.get(value, magnitude))

    for node in reversed(graph.nodes):
        for value in position_operands(node):
            limit(value, _longest_indexed_axis(node))
        if len(node.outputs) == 1 and node.output in limits:
            for value, shift in _whole_sources(node):
                limit(value, limits[node.output] + shift)
    return limits


def _longest_indexed_axis(node: Node) -> int:
    lookup = traits_of(node).lookup
    shape = node.input(lookup.table).shape if lookup else None
    return max(shape, default=1) if dims.is_static(shape) else LARGEST_SIZE


def _whole_sources(node: Node) -> list[tuple[Value, float]]:
    """Lists the operands whose every element is in the result, each with the most that is added to it."""
    if node.op == "CAST" or node.op in _KEEP_EVERY_ELEMENT or traits_of(node).axes is Axes.RESHAPING:
        return [(value, 0) for value in data_operands(node)]
    if node.op in ("SELECT", "SELECT_V2"):  # as in `where(index < 0, index + size, index)`
        for plain, other in (node.operands[1:], node.operands[:0:-1]):
            shifted = _shifted_source(other.producer) if other.producer else None
            if shifted and shifted[0] is plain:
                return [shifted]
    shifted = _shifted_source(node)
    return [shifted] if shifted else []


def _shifted_source(node: Node) -> tuple[Value, float] | None:
    if node.op not in ("ADD", "SUB") or node.options.fused_activation_function != "NONE":
        return None
    for value, other in (node.operands, node.operands[::-1]):
        if shift := _constant_bounds(other):
            return value, shift.magnitude
    return None


def is_mask(name: str, value: Value, graph: Graph) -> bool:
    """Whether an input holds zeros and ones, to judge by its name or by all that reads it."""
    if _MASK_NAME.search(name) or _MASK_NAME.search(value.name):
        return True
    copies = [value]
    is_used_as_mask = False
    for copy in copies:
        if copy in graph.outputs:
            return False
        for node in copy.readers:
            others = [operand for operand in node.operands if operand not in copies]
            if _reads_as_mask(node, others):
                is_used_as_mask = True
            elif copy in position_operands(node) or node.op in _COUNTS or _is_masking_of_integers(node, others):
                continue
            elif _keeps_a_mask(node, others):
                copies += [output for output in node.outputs if output not in copies]
            else:
                return False
    return is_used_as_mask


def _keeps_a_mask(node: Node, others: list[Value]) -> bool:
    """Whether it moves, converts or shifts a tensor; or clamps it, as a dequantized model does to every one."""
    with_constants = node.op in ("ADD", "MAXIMUM", "MINIMUM") and all(other.constant for other in others)
    return with_constants or moves_data(node) or node.op in ("CAST", "Clip", "FakeQuantize", "RELU", "RELU6")


def _is_masking_of_integers(node: Node, others: list[Value]) -> bool:
    return node.op == "MUL" and len(others) == 1 and others[0].constant is None and others[0].dtype is DType.INT64


def _reads_as_mask(node: Node, others: list[Value]) -> bool:
    """Whether an operator tests a tensor for zero, takes it from one, or switches other numbers on and off with it."""
    if node.op == "CAST":
        return node.output.dtype is DType.BOOL
    if len(others) != 1:
        return False
    [other] = others
    is_float = other.dtype is not None and other.dtype.is_float
    number = _constant_bounds(other)
    if node.op in ("EQUAL", "NOT_EQUAL", "GREATER"):
        return number in (Interval(0, 0), Interval(1, 1))
    if node.op == "SUB":
        return number == Interval(1, 1) and (other is node.input(0) or is_float)
    is_other_integer = other.producer is not None and other.producer.op == "CAST"
    return node.op == "MUL" and is_float and other.constant is None and not is_other_integer
