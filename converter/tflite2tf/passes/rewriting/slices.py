"""Reads which part of a tensor a value is, whichever of five operators has taken it."""

from typing import NamedTuple

from tflite2tf.ir import Dim, Node, Value
from tflite2tf.ops.rules import integers
from tflite2tf.ops.slicing import slice_axes
from tflite2tf.passes.rewriting.declining import attempt, present, require
from tflite2tf.passes.rewriting.matching import axes_in, made_by, static

SLICES = ("SLICE", "STRIDED_SLICE", "SPLIT", "SPLIT_V", "UNPACK")
WHOLE = slice(None)


class Part(NamedTuple):
    """A box within `source`, with a span for each axis of that.

    A span is WHOLE, or has a start and a stop, which are not negative if the size of the axis is a number.
    """

    source: Value
    spans: list[slice]
    dropped_axes: list[int]  # those of the source that the part lacks


def part_of(value: Value) -> Part | None:
    """Returns the part that a slice or a split has taken, if it is known and has no gaps."""
    node = made_by(value, *SLICES)
    return attempt(_read_part, node, value) if node else None


def _read_part(node: Node, value: Value) -> Part:
    source = node.input(1 if node.op == "SPLIT" else 0)
    shape = present(source.shape)
    if node.op == "SLICE":
        part = _slice(node, source)
    elif node.op == "STRIDED_SLICE":
        part = _strided_slice(node, source)
    else:
        part = _split(node, source, value)
    return part._replace(spans=list(map(_normalized, part.spans, shape)))


def _normalized(span: slice, size: Dim) -> slice:
    if not isinstance(size, int):
        return WHOLE if not span.start and span.stop is None else span
    start, stop, _ = span.indices(size)
    return WHOLE if (start, stop) == (0, size) else slice(start, stop)


def _span_by_length(start: int, length: Dim, size: Dim) -> slice:
    """Returns the span of a slice whose end is computed, from the length that inference has found for it."""
    if length is not None and length == size:
        return WHOLE
    size, length = static((size, length))
    start, _, _ = slice(start, None).indices(size)
    return slice(start, start + length)


def _slice(node: Node, source: Value) -> Part:
    starts = present(integers(node.input(1)))
    lengths = integers(node.input(2))
    if lengths is None:
        spans = list(map(_span_by_length, starts, present(node.output.shape), present(source.shape)))
    else:
        spans = [slice(start, None if length == -1 else start + length) for start, length in zip(starts, lengths)]
    return Part(source, spans, [])


def _strided_slice(node: Node, source: Value) -> Part:
    starts = present(integers(node.input(1)))
    stops = None if node.options.offset else integers(node.input(2))
    require(set(present(integers(node.input(3)))) == {1})
    sizes = present(source.shape)
    lengths = iter(present(node.output.shape))
    part = Part(source, [], [])
    for role, entry, from_start, to_end in slice_axes(node.options, len(starts), len(sizes)):
        start = 0 if from_start else starts[entry]
        if role == "index":
            part.dropped_axes.append(len(part.spans))
            part.spans.append(slice(start, start + 1 or None))
            continue
        length = next(lengths)
        if role == "whole":
            part.spans.append(WHOLE)
        elif role == "range" and stops is None:
            part.spans.append(_span_by_length(start, length, sizes[len(part.spans)]))
        elif role == "range" and stops is not None:
            part.spans.append(slice(start, None if to_end else stops[entry]))
    return part


def _split(node: Node, source: Value, value: Value) -> Part:
    rank = present(source.rank)
    number = node.outputs.index(value)
    spans = [WHOLE] * rank
    if node.op == "UNPACK":
        axis = node.options.axis % rank
        spans[axis] = slice(number, number + 1)
        return Part(source, spans, [axis])
    axis = present(axes_in(node.input(0 if node.op == "SPLIT" else 2), rank))[0]
    *earlier, length = static(tuple(present(output.shape)[axis] for output in node.outputs[: number + 1]))
    spans[axis] = slice(sum(earlier), sum(earlier) + length)
    return Part(source, spans, [])
