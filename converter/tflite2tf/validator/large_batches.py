"""A large batch, made of a few different rows that repeat, so that validating it costs no more than a small one.

With 4 different rows, a batch of 9 may be 0 1 2 3 1 0 3 0 2. LiteRT computes the 4 and the export all 9, and each of
the export's rows is compared with the one that it repeats.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache

import numpy as np

from tflite2tf.comparison.side_by_side import Comparison, Expected, Found
from tflite2tf.ir import Array, Value
from tflite2tf.ir.dims import format_shape
from tflite2tf.ops.rules import replace_dim
from tflite2tf.runtimes.session import Mode, Way
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.text.quoting import quoted
from tflite2tf.validator.results import Difference

_ENOUGH_ROWS = 4
_GROUP_BYTES = 2**27  # of the inner tensors that are fetched at once


def most_different_rows(original_rows: int) -> int:
    """Returns the rows of whole calls of the original: two calls at least, so that not all rows are from one."""
    return original_rows * max(2, math.ceil(_ENOUGH_ROWS / original_rows))


@cache
def row_order(different: int, rows: int) -> Array:
    """Returns an order without like neighbours or a period, so that rows which an export mixes up do not all agree."""
    steps = np.random.default_rng(0).integers(1, different, rows - different)
    return np.concatenate([np.arange(different), (different - 1 + steps.cumsum()) % different])


class LargeBatch:
    """One call of an export, as if its batch were the different rows. Of the copies of each, it gives the worst."""

    def __init__(self, comparison: Comparison, expected: Expected, judge: Callable[[Value, Array], Difference]) -> None:
        assert expected.call.rows and expected.call.repeated_to
        self._comparison = comparison
        self._expected = expected
        self._judge = judge
        self._different = expected.call.rows
        self._order = row_order(expected.call.rows, expected.call.repeated_to)
        self._pairing = comparison.pairings[expected.key]
        self._feeds = {name: self._spread(self._pairing.inputs[name], x) for name, x in expected.feeds.items()}

    def call(self, wanted: Collection[Value], way: Way, pins: Mapping[Value, Array]) -> Found:
        if way.mode not in (Mode.INNER, Mode.PINNED) or not self._comparison.second.runs_in_parts:
            return self._call(wanted, way, pins)
        values: dict[Value, Array] = {}
        for group in self._groups(wanted):
            values |= self._call(group, way, _nearest_pins(group, pins), outputs=()).values
        return Found(self._call((), way, _nearest_pins(self._pairing.outputs.values(), pins)).outputs, values)

    def _call(
        self, wanted: Collection[Value], way: Way, pins: Mapping[Value, Array], outputs: Collection[str] | None = None
    ) -> Found:
        spread = {value: self._spread(value, array) for value, array in pins.items()}
        key = self._expected.key
        found = self._comparison.call_second(key, self._feeds, wanted, way=way, pins=spread, outputs=outputs)
        values = {value: self._worst_copies(value, array) for value, array in found.values.items()}
        paired = {name: value for name, value in self._pairing.outputs.items() if name in found.outputs}
        return Found({name: self._worst_copies(value, found.outputs[name]) for name, value in paired.items()}, values)

    def _groups(self, wanted: Iterable[Value]) -> list[list[Value]]:
        groups: dict[int, list[Value]] = {}
        total = 0
        for value in wanted:
            if value in self._expected.wants:
                total += self._expected.wants[value].nbytes * len(self._order) // self._different
            groups.setdefault(total // _GROUP_BYTES, []).append(value)
        return list(groups.values())

    def _lengths(self, value: Value) -> Array:
        """Returns each different row's entries along the batch's axis. Those of a WHERE's result, for one, vary."""
        assert value.origin and value.origin.batch
        batch = value.origin.batch
        sizes = [1 if batch.is_added else part[value.tensor_index].shape[batch.axis] for part in self._expected.parts]
        return np.repeat([size // (batch.outer * batch.original_rows) for size in sizes], batch.original_rows)

    def _spread(self, value: Value, array: Array) -> Array:
        return _take_rows(value, array, self._lengths(value), self._order) if _has_rows(value) else array

    def _worst_copies(self, value: Value, got: Array) -> Array:
        if not _has_rows(value) or value not in self._expected.wants:
            return got
        axis, outer = _batch_place(value)
        lengths = self._lengths(value)[self._order]
        shape = replace_dim(self._expected.wants[value].shape, axis, outer * int(lengths.sum()))
        if got.shape != shape:
            raise RuntimeFailure(f"{quoted(value.name)} is {format_shape(got.shape)}, not {format_shape(shape)}")
        places = [np.flatnonzero(self._order == row) for row in range(self._different)]
        turns = np.array([np.resize(copies, max(map(len, places))) for copies in places]).T
        worst, *others = (_take_rows(value, got, lengths, rows) for rows in turns)
        for other in others:
            if np.array_equal(other, worst):
                continue
            found = self._judge(value, other)
            if found.worse(self._judge(value, worst)) is found:
                worst = other
        return worst


def _has_rows(value: Value) -> bool:
    return bool(value.origin and value.origin.batch)


def _batch_place(value: Value) -> tuple[int, int]:
    """Returns the batch's axis in the export's layout, and how many times that axis goes through all rows."""
    assert value.origin and value.origin.batch
    batch, permutation = value.origin.batch, value.origin.permutation
    return permutation.index(batch.axis) if permutation else batch.axis, batch.outer


def _take_rows(value: Value, array: Array, lengths: Array, rows: Array) -> Array:
    """Returns these rows. `lengths` has, for each row of `array`, its number of entries along the batch's axis."""
    axis, outer = _batch_place(value)
    ends = lengths.cumsum()
    entries = np.concatenate([np.arange(ends[row] - lengths[row], ends[row]) for row in rows])
    return np.asarray(array.take((np.arange(outer)[:, None] * ends[-1] + entries).ravel(), axis))


def _nearest_pins(values: Iterable[Value], pins: Mapping[Value, Array]) -> dict[Value, Array]:
    """Returns the pins that these values are computed from, with no other between."""
    pending = list(values)
    seen: set[Value] = set()
    for value in pending:
        operands = set(value.producer.operands if value.producer else ()) - seen
        seen |= operands
        pending += (operand for operand in operands if operand not in pins)
    return {value: pins[value] for value in seen if value in pins}
