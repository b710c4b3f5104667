"""Where the rows lie in each tensor of a graph, and the nodes that put them where an operator needs them."""

from collections.abc import Sequence
from functools import cached_property
from typing import cast

from tflite2tf.errors import UnsupportedError, quoted
from tflite2tf.ir import Dim, DType, Graph, Symbol, Value, dims
from tflite2tf.ir.dims import Dims
from tflite2tf.ir.graph import BatchPosition
from tflite2tf.ops.conversion import CastOptions
from tflite2tf.ops.generation import ShapeOptions
from tflite2tf.ops.layout import ReshapeOptions
from tflite2tf.ops.rules import entries
from tflite2tf.passes.rewiring import NodeList

FIRST = BatchPosition(0)


def mixes_rows(how: str) -> UnsupportedError:
    return UnsupportedError(f"it mixes the rows of a batch: {how}")


def lost(why: str) -> UnsupportedError:
    return UnsupportedError(f"the batch axis cannot be followed: {why}")


def shape_of(value: Value) -> Dims:
    if value.shape is None:
        raise lost(f"the rank of {quoted(value.name)} is unknown")
    return value.shape


def elements_before(shape: Sequence[Dim], position: BatchPosition) -> Dim:
    """The product of the sizes outside the rows. Two layouts that agree in this differ only by a reshape.

    With the rows on axis 1 of [2,rows,5] it is 2: memory holds all of the rows, and then all of them again.
    """
    return dims.multiply(dims.product(shape[: position.axis]), position.outer)


