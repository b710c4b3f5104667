"""Holds a batch against LiteRT, which runs each row through an interpreter of its own."""

import numpy as np

from tests.support.models import build
from tests.support.runtimes import assert_same, calls_of, exported, run_graph_def, run_litert


def _shuffled(data, row):
    """Other data for each row, of the same numbers, so that an index stays in range."""
    return np.roll(data, 3 * row + 1) if data.ndim else data


def _fed_axis(data, exported_shape):
    """Where the export takes the rows of an input, and whether that axis is new. None if all rows share the input."""
    if len(exported_shape) > data.ndim:
        return 0, True
    changed = (axis for axis, size in enumerate(exported_shape[:2]) if size != data.shape[axis])
    return next(((axis, False) for axis in changed), None)


def _joined(rows, axis, is_new):
    return np.stack(rows, axis) if is_new else np.concatenate(rows, axis)


def _as_batch(rows, got):
    """The rows along the one axis that has grown."""
    if np.ndim(got) > rows[0].ndim:
        return np.stack(rows)
    grown = [axis for axis, size in enumerate(np.shape(got)) if size != rows[0].shape[axis]]
    if grown:
        return np.concatenate(rows, grown[0])
    for row in rows:
        assert_same(rows[0], row)
    return rows[0]


def assert_rows_match(case, batch, rows=None, calls=1, **options):
    """`rows` are the feeds of each row, in the inputs' order. Returns the conversion."""
    built = build(case)
    ((key, feeds),) = calls_of(built)
    with exported(built.data, ".pb", batch=batch, **options) as conversion:
        axes = {name: _fed_axis(data, conversion.signatures[key].inputs[name].shape) for name, data in feeds.items()}
    if rows is None:
        rows = [[_shuffled(data, row) if axes[name] else data for name, data in feeds.items()] for row in range(3)]
    by_row = [{name: np.asarray(data, feeds[name].dtype) for name, data in zip(feeds, row)} for row in rows]
    wants = [run_litert(built, [(key, row)] * calls) for row in by_row]
    fed = {n: _joined([row[n] for row in by_row], *axes[n]) if axes[n] else by_row[0][n] for n in feeds}
    empty = {name: data.take([], axes[name][0]) if axes[name] else data for name, data in fed.items()}
    series = [(key, fed)] * calls + [(key, empty)] * (batch == "dynamic")
    results = run_graph_def(built.data, series, batch=batch, **options)
    for call, got in enumerate(results[:calls]):
        for name in got:
            assert_same(_as_batch([want[0 if options else call][name] for want in wants], got[name]), got[name])
    for nothing in results[calls:]:
        for name, data in nothing.items():
            has_rows = np.shape(results[0][name]) != wants[0][0][name].shape
            assert not has_rows or data.size == 0, (name, data.shape)
    return conversion
