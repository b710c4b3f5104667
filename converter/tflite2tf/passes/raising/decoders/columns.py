"""Follows some elements of each row of a tensor back through the operators that rearrange rows within themselves.

A row is all that lies behind the leading axes, which no step changes. So the elements 1 and 3 of a row of 4 are
followed alike through `x[..., 1::2]` and through `reshape(x, [..., 2, 2])[..., 1]`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tflite2tf.ir import Array, Node, Value
from tflite2tf.ir.dims import Dims
from tflite2tf.ops import DEFINITIONS
from tflite2tf.ops.rules import known
from tflite2tf.passes.rewriting.constants import scaled_operand
from tflite2tf.passes.rewriting.declining import present, require
from tflite2tf.passes.rewriting.matching import activation_of, dims_of, fixed_sizes, static
from tflite2tf.passes.rewriting.reshapes import RESHAPES, same_sizes
from tflite2tf.passes.rewriting.slices import WHOLE, part_of
from tflite2tf.passes.rewriting.walks import trail

LONGEST_ROW = 2**16


class Columns(NamedTuple):
    """`sign` times the elements at `places` in each row of `value`."""

    value: Value
    leading_axes: int
    places: tuple[int, ...]
    sign: int = 1

    @property
    def leading(self) -> Dims:
        return fixed_sizes(dims_of(self.value)[: self.leading_axes])

    @property
    def row_shape(self) -> tuple[int, ...]:
        return static(dims_of(self.value)[self.leading_axes :])

    @property
    def width(self) -> int:
        return math.prod(self.row_shape)

    def operand(self, value: Value) -> Columns:
        """Returns the same columns of an operand that is broadcast along leading axes only."""
        found = Columns(value, len(dims_of(value)) - len(self.row_shape), self.places)
        require(found.leading_axes >= 0 and found.row_shape == self.row_shape)
        return found

    def views(self) -> Iterator[Columns]:
        """Yields these columns, and then what they were before each rearrangement or negation."""
        return trail(self, _earlier)


def _earlier(later: Columns) -> Columns:
    node = present(later.value.producer)
    require(activation_of(node) == "NONE")
    if node.op == "NEG":
        earlier = later._replace(value=node.input(0), sign=-later.sign)
    elif scaled := scaled_operand(node):
        require(scaled[1] == -1)
        earlier = later._replace(value=scaled[0], sign=-later.sign)
    elif node.op in RESHAPES:
        earlier = later._replace(value=node.input(0))
        require(earlier.width == later.width)
        require(later.leading.count(None) < 2 or same_sizes(*map(_leading_symbols, (earlier, later))))
    elif node.op in ("CONCATENATION", "PACK"):
        earlier = _before_joining(later, node)
    else:
        earlier = _before_slicing(later, node)
    require(earlier.leading == later.leading)
    return earlier


def _leading_symbols(columns: Columns) -> Dims:
    return dims_of(columns.value)[: columns.leading_axes]


def _numbered(columns: Columns) -> Array:
    """Returns a row in which each element is its own place."""
    require(columns.width <= LONGEST_ROW)
    return np.arange(columns.width).reshape(columns.row_shape)


def _at(row: Array, columns: Columns) -> tuple[int, ...]:
    return tuple(row.ravel()[list(columns.places)].tolist())


def _before_joining(later: Columns, node: Node) -> Columns:
    """Declines unless all of the columns come from one operand."""
    axis = node.options.axis % len(dims_of(later.value)) - later.leading_axes
    require(axis >= 0)
    join = np.stack if node.op == "PACK" else np.concatenate
    rows = [_numbered(later._replace(value=value)) for value in node.operands]
    owners = set(_at(join([np.full_like(row, number) for number, row in enumerate(rows)], axis), later))
    require(len(owners) == 1)
    return later._replace(value=node.input(owners.pop()), places=_at(join(rows, axis), later))


def _before_slicing(later: Columns, node: Node) -> Columns:
    if part := part_of(later.value):
        earlier = later._replace(value=part.source)
        require(all(span == WHOLE for span in part.spans[: later.leading_axes]))
        return earlier._replace(places=_at(_numbered(earlier)[tuple(part.spans[later.leading_axes :])], later))
    require(node.op == "STRIDED_SLICE")  # one with gaps
    earlier = later._replace(value=node.input(0))
    begin, end, strides = (present(known(value)) for value in node.operands[1:])
    require((strides > 0).all() and same_sizes(*map(_leading_symbols, (earlier, later))))
    leading = tuple(size if isinstance(size, int) else 1 for size in earlier.leading)
    rows = np.broadcast_to(_numbered(earlier), leading + earlier.row_shape)
    taken = np.asarray(present(present(DEFINITIONS[node.op].fold)(node, rows, begin, end, strides)))
    require(taken.shape == leading + later.row_shape)
    return earlier._replace(places=_at(taken[(0,) * len(leading)], later))
