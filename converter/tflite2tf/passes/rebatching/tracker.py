"""Where the rows lie in each tensor of a graph, and the nodes that put them where an operator needs them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Dim, DType, Graph, Node, Symbol, Value, dims
from tflite2tf.ir.dims import Dims
from tflite2tf.ir.origins import BatchPosition
from tflite2tf.limits import INFERENCE_STEPS
from tflite2tf.ops.rules import entries, replace_dim
from tflite2tf.passes.rebatching.sizes import BatchSizes
from tflite2tf.text.quoting import quoted

FIRST = BatchPosition(0)
SCALARS = BatchPosition(0, is_added=True)  # each row has a scalar, so the batch has a vector


class MixedRows(UnsupportedError):
    """One row's result would depend on the others. Any other refusal only says that this pass cannot tell."""


def mixes_rows(how: str) -> UnsupportedError:
    return MixedRows(f"it mixes the rows of a batch: {how}")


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


class Tracker(BatchSizes):
    def __init__(self, graph: Graph, rows: int, size: int | None, positions: Mapping[Value, BatchPosition]) -> None:
        """`positions` are those in the graph's inputs."""
        super().__init__(rows, size)
        self.graph, self.positions = graph, dict(positions)
        self.batched_variables: set[Value | None] = set()
        # If so, the file's batch axis is an axis of size 1 like any other, and an operator may work along it.
        self.is_one_example = False
        self.first_moves: dict[Value, BatchPosition] = {}  # where an operator first needed each value's rows
        self.budget = INFERENCE_STEPS.budget(len(graph.nodes))
        if size is None and positions:
            self._measure_an_input()

    def _measure_an_input(self) -> None:
        for value, position in self.positions.items():
            length = 1 if position.is_added else shape_of(value)[position.axis]
            if isinstance(length, int) and length:
                self.measure(value, position.axis, length // self.rows)
                return
        raise lost("no operand tells how many rows there are")

    def inside(self, graph: Graph, positions: Mapping[Value, BatchPosition]) -> Tracker:
        """A tracker for a subgraph."""
        self.budget.spend(len(graph.nodes))
        inner = Tracker(graph, self.rows, self.size, positions)
        inner.is_one_example, inner.budget = self.is_one_example, self.budget
        return inner

    @contextmanager
    def undoing_on_refusal(self, node: Node) -> Iterator[None]:
        """A rule may have edited the node, and added others, before it finds that it cannot go on."""
        count = len(self.nodes)
        before = {field.name: getattr(node, field.name) for field in fields(Node) if field.init}
        before |= {"inputs": list(node.inputs), "outputs": list(node.outputs)}
        try:
            yield
        except UnsupportedError:
            del self.nodes[count:]
            for name, value in before.items():
                setattr(node, name, value)
            for value in node.outputs:
                self.positions.pop(value, None)
            raise

    def batched_operand(self, operand: Value, axis: int) -> Value:
        """Like `batched_sizes`, for an operand that spells out a shape, which may be computed as the model runs."""
        listed = entries(operand)
        if listed is not None and listed[axis] == -1:
            return operand
        if dims.is_static(listed):
            return self.batched_sizes(listed, axis)
        if listed is None or not isinstance(listed[axis], int | Symbol) or operand.dtype is not DType.INT32:
            raise lost(f"the shape {quoted(operand.name)} is not known until the model runs")
        if self.rows != 1:
            original = [self.rows if index == axis else 1 for index in range(len(listed))]
            operand = self.nodes.op("FLOOR_DIV", operand, self.vector(original))
        return self.nodes.op("MUL", operand, self.factors(len(listed), axis))

    def original_shape(self, value: Value, into: Value | None = None) -> Value:
        """What SHAPE gave for the original batch."""
        shape, axis = shape_of(value), self.positions[value].axis
        if isinstance(shape[axis], int):
            known = replace_dim((None,) * len(shape), axis, shape[axis])
            return self.with_known_entries(self.shape(value), known, into)
        if self.rows != 1:
            raise lost("through a shape that is computed as the model runs")
        divisors = self.factors(len(shape), axis)
        if self.size is None:  # the batch may be empty
            divisors = self.nodes.op("MAXIMUM", divisors, self.number(1))
        return self.nodes.op("FLOOR_DIV", self.shape(value), divisors, into=into)

    def reshape_target(self, shape: Dims, axis: int) -> Value:
        """RESHAPE's operand for a shape of the original batch."""
        others = [-1 if index == axis else size for index, size in enumerate(shape)]
        if dims.is_static(shape) and (self.size is not None or 0 in shape):
            return self.batched_sizes(shape, axis)
        if not dims.is_static(others):
            raise lost("a reshape has several dynamic sizes")
        return self.vector(others)

    def placed(self, value: Value, shape: Dims, position: BatchPosition) -> Value:
        """The value with the rows at `position` of `shape`, which is its own apart from axes of size 1."""
        current = self.positions.get(value)
        if current == position and value.shape == shape:
            return value
        if not shape:
            raise lost(f"{quoted(value.name)} is a scalar")
        if current is None:
            return self._repeated(value, shape, position)
        if value.shape == shape:
            self.first_moves.setdefault(value, position)
        before, wanted = elements_before(shape_of(value), current), elements_before(shape, position)
        size = shape[position.axis]
        fits = not isinstance(size, int) or size % (position.outer * self.rows) == 0
        is_dynamic = self.rows == 1 and value.shape == shape and not dims.is_static(shape)
        if is_dynamic and self.has_own_axis(value) and size == 1:
            order = list(range(len(shape)))
            order[current.axis], order[position.axis] = position.axis, current.axis
            return self._register(self.nodes.op("TRANSPOSE", value, self.vector(order)), shape, position)
        if fits and before is not None and before == wanted:
            source = value
        elif fits and self.can_move(value) and isinstance(wanted, int):
            source = self._moved(value, wanted)
        elif is_dynamic and self.has_own_axis(value) and wanted == 1:
            source = self.row_after_row(value)
        else:
            name = quoted(value.name)
            raise lost(f"{name} has it on axis {current.axis}, and the operator needs it on {position.axis}")
        if is_dynamic:
            sizes = self.nodes.op("MUL", self.original_shape(value), self.factors(len(shape), position.axis))
        else:
            sizes = self.reshape_target(shape, position.axis)
        return self._register(self.reshaped(source, sizes), shape, position)

    def row_after_row(self, value: Value) -> Value:
        """For an operator that only cares for the order of the elements, and so takes them in another shape."""
        shape, axis = shape_of(value), self.positions[value].axis
        if self.can_move(value) or self.rows != 1 or not self.has_own_axis(value):
            return self.placed(value, shape, FIRST)
        order = [axis, *(other for other in range(len(shape)) if other != axis)]
        moved = self.nodes.op("TRANSPOSE", value, self.vector(order))
        return self._register(moved, tuple(shape[other] for other in order), FIRST)

    def can_move(self, value: Value) -> bool:
        """A model made for one row says nothing of where the others go, so they can be put anywhere."""
        return self.rows == 1 and dims.is_static(value.shape) and 0 not in value.shape

    def has_own_axis(self, value: Value) -> bool:
        position = self.positions[value]
        return position.is_added or shape_of(value)[position.axis] == self.rows

    def _moved(self, value: Value, before: int) -> Value:
        """As [before, rows, the rest], by way of one row after another."""
        count, current = dims.product(shape_of(value)), elements_before(shape_of(value), self.positions[value])
        for outer, is_leaving in ((current, True), (before, False)):
            if outer != 1:
                rest = dims.divide(count, outer)
                parts = self.reshaped(value, self.vector([outer, -1, rest] if is_leaving else [-1, outer, rest]))
                value = self.nodes.op("TRANSPOSE", parts, self.vector([1, 0, 2]))
        return value

    def elsewhere(self, value: Value, axes: Sequence[int]) -> BatchPosition | None:
        """A place for the rows on one of `axes`, if possible without moving any data."""
        if self.has_own_axis(value) and not self.is_one_example:
            return None
        shape = shape_of(value)
        units = [BatchPosition(axis) for axis in axes if shape[axis] == 1]
        if not self.can_move(value):
            return units[0] if units and self.rows == 1 and self.has_own_axis(value) else None
        unmoved = [p for p in self._places(elements_before(shape, self.positions[value]), shape) if p.axis in axes]
        return next(iter([*unmoved, *units, *map(BatchPosition, axes)]), None)

    def _repeated(self, value: Value, shape: Dims, position: BatchPosition) -> Value:
        """A copy for each row, of a tensor that does not depend on the batch."""
        axis, is_uniform = position.axis, _is_uniform(value)
        if self.rows != 1 and not (is_uniform and isinstance(shape[axis], int) and shape[axis] != 1):
            raise mixes_rows(f"{quoted(value.name)} treats them differently")
        if position.outer != 1 and not is_uniform:
            if not self.can_move(value):
                raise lost(f"the shape of {quoted(value.name)} is dynamic")
            return self.placed(self._repeated(value, shape, FIRST), shape, position)
        if value.shape != shape:
            if not dims.is_static(shape):
                raise lost(f"the shape of {quoted(value.name)} is dynamic")
            value = self.reshaped(value, self.vector(shape))
        if self.rows != 1:
            if (per_row := dims.divide(shape[axis], self.rows)) is None:
                raise lost(f"{quoted(value.name)} does not divide among the rows")
            one_row = replace_dim((-1,) * len(shape), axis, per_row)
            value = self.nodes.op("SLICE", value, self.vector([0] * len(shape)), self.vector(one_row))
        return self._register(self.nodes.op("TILE", value, self.factors(len(shape), axis)), shape, position)

    def _register(self, value: Value, shape: Dims, position: BatchPosition) -> Value:
        value.shape, self.positions[value] = shape, position
        return value

    def _places(self, before: Dim, shape: Dims) -> list[BatchPosition]:
        """The positions in `shape` whose `elements_before` is `before`, the likeliest to be meant first."""
        options = []
        for axis, size in enumerate(shape):
            outer = dims.divide(before, dims.product(shape[:axis]))
            if not isinstance(outer, int) or outer == 0:
                continue
            if size % (outer * self.rows) == 0 if isinstance(size, int) else outer == 1:
                # An axis of their own is best, and the last axis worst, because most operators work along it.
                options.append(
                    ((size != self.rows or outer != 1, axis == len(shape) - 1, outer), BatchPosition(axis, outer))
                )
        return [position for _, position in sorted(options)]

    def places_after_reshape(self, source: Value, shape: Dims) -> list[BatchPosition]:
        return self._places(elements_before(shape_of(source), self.positions[source]), shape)


def _is_uniform(value: Value) -> bool:
    """Whether all of its elements are equal, as those of an initial state are."""
    if value.constant is None:
        return value.producer is not None and value.producer.op == "FILL"
    data = value.constant.numpy()
    return data.size > 0 and bool((data == data.flat[0]).all())
