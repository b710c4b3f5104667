"""What a value is, whichever of several operators the converter chose for it."""

from typing import NamedTuple

from tflite2tf.ir import Dim, Node, Value, dims
from tflite2tf.limits import MOST_INSPECTED_ELEMENTS
from tflite2tf.ops import traits_of
from tflite2tf.ops.rules import integers
from tflite2tf.ops.slicing import slice_axes
from tflite2tf.ops.traits import Axes

WHOLE = slice(None)
LONGEST_CHAIN = 16  # of operators that are followed back from one value, which keeps the passes linear


class Declined(Exception):
    """The operators are not certain to be a recurrent layer, and stay as they are."""


def require(condition: object) -> None:
    if not condition:
        raise Declined


def uniform_number(value: Value) -> float | None:
    """The number that every element holds, if there is one."""
    for _ in range(LONGEST_CHAIN):
        node, constant = value.producer, value.constant
        if constant and not value.is_quantized and 0 < constant.size <= MOST_INSPECTED_ELEMENTS:
            data = constant.numpy()
            return float(data.flat[0]) if (data == data.flat[0]).all() else None
        if node is None or node.op not in ("FILL", "BROADCAST_TO", "TILE", "RESHAPE", "DEQUANTIZE"):
            return 0.0 if node and node.op == "ZEROS_LIKE" else None
        value = node.input(1 if node.op == "FILL" else 0)
    return None


def reshaped_from(value: Value) -> Value | None:
    """The operand that has the same elements in the same order."""
    node = value.producer
    if node is None or node.op == "Const":
        return None
    is_lone_part = node.op in ("PACK", "UNPACK") and len(node.inputs) == len(node.outputs) == 1
    is_copy = node.op == "CAST" and node.input(0).dtype is value.dtype
    return node.input(0) if is_lone_part or is_copy or traits_of(node).axes is Axes.RESHAPING else None


def before_reshapes(value: Value) -> Value:
    for _ in range(LONGEST_CHAIN):
        value = reshaped_from(value) or value
    return value


class Part(NamedTuple):
    """A box within `source`. A span is WHOLE, or has a start and a stop that are not negative if the size is known."""

    source: Value
    spans: list[slice]


def part_of(value: Value) -> Part | None:
    """For the result of a slice or a split. Axes that it drops or adds do not show."""
    node = value.producer
    if node is None or node.op not in ("SLICE", "STRIDED_SLICE", "SPLIT", "SPLIT_V", "UNPACK"):
        return None
    source = node.input(1 if node.op == "SPLIT" else 0)
    if source.shape is None:
        return None
    rank = len(source.shape)
    spans = _sliced(node, rank) if "SLICE" in node.op else _split(node, value, rank)
    return None if spans is None else Part(source, list(map(_normalized, spans, source.shape)))


def _normalized(span: slice, size: Dim) -> slice:
    if not isinstance(size, int):
        return WHOLE if not span.start and span.stop is None else span
    start, stop, _ = span.indices(size)
    return WHOLE if (start, stop) == (0, size) else slice(start, stop)


def _sliced(node: Node, rank: int) -> list[slice] | None:
    operands = [found for found in map(integers, node.operands[1:]) if found is not None]
    if len(operands) < len(node.operands) - 1:
        return None
    if node.op == "SLICE":
        return [slice(start, None if length == -1 else start + length) for start, length in zip(*operands)]
    starts, stops, strides = operands
    if node.options.offset or set(strides) != {1}:
        return None
    spans = []
    for role, entry, from_start, to_end in slice_axes(node.options, len(starts), rank):
        start = 0 if from_start else starts[entry]
        if role == "index":
            spans.append(slice(start, start + 1 or None))
        elif role != "new":
            spans.append(WHOLE if role == "whole" else slice(start, None if to_end else stops[entry]))
    return spans


def _split(node: Node, value: Value, rank: int) -> list[slice] | None:
    listed = [node.options.axis] if node.op == "UNPACK" else integers(node.input(0 if node.op == "SPLIT" else 2))
    if not listed:
        return None
    axis, parts = listed[0] % rank, node.outputs[: node.outputs.index(value) + 1]
    lengths = [1 if node.op == "UNPACK" else part.shape[axis] if part.shape else None for part in parts]
    if not dims.is_static(lengths):
        return None
    return [slice(sum(lengths[:-1]), sum(lengths)) if index == axis else WHOLE for index in range(rank)]
