"""A detector's anchors for another size of image.

Its boxes are those of several feature maps, joined. Each cell of a map has the same few anchors around it. They keep
their size in pixels, since that is what the weights have learned.
"""

from typing import NamedTuple

import numpy as np

from tflite2tf.cards import plain_shape
from tflite2tf.ir import Array, Value

_KEEPING_ORDER = ("RESHAPE", "SQUEEZE", "QUANTIZE", "DEQUANTIZE")
_TOLERANCE = 1e-5


class _Grid(NamedTuple):
    rows: int
    columns: int
    per_cell: int

    @property
    def size(self) -> int:
        return self.rows * self.columns * self.per_cell


def resized_anchors(anchors: Array, boxes: Value, growth: tuple[float, float]) -> Array | None:
    """Returns anchors for the boxes as they now are; or None unless the old ones lie evenly on their feature maps.

    An anchor is its center's x and y, its width and its height, as shares of the image. That has grown by `growth`,
    in width and in height.
    """
    grids = _grids(boxes)
    if grids is None or not np.isfinite(anchors).all():
        return None
    levels = []
    for grid in grids:
        old_grid = _first_grid(anchors, grid.per_cell)
        if old_grid is None:
            return None
        cell = anchors[: grid.per_cell] * [old_grid.columns, old_grid.rows, 1, 1]
        if not np.allclose(_spread(cell, old_grid), anchors[: old_grid.size], rtol=0, atol=_TOLERANCE):
            return None
        levels.append(_spread(cell / [1, 1, *growth], grid))
        anchors = anchors[old_grid.size :]
    return None if len(anchors) else np.concatenate(levels)


def _grids(boxes: Value) -> list[_Grid] | None:
    """Returns the feature maps that the boxes come from, in their order."""
    shape = plain_shape(boxes.shape)
    if shape is None or len(shape) != 3 or not shape[1] or not shape[2]:
        return None
    source = _before_reshaping(boxes)
    node = source.producer
    parts = node.operands if node is not None and node.op == "CONCATENATION" else [source]
    grids = []
    for part in parts:
        sizes = plain_shape(_before_reshaping(part).shape) or ()
        if len(sizes) != 4 or not (sizes[1] and sizes[2] and sizes[3]) or sizes[3] % shape[2]:
            return None
        grids.append(_Grid(sizes[1], sizes[2], sizes[3] // shape[2]))
    return grids if sum(grid.size for grid in grids) == shape[1] else None


def _before_reshaping(value: Value) -> Value:
    while value.producer is not None and value.producer.op in _KEEPING_ORDER:
        value = value.producer.input(0)
    return value


def _first_grid(anchors: Array, per_cell: int) -> _Grid | None:
    """Returns the grid of the first anchors: x rises along a row, and y from row to row."""
    centers = anchors[::per_cell]
    columns = _rising(centers[:, 0])
    grid = _Grid(_rising(centers[::columns, 1]), columns, per_cell)
    return grid if grid.size <= len(anchors) else None


def _rising(numbers: Array) -> int:
    """Returns how many of the first numbers are in rising order."""
    return int(np.argmin([*(np.diff(numbers) > 0), False])) + 1


def _spread(cell: Array, grid: _Grid) -> Array:
    """Repeats the first cell's anchors, whose centers count in cells, over the grid."""
    rows, columns = np.indices((grid.rows, grid.columns)).reshape(2, -1)
    shifts = np.stack([columns, rows, 0 * rows, 0 * rows], axis=-1)
    return np.asarray((shifts[:, None] + cell) / [grid.columns, grid.rows, 1, 1]).reshape(-1, 4)
