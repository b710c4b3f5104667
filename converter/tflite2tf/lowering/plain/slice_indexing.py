"""StableHLO's gather and scatter.

The input becomes a matrix: its columns run over the axes that every slice covers whole, and its rows over the others.
A slice is then a list of rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.window_reduction import body_function, require_unscaled_arithmetic
from tflite2tf.lowering.registry import lowers
from tflite2tf.ops.slice_indexing import SliceLayout, other_axes, slice_layout

_SCATTERS = {"UPDATE": "Update", "ADD": "Add", "MAXIMUM": "Max", "MINIMUM": "Min"}


class _Rows(NamedTuple):
    """Where the slices lie in the matrix."""

    matrix: Tensor
    order: list[int]  # the input's axes: those of the rows, then those of the columns
    numbers: Tensor  # a row for each element of `shape`, or the number of rows if it lies outside the input
    shape: list[Size]  # of the slices, without the axes of the columns
    slice_axes: list[int]  # the slices' axes: those of `shape`, then those of the columns


def _start_vectors(indices: Tensor, layout: SliceLayout) -> tuple[list[Size], dict[int, Tensor]]:
    """The arrangement of the slices, and for each indexed axis where they start, as int64 [slices, 1, 1]."""
    axis = layout.vector_axis
    indices = emit.expand_dims(indices, axis) if axis == indices.rank else indices
    batch = [emit.size(indices, other) for other in other_axes([axis], indices.rank)]
    entries = (emit.gather(indices, emit.constant(entry), axis) for entry in range(len(layout.indexed_axes)))
    starts = (emit.reshape(emit.cast(entry, DType.INT64), [emit.product(batch), 1, 1]) for entry in entries)
    return batch, dict(zip(layout.indexed_axes, starts))


def _wide(size: Size) -> Tensor:
    return emit.constant(size, DType.INT64) if isinstance(size, int) else emit.cast(size, DType.INT64)


def _locate(x: Tensor, indices: Tensor, layout: SliceLayout, lengths: Sequence[Size], *, clamps: bool) -> _Rows:
    sizes, (batch, starts) = emit.sizes(x), _start_vectors(indices, layout)
    places = dict(zip(other_axes(layout.collapsed_axes, x.rank), layout.window_axes))
    whole = [axis for axis in places if axis not in starts and lengths[axis] == sizes[axis]]
    partial = other_axes(whole, x.rank)
    count, height = emit.product(batch), emit.product([sizes[axis] for axis in partial])
    numbers, outside = emit.fill([count, 1, 1], 0, DType.INT64), emit.fill([count, 1, 1], False, DType.BOOL)
    for done, axis in enumerate(partial, 1):
        size, start = _wide(sizes[axis]), starts.get(axis, _wide(0))
        start = emit.clip(start, 0, size - _wide(lengths[axis])) if clamps else start
        along = start + emit.cast(emit.arange(lengths[axis]), DType.INT64)
        shape = [count, emit.product([lengths[axis] for axis in partial[:done]]), 1]
        numbers = emit.reshape(numbers * size + along, shape)
        outside = emit.reshape(outside | (along < 0) | (along >= size), shape)
    order, kept = partial + whole, [axis for axis in partial if axis in places]
    batch_axes = other_axes(layout.window_axes, len(batch) + len(places))
    return _Rows(
        emit.reshape(emit.transpose(x, order), [height, emit.product([sizes[axis] for axis in whole])]),
        order,
        numbers if clamps else emit.where(outside, _wide(height), numbers),
        [*batch, *(lengths[axis] for axis in kept)],
        [*batch_axes, *(places[axis] for axis in kept + whole)],
    )


@lowers("STABLEHLO_GATHER", moves_codes=True)
def _gather(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    layout, lengths = slice_layout(node), node.options.slice_sizes
    rows = _locate(x, indices, layout, lengths, clamps=True)
    whole = rows.order[x.rank - (len(rows.slice_axes) - len(rows.shape)) :]
    picked = emit.gather(rows.matrix, emit.flatten(rows.numbers))
    slices = emit.reshape(picked, [*rows.shape, *(lengths[axis] for axis in whole)])
    return emit.transpose(slices, np.argsort(rows.slice_axes).tolist())


def _combined(function: str, matrix: Tensor, numbers: Tensor, updates: Tensor) -> Tensor:
    """What lies outside goes to a spare row. Of several updates to one element the last stays, as in LiteRT."""
    height = emit.size(matrix, 0)
    matrix = emit.pad(matrix, [(0, 1), (0, 0)])
    if function == "MUL":
        matrix = matrix * emit.op("UnsortedSegmentProd", updates, numbers, height + 1, out_shape=matrix.shape)
    else:
        matrix = emit.op(f"TensorScatter{_SCATTERS[function]}", matrix, emit.expand_dims(numbers, 1), updates)
    return emit.slice_(matrix, [0, 0], [height, -1])


@lowers("STABLEHLO_SCATTER", moves_codes=True)
def _scatter(node: Node, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    layout, function, dtype = slice_layout(node), body_function(node), x.dtype
    if function not in (*_SCATTERS, "MUL"):
        raise UnsupportedError(f"updating with {function}, which LiteRT rejects")
    require_unscaled_arithmetic(node, function)
    if dtype is DType.BOOL:
        x, updates = emit.cast(x, DType.INT32), emit.cast(updates, DType.INT32)
    windows = iter(layout.window_axes)
    lengths = [1 if axis in layout.collapsed_axes else emit.size(updates, next(windows)) for axis in range(x.rank)]
    rows = _locate(x, indices, layout, lengths, clamps=False)
    # The rows are written in the order in which the updates are stored.
    row_axes, column_axes = rows.slice_axes[: len(rows.shape)], rows.slice_axes[len(rows.shape) :]
    numbers = emit.flatten(emit.transpose(emit.reshape(rows.numbers, rows.shape), np.argsort(row_axes).tolist()))
    updates = emit.transpose(updates, sorted(row_axes) + column_axes)
    updates = emit.reshape(updates, [emit.product(rows.shape), emit.size(rows.matrix, 1)])
    result = emit.reshape(_combined(function, rows.matrix, numbers, updates), [emit.size(x, a) for a in rows.order])
    return emit.cast(emit.transpose(result, np.argsort(rows.order).tolist()), dtype)
