"""Puts operators into a WHILE that runs them on one row at a time, and joins their results.

The loop carries the row's number, the count of rows, all that the operators read, and the results so far.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from tflite2tf.analyses.effects import has_effects
from tflite2tf.ir import DType, Graph, Node, Value, dims
from tflite2tf.ops import traits_of
from tflite2tf.ops.indexing import GatherOptions
from tflite2tf.ops.joining import ConcatenationOptions
from tflite2tf.ops.rules import replace_dim
from tflite2tf.ops.traits import Values
from tflite2tf.passes.rebatching.sizes import BatchSizes
from tflite2tf.passes.rebatching.tracker import FIRST, SCALARS, Tracker, shape_of
from tflite2tf.passes.rewriting.nodes import uncompared


def loop_over_rows(tracker: Tracker, nodes: Sequence[Node], results: Sequence[Value]) -> None:
    """`results` are those outputs of `nodes` that are needed later. They come to hold one row after another."""
    made = {value for node in nodes for value in node.outputs}
    read = list(dict.fromkeys(value for node in nodes for value in node.operands if value not in made))
    setup = _constant_nodes(tracker, read)
    copies = {value: _inner_copy(value) for node in (*setup, *nodes) for value in node.outputs}
    sources = {value: _gatherable(tracker, value) for value in read if value not in copies}
    operands = [tracker.number(0), tracker.count(), *sources.values(), *(_no_rows(tracker, v) for v in results)]

    body = BatchSizes(1, None)
    row, count, *carried = inputs = list(map(_like, operands))
    for (value, source), received in zip(sources.items(), carried):
        copies[value] = _one_row(body, tracker, source, received, row, count)
    for node in (*setup, *nodes):
        copied_inputs = [value and copies[value] for value in node.inputs]
        body.nodes.append(replace(node, inputs=copied_inputs, outputs=[copies[value] for value in node.outputs]))
    grown = [_appended(body, so_far, copies[value], row) for value, so_far in zip(results, carried[len(sources) :])]
    outputs = [body.nodes.op("ADD", row, body.number(1)), count, *carried[: len(sources)], *grown]

    graphs = (_condition(operands), Graph("row", inputs, outputs, list(body.nodes)))
    loop = Node("WHILE", list(operands), list(map(_like, operands)), graphs=graphs)
    tracker.nodes.append(loop)
    for value, joined in zip(results, loop.outputs[len(operands) - len(results) :]):
        _finish(tracker, value, joined)


def _like(value: Value) -> Value:
    referent = value.referent if value.dtype is DType.RESOURCE else None
    return Value(f"{value.name}/rows", value.dtype, quantization=value.quantization, referent=referent)


def _inner_copy(value: Value) -> Value:
    return replace(value, origin=uncompared(value.origin))


def _constant_nodes(tracker: Tracker, read: Collection[Value]) -> list[Node]:
    """Those that give the loop its weights and handles. They are copied into it, as lowerings need to see constants."""
    constant: set[Value] = set()
    for node in tracker.nodes:
        is_pure = not node.graphs and not has_effects(node, {}) and traits_of(node).values is not Values.RANDOM
        if is_pure and node.op != "READ_VARIABLE" and constant.issuperset(node.operands):
            constant.update(value for value in node.outputs if value not in tracker.positions)
    needed, found = constant.intersection(read), []
    for node in reversed(tracker.nodes):
        if not needed.isdisjoint(node.outputs):
            found.append(node)
            needed.update(node.operands)
    return found[::-1]


def _gatherable(tracker: Tracker, value: Value) -> Value:
    """The value with each row's entries next to each other on their axis."""
    position = tracker.positions.get(value)
    return value if position is None or position.outer == 1 else tracker.placed(value, shape_of(value), FIRST)


def _one_row(body: BatchSizes, tracker: Tracker, source: Value, received: Value, row: Value, count: Value) -> Value:
    """What the operators read in place of `source`, which the loop carries as `received`."""
    position = tracker.positions.get(source)
    if position is None:
        is_partly_known = source.contents is not None and source.rank == 1 and source.contents.dtype == object
        return body.with_known_entries(received, list(source.contents)) if is_partly_known else received  # type: ignore[arg-type]
    if position.is_added:
        return body.nodes.op("GATHER", received, row, options=GatherOptions(0))
    per_row = shape_of(source)[position.axis]
    if isinstance(per_row, int):
        length = body.number(per_row)
    else:
        total = body.nodes.op("GATHER", body.shape(received), body.number(position.axis), options=GatherOptions(0))
        length = body.nodes.op("FLOOR_DIV", total, count)
    entries = body.nodes.op("RANGE", body.number(0), length, body.number(1))
    indices = body.nodes.op("ADD", entries, body.nodes.op("MUL", row, length))
    return body.nodes.op("GATHER", received, indices, options=GatherOptions(position.axis))


def _no_rows(tracker: Tracker, result: Value) -> Value:
    sizes = [0, *(size if isinstance(size, int) else 0 for size in shape_of(result)[1:])]
    dtype = result.dtype or DType.FLOAT32
    empty = tracker.nodes.constant(np.zeros(sizes, dtype.numpy), dtype, f"{result.name}/empty")
    empty.quantization = result.quantization
    return empty


def _appended(body: BatchSizes, so_far: Value, result: Value, row: Value) -> Value:
    shape = shape_of(result)
    if not shape:
        result = body.reshaped(result, body.vector([1]))
    if not dims.is_static(shape[1:]):  # only the first row tells the sizes that the empty start should have had
        empty = body.nodes.op("MUL", body.shape(result), body.vector([0, *[1] * (len(shape) - 1)]))
        is_first = body.nodes.op("EQUAL", row, body.number(0), into=Value("is_first_row", DType.BOOL))
        sizes = body.nodes.op("SELECT_V2", is_first, empty, body.shape(so_far), into=Value("sizes", DType.INT32))
        so_far = body.reshaped(so_far, sizes)
    return body.nodes.op("CONCATENATION", so_far, result, options=ConcatenationOptions(0))


def _condition(operands: Sequence[Value]) -> Graph:
    test, inputs = BatchSizes(1, None), list(map(_like, operands))
    has_more = test.nodes.op("LESS", inputs[0], inputs[1], into=Value("has_more_rows", DType.BOOL))
    return Graph("more_rows", inputs, [has_more], list(test.nodes))


def _finish(tracker: Tracker, result: Value, joined: Value) -> None:
    """A last reshape changes nothing, but shows inference the sizes that the loop hides."""
    shape = shape_of(result) or (1,)
    if dims.is_static(shape):
        target = tracker.batched_sizes(shape, 0)
    else:
        target = tracker.with_known_entries(tracker.shape(joined), replace_dim(shape, 0, None))
    tracker.reshaped(joined, target, into=result)
    tracker.positions[result] = FIRST if result.shape else SCALARS
