"""The new batch size as a tensor, and the operands that spell out shapes with it."""

from collections.abc import Sequence

from tflite2tf.ir import Dim, DType, Value
from tflite2tf.ops.conversion import CastOptions
from tflite2tf.ops.generation import ShapeOptions
from tflite2tf.ops.layout import ReshapeOptions
from tflite2tf.passes.rewriting.nodes import NodeList


class BatchSizes:
    def __init__(self, rows: int, size: int | None) -> None:
        """`rows` is the original batch size, and `size` the new one; None is dynamic."""
        self.rows, self.size = rows, size
        self.nodes = NodeList()
        self.measured: Value | None = None  # a dynamic size, as a vector of one element

    def measure(self, source: Value, axis: int, per_row: int) -> None:
        """Reads the dynamic size off a tensor that has `per_row` entries of one axis for each row."""
        entry = self.vector([axis]), self.vector([1])
        length = self.nodes.op("SLICE", self.shape(source), *entry, into=Value("batch/size", DType.INT32))
        self.measured = length if per_row == 1 else self.nodes.op("FLOOR_DIV", length, self.vector([per_row]))

    def shape(self, value: Value) -> Value:
        return self.nodes.op("SHAPE", value, options=ShapeOptions(DType.INT32), into=Value("batch/shape", DType.INT32))

    def vector(self, sizes: Sequence[Dim]) -> Value:
        return self.nodes.constant(sizes, DType.INT32, "batch/sizes")

    def number(self, number: Dim) -> Value:
        return self.nodes.constant(number, DType.INT32, "batch/number")

    def reshaped(self, value: Value, target: Value, into: Value | None = None) -> Value:
        return self.nodes.op("RESHAPE", value, target, options=ReshapeOptions(), into=into)

    def batched_sizes(self, sizes: Sequence[int], axis: int) -> Value:
        """An operand that holds `sizes`, with the one at `axis` scaled from the original batch to the new."""
        per_row = sizes[axis] // self.rows
        if self.size is not None:
            return self.vector([per_row * self.size if index == axis else size for index, size in enumerate(sizes)])
        assert self.measured is not None
        scaled = self.nodes.op("MUL", self.measured, self.vector([per_row * (i == axis) for i in range(len(sizes))]))
        return self.nodes.op("ADD", scaled, self.vector([size * (i != axis) for i, size in enumerate(sizes)]))

    def factors(self, rank: int, axis: int) -> Value:
        """By how much each size of a shape grows from one row to the new batch."""
        return self.batched_sizes([self.rows if index == axis else 1 for index in range(rank)], axis)

    def count(self, per_row: int = 1) -> Value:
        """A scalar: how many there are in the new batch, of something that each row has `per_row` of."""
        return self.reshaped(self.batched_sizes([per_row * self.rows], 0), self.vector([]))

    def row_numbers(self, per_row: int, rank: int, dtype: DType) -> Value:
        """Which row each entry of a tensor's first axis belongs to."""
        entries = self.nodes.op("RANGE", self.number(0), self.count(per_row), self.number(1))
        numbers = self.nodes.op("FLOOR_DIV", entries, self.number(per_row))
        typed = self.nodes.op("CAST", numbers, options=CastOptions(dtype))
        return self.reshaped(typed, self.vector([-1, *[1] * (rank - 1)]))

    def with_known_entries(self, operand: Value, known: Sequence[Dim], into: Value | None = None) -> Value:
        """The vector, with the numbers among `known` in their places, in a way that shape inference can see."""
        dtype = operand.dtype or DType.INT32
        kept = self.nodes.constant([not isinstance(size, int) for size in known], dtype, "batch/kept")
        fixed = self.nodes.constant([size if isinstance(size, int) else 0 for size in known], dtype, "batch/sizes")
        return self.nodes.op("ADD", self.nodes.op("MUL", operand, kept), fixed, into=into)
