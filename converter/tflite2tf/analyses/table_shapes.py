"""Tells by its numbers whether a formula made a tensor. What training makes is noisy, and passes none of these."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tflite2tf.ir import Array

_SHORTEST_LINE = 8
_MOST_LINES = 12  # that are tried along one axis
_HIGHEST_ORDER = 8  # how many numbers may predict the next; a sine wave under a window takes six
_PREDICTION_ERROR = 2e-3  # of a line's deviation: above float16's rounding, and far below the noise of a learnt filter
_FAINT = 1e-3  # of the peak: a line that varies less is flat but for rounding, as the sine of multiples of pi is
_LONGEST_PERIOD = 256  # of a grid, in elements
_MOST_GRID_ELEMENTS = 2**15  # that are looked at


def is_made_of_waves(data: Array, step: float) -> bool:
    """Tells whether it is a window, a symmetric filter, or a bank of waves such as a Fourier basis.

    `step` is the distance between its values if it was quantized, and else 0.
    """
    return any(_are_waves(_lines(data, axis), step) for axis, size in enumerate(data.shape) if size >= _SHORTEST_LINE)


def _lines(data: Array, axis: int) -> Array:
    return np.moveaxis(data, axis, -1).reshape(-1, data.shape[axis])


def _are_waves(lines: Array, step: float) -> bool:
    count = min(len(lines), _MOST_LINES)
    picked = lines[np.arange(count) * (len(lines) - 1) // max(count - 1, 1)].astype(float)
    varying = picked[np.ptp(picked, axis=1) > _FAINT * np.abs(picked).max()]

    def holds_for_all(test: Callable[[Array], bool]) -> bool:
        return all(test(_without_padding(line)) for line in varying)

    if holds_for_all(_is_symmetric) or holds_for_all(partial(_is_predictable, step=0)):
        return any(_turns(_without_padding(line)) for line in varying)
    # Rounding to codes could hide the noise of smooth learnt filters. But those come in no order.
    return step > 0 and holds_for_all(partial(_is_predictable, step=step)) and _is_ordered_by_frequency(lines)


def _without_padding(line: Array) -> Array:
    places = np.flatnonzero(line)
    return line[places[0] : places[-1] + 1]


def _turns(line: Array) -> bool:
    """Tells whether it rises and falls, through more values than a short learnt vector that is repeated has."""
    if len(np.unique(line)) <= max(3, min(_HIGHEST_ORDER, len(line) // 2)):
        return False
    steps = np.diff(line)
    return bool(steps.min() < 0 < steps.max())


def _is_symmetric(line: Array) -> bool:
    """A periodic window has one more number at its start than a symmetric one."""
    tolerance = 1e-5 * np.ptp(line)
    parts = (part for part in (line, line[1:]) if len(part) >= _SHORTEST_LINE - 1)
    return any(np.abs(part - part[::-1]).max() <= tolerance for part in parts)


def _is_predictable(line: Array, step: float) -> bool:
    """Tells whether each number follows from the few before it, as in any sum of a few sine waves."""
    if len(line) < _SHORTEST_LINE - 1:
        return False
    order = min(_HIGHEST_ORDER, max(2, len(line) // 4))
    windows = np.lib.stride_tricks.sliding_window_view(line - line.mean(), order + 1)
    earlier = np.column_stack([windows[:, :-1], np.ones(len(windows))])
    factors = np.linalg.lstsq(earlier, windows[:, -1], rcond=None)[0]
    error = np.sqrt(np.mean((earlier @ factors - windows[:, -1]) ** 2))
    return bool(error <= _PREDICTION_ERROR * windows[:, -1].std() + step)


def _is_ordered_by_frequency(lines: Array) -> bool:
    """Compares every second line, since sines and cosines may alternate. They may also be two blocks."""
    peaks = np.abs(np.fft.rfft(lines[::2], 4 * lines.shape[1])).argmax(axis=1)
    steps = np.diff(peaks)
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(max(rises, falls) >= 5 and min(rises, falls) <= max(rises, falls) // 10)


def is_filter_bank(data: Array) -> bool:
    """Tells whether it is a matrix of bands in order, none of them negative, as a mel basis is."""
    matrix = np.squeeze(data)
    if matrix.ndim != 2 or min(matrix.shape) < 4 or matrix.min() < 0:
        return False
    return _has_bands(matrix) or _has_bands(matrix.T)


def _has_bands(matrix: Array) -> bool:
    is_inside = matrix[matrix.any(axis=1)] > 0
    if len(is_inside) < 4 or is_inside.mean() > 0.5:
        return False
    starts = is_inside.argmax(axis=1)
    ends = is_inside.shape[1] - is_inside[:, ::-1].argmax(axis=1)
    have_no_gaps = (is_inside.sum(axis=1) == ends - starts).all()
    return bool(have_no_gaps and (np.diff(starts) >= 0).all() and starts[-1] > starts[0])


def is_geometric(data: Array) -> bool:
    """Tells whether its values are the powers of one number, in order, as rotary frequencies are."""
    values, places = np.unique(data, return_index=True)
    if len(values) < 3 or values[0] <= 0 or abs(np.sign(np.diff(places)).sum()) < len(values) - 1:
        return False
    ratios = values[1:] / values[:-1]
    return bool(np.allclose(ratios, ratios[0], rtol=1e-2))


def is_evenly_spaced(data: Array) -> bool:
    steps = np.diff(data.ravel().astype(float))
    return len(steps) >= 3 and steps[0] != 0 and bool(np.allclose(steps, steps.mean(), rtol=0.1))


def is_grid(data: Array) -> bool:
    """Tells whether it repeats or counts from place to place, as anchors, strides and coordinates do."""
    is_map = sum(size > 1 for size in data.shape) > 1
    if data.size < (16 if is_map else 64):
        return False
    for axis in range(data.ndim):  # a learnt vector may have been repeated for each place
        first = data.take([0], axis)
        data = first if (data == first).all() else data
    square = np.squeeze(data)
    if square.ndim == 2 and len(square) >= 4 and np.array_equal(square, square.T):
        return True
    numbers = data.ravel()[:_MOST_GRID_ELEMENTS].astype(float)
    values, counts = np.unique(numbers, return_counts=True)
    is_unusual = numbers != values[counts.argmax()]  # the zeros of a pruned tensor repeat too
    tolerance = 1e-6 * np.abs(numbers).max()
    for period in range(1, min(len(numbers) // 4, _LONGEST_PERIOD) + 1):
        bends = numbers[2 * period :] - 2 * numbers[period:-period] + numbers[: -2 * period]
        is_regular = np.abs(bends[is_unusual[period:-period]]) <= tolerance
        if is_regular.size >= 2 and is_regular.mean() > 0.5 and np.ptp(numbers) > 1e3 * tolerance:
            return True
    return False


def is_uniform(data: Array) -> bool:
    return bool(data.min() == data.max())


def has_few_powers_of_two(data: Array) -> bool:
    """Tells whether it is a pattern of factors such as 1/4, 1 and 4."""
    values = np.unique(data)
    return 1 < len(values) <= data.size // 4 and bool((np.frexp(values)[0] == 0.5).all())