class Tracker:
    def __init__(self, graph: Graph, rows: int, size: int | None) -> None:
        """`rows` is the original batch size, and `size` the new one; None is dynamic."""
        self.graph, self.rows, self.size = graph, rows, size
        self.nodes = NodeList()
        self.batched_variables: set[Value | None] = set()
        self.positions = {value: FIRST for value in graph.inputs if value.shape and value.shape[0] == rows}

    @cached_property
    def _dynamic_size(self) -> Value:
        source = next(value for value in self.graph.inputs if value in self.positions)
        return self.nodes.op(
            "SLICE", self._shape(source), self._vector([0]), self._vector([1]), into=Value("batch/size")
        )

    def _shape(self, value: Value) -> Value:
        return self.nodes.op("SHAPE", value, options=ShapeOptions(DType.INT32), into=Value("batch/shape", DType.INT32))

    def _vector(self, sizes: Sequence[Dim]) -> Value:
        return self.nodes.constant(sizes, DType.INT32, "batch/sizes")

    def batched_sizes(self, sizes: Sequence[int], axis: int) -> Value:
        """An operand that holds `sizes`, with the one at `axis` scaled from the original batch to the new."""
        per_row = sizes[axis] // self.rows
        if self.size is not None:
            return self._vector([per_row * self.size if index == axis else size for index, size in enumerate(sizes)])
        scaled = self.nodes.op(
            "MUL", self._dynamic_size, self._vector([per_row * (i == axis) for i in range(len(sizes))])
        )
        return self.nodes.op("ADD", scaled, self._vector([size * (i != axis) for i, size in enumerate(sizes)]))

    def _factors(self, rank: int, axis: int) -> Value:
        """By how much each size of a shape grows from one row to the new batch."""
        return self.batched_sizes([1] * rank, axis)

    def row_numbers(self, like: Value) -> Value:
        """Which row each entry of the first axis belongs to, in the rank and type of `like`."""
        per_row, *others = shape_of(like)
        count = self._reshaped(self.batched_sizes([cast(int, per_row)], 0), self._vector([]))
        zero, one, divisor = (self.nodes.constant(number, DType.INT32, "batch/number") for number in (0, 1, per_row))
        numbers = self.nodes.op("FLOOR_DIV", self.nodes.op("RANGE", zero, count, one), divisor)
        typed = self.nodes.op("CAST", numbers, options=CastOptions(like.dtype or DType.INT32))
        return self._reshaped(typed, self._vector([-1, *[1] * len(others)]))

    def batched_operand(self, operand: Value, axis: int) -> Value:
        """The same for an operand that spells out a shape, which may be computed as the model runs."""
        listed = entries(operand)
        if listed is not None and listed[axis] == -1:
            return operand
        if dims.is_static(listed):
            return self.batched_sizes(listed, axis)
        if (
            listed is None
            or not isinstance(listed[axis], int | Symbol)
            or self.rows != 1
            or operand.dtype is not DType.INT32
        ):
            raise lost(f"the shape {quoted(operand.name)} is not known until the model runs")
        return self.nodes.op("MUL", operand, self._factors(len(listed), axis))

    def original_shape(self, value: Value, into: Value | None = None) -> Value:
        """What SHAPE gave for the original batch of one row."""
        factors = self._factors(len(shape_of(value)), self.positions[value].axis)
        return self.nodes.op("FLOOR_DIV", self._shape(value), factors, into=into)

    def reshape_target(self, shape: Dims, axis: int) -> Value:
        """RESHAPE's operand for a shape of the original batch."""
        others = [-1 if index == axis else size for index, size in enumerate(shape)]
        if self.size is not None and dims.is_static(shape):
            return self.batched_sizes(shape, axis)
        if not dims.is_static(others):
            raise lost("a reshape has several dynamic sizes")
        return self._vector(others)

    def placed(self, value: Value, shape: Dims, position: BatchPosition) -> Value:
        """The value with the rows at `position` of `shape`, which is its own apart from axes of size 1."""
        current = self.positions.get(value)
        if current == position and value.shape == shape:
            return value
        if current is None:
            return self._repeated(value, shape, position)
        before, size = elements_before(shape_of(value), current), shape[position.axis]
        fits = not isinstance(size, int) or size % (position.outer * self.rows) == 0
        if before is not None and before == elements_before(shape, position) and fits:
            if self.rows == 1 and value.shape == shape and not dims.is_static(shape):
                factors = self._factors(len(shape), position.axis)
                sizes = self.nodes.op("MUL", self.original_shape(value), factors)
            else:
                sizes = self.reshape_target(shape, position.axis)
            return self._register(self._reshaped(value, sizes), shape, position)
        if self.can_move(value) and fits and isinstance(target := elements_before(shape, position), int):
            return self._register(
                self._reshaped(self._moved(value, target), self.reshape_target(shape, position.axis)), shape, position
            )
        raise lost(f"{quoted(value.name)} has it on axis {current.axis}, and the operator needs it on {position.axis}")

    def can_move(self, value: Value) -> bool:
        """A model made for one row says nothing of where the others go, so they can be put anywhere."""
        return self.rows == 1 and dims.is_static(value.shape) and 0 not in value.shape

    def has_own_axis(self, value: Value) -> bool:
        return shape_of(value)[self.positions[value].axis] == self.rows

    def _moved(self, value: Value, before: int) -> Value:
        """As [before, rows, the rest], by way of one row after another."""
        count, current = dims.product(shape_of(value)), elements_before(shape_of(value), self.positions[value])
        for outer, is_leaving in ((current, True), (before, False)):
            if outer != 1:
                rest = dims.divide(count, outer)
                parts = self._reshaped(value, self._vector([outer, -1, rest] if is_leaving else [-1, outer, rest]))
                value = self.nodes.op("TRANSPOSE", parts, self._vector([1, 0, 2]))
        return value

    def elsewhere(self, value: Value, axes: Sequence[int]) -> BatchPosition | None:
        """A place on one of `axes` for rows that only share their axis, if possible without moving any data."""
        if not axes or not self.can_move(value) or self.has_own_axis(value):
            return None
        shape = shape_of(value)
        before = elements_before(shape, self.positions[value])
        return next((p for p in self._places(before, shape) if p.axis in axes), BatchPosition(axes[0]))

    def _repeated(self, value: Value, shape: Dims, position: BatchPosition) -> Value:
        """A copy for each row, of a tensor that does not depend on the batch."""
        if self.rows != 1 or position.outer != 1:
            raise mixes_rows(f"{quoted(value.name)} treats them differently")
        if value.shape != shape:
            if not dims.is_static(shape):
                raise lost(f"the shape of {quoted(value.name)} is dynamic")
            value = self._reshaped(value, self._vector(shape))
        tiled = self.nodes.op("TILE", value, self._factors(len(shape), position.axis))
        return self._register(tiled, shape, position)

    def _reshaped(self, value: Value, target: Value) -> Value:
        return self.nodes.op("RESHAPE", value, target, options=ReshapeOptions())

    def _register(self, value: Value, shape: Dims, position: BatchPosition) -> Value:
        value.shape, self.positions[value] = shape, position
        return value

    def _places(self, before: Dim, shape: Dims) -> list[BatchPosition]:
        """The positions in `shape` whose `elements_before` is `before`, the likeliest to be meant first."""
        options = []
        for axis, size in enumerate(shape):
            outer = dims.divide(before, dims.product(shape[:axis]))
            if isinstance(outer, int) and (size % (outer * self.rows) == 0 if isinstance(size, int) else outer == 1):
                # An axis of their own is best, and the last axis worst, because most operators work along it.
                options.append(
                    ((size != self.rows or outer != 1, axis == len(shape) - 1, outer), BatchPosition(axis, outer))
                )
        return [position for _, position in sorted(options)]

    def places_after_reshape(self, source: Value, shape: Dims) -> list[BatchPosition]:
        return self._places(elements_before(shape_of(source), self.positions[source]), shape)
