"""A large batch, made of a few different rows that repeat, so that validating it costs no more than a small one.

With 4 different rows, a batch of 9 may be 0 1 2 3 1 0 3 0 2. LiteRT computes the 4 and the export all 9, and each of
the export's rows is compared with the one that it repeats.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache

import numpy as np

from tflite2tf.ir import Array, Signature, Value
from tflite2tf.ir.dims import format_shape
from tflite2tf.ops.rules import replace_dim
from tflite2tf.runtimes.candidate import Candidate, Named
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.text.quoting import quoted
from tflite2tf.validator.results import Difference

_ENOUGH_ROWS = 4
_GROUP_BYTES = 2**27  # of the inner tensors that are fetched at once


def most_different_rows(original_rows: int) -> int:
    """Those of whole calls of the original. Two at least, so that the export's rows are not all from one call."""
    return original_rows * max(2, -(-_ENOUGH_ROWS // original_rows))


@cache
def row_order(different: int, rows: int) -> Array:
    """No row is like its neighbour, and the order has no period, so rows that an export mixes up do not all agree."""
    steps = np.random.default_rng(0).integers(1, different, rows - different)
    return np.concatenate([np.arange(different), (different - 1 + steps.cumsum()) % different])


def _take_rows(value: Value, array: Array, lengths: Array, rows: Array) -> Array:
    """`lengths` has, for each row of `array`, its number of entries along the batch's axis."""
    axis, outer = _place(value)
    ends = lengths.cumsum()
    entries = np.concatenate([np.arange(ends[row] - lengths[row], ends[row]) for row in rows])
    return np.asarray(array.take((np.arange(outer)[:, None] * ends[-1] + entries).ravel(), axis))


def _place(value: Value) -> tuple[int, int]:
    """The batch's axis in the export's layout, and how many times that axis goes through all rows."""
    assert value.origin and value.origin.batch
    batch, permutation = value.origin.batch, value.origin.permutation
    return permutation.index(batch.axis) if permutation else batch.axis, batch.outer


def _has_rows(value: Value) -> bool:
    return bool(value.origin and value.origin.batch)


class Repeating(Candidate):
    """An export in one call, as if its batch were the different rows. Of the copies of each, it gives the worst."""

    def __init__(
        self,
        export: Candidate,
        signature: Signature,
        order: Array,
        parts: Sequence[Mapping[int, Array]],
        wants: Mapping[Value, Array],
        judge: Callable[[Value, Array], Difference],
    ) -> None:
        self._export, self._signature, self._order, self._wants, self._judge = export, signature, order, wants, judge
        self._parts, self._different = parts, int(order.max()) + 1

    def reset(self) -> None:
        self._export.reset()

    def outputs(self, key: str, feeds: Named) -> Named:
        return self._worst({}, self._export.outputs(key, self._spread_feeds(feeds)))[1]

    def inner(
        self, key: str, feeds: Named, wanted: list[Value], pins: Mapping[Value, Array] | None
    ) -> tuple[dict[Value, Array], Named]:
        fed = self._spread_feeds(feeds)
        if not self._export.runs_in_parts:
            return self._worst(*self._export.inner(key, fed, wanted, pins and self._spread_pins(pins, pins)))
        tensors: dict[Value, Array] = {}
        for group in self._groups(wanted):
            read = pins and self._spread_pins(pins, _nearest(group, pins))
            tensors |= self._worst(self._export.part(key, fed, group, read), {})[0]
        read = pins and self._spread_pins(pins, _nearest(self._signature.outputs.values(), pins))
        return tensors, self._worst(*self._export.inner(key, fed, [], read))[1]

    def optimized(
        self, key: str, feeds: Named, wanted: list[Value], pins: Mapping[Value, Array], cuts: list[Value]
    ) -> tuple[dict[Value, Array], Named]:
        fed = self._spread_feeds(feeds)
        return self._worst(*self._export.optimized(key, fed, wanted, self._spread_pins(pins, pins), cuts))

    def _groups(self, wanted: list[Value]) -> Iterator[list[Value]]:
        groups: dict[int, list[Value]] = {}
        total = 0
        for value in wanted:
            total += self._wants[value].nbytes * len(self._order) // self._different if value in self._wants else 0
            groups.setdefault(total // _GROUP_BYTES, []).append(value)
        return iter(groups.values())

    def _lengths(self, value: Value) -> Array:
        """Of the different rows. Those of a WHERE's result, for one, are not all the same."""
        assert value.origin and value.origin.batch
        batch = value.origin.batch
        sizes = [1 if batch.is_added else part[value.tensor_index].shape[batch.axis] for part in self._parts]
        return np.repeat([size // (batch.outer * batch.original_rows) for size in sizes], batch.original_rows)

    def _spread(self, value: Value, array: Array) -> Array:
        return _take_rows(value, array, self._lengths(value), self._order) if _has_rows(value) else array

    def _spread_feeds(self, feeds: Named) -> Named:
        return {name: self._spread(self._signature.inputs[name], array) for name, array in feeds.items()}

    def _spread_pins(self, pins: Mapping[Value, Array], values: Collection[Value]) -> dict[Value, Array]:
        return {value: self._spread(value, pins[value]) for value in values}

    def _worst(self, tensors: dict[Value, Array], outputs: Named) -> tuple[dict[Value, Array], Named]:
        values = self._signature.outputs
        return (
            {value: self._worst_copies(value, array) for value, array in tensors.items()},
            {name: self._worst_copies(values[name], x) if name in values else x for name, x in outputs.items()},
        )

    def _worst_copies(self, value: Value, got: Array) -> Array:
        if not _has_rows(value) or value not in self._wants:
            return got
        (axis, outer), lengths = _place(value), self._lengths(value)[self._order]
        if got.shape != (shape := replace_dim(self._wants[value].shape, axis, outer * int(lengths.sum()))):
            raise RuntimeFailure(f"{quoted(value.name)} is {format_shape(got.shape)}, not {format_shape(shape)}")
        places = [np.flatnonzero(self._order == row) for row in range(self._different)]
        turns = np.array([np.resize(copies, max(map(len, places))) for copies in places]).T
        worst, *others = (_take_rows(value, got, lengths, rows) for rows in turns)
        for copy in (copy for copy in others if not np.array_equal(copy, worst)):
            found = self._judge(value, copy)
            worst = copy if found.worse(self._judge(value, worst)) is found else worst
        return worst


def _nearest(values: Collection[Value], pinned: Collection[Value]) -> set[Value]:
    """The pinned tensors that these are computed from, with none between."""
    pending, seen = list(values), set[Value]()
    for value in pending:
        operands = set(value.producer.operands if value.producer else ()) - seen
        seen |= operands
        pending += (operand for operand in operands if operand not in pinned)
    return {value for value in seen if value in pinned}
