"""Running sums of how far two tensors are apart, which take no more room however many calls there are."""

import math

import numpy as np

from tflite2tf.comparing.results import Deviation
from tflite2tf.ir import Array

_STRETCH = 2**16  # elements that are summed at a time, which keeps the temporary arrays in the cache
_MASK = -5e8  # attention puts numbers below this among its scores, and they would drown the others


class Sums:
    def __init__(self, is_discrete: bool = False) -> None:
        self._is_discrete = is_discrete
        self._elements = 0
        self._differing = 0
        self._not_finite = 0
        self._measured = 0  # elements in the sums of squares
        self._squared_errors = 0.0
        self._squares = 0.0
        self._largest = 0.0
        self._is_empty = True

    def add(self, a: Array, b: Array) -> None:
        """The arrays have one shape, and hold real numbers in place of any codes."""
        self._is_empty = False
        self._elements += a.size
        kinds = {a.dtype.kind, b.dtype.kind}
        if not kinds <= set("biufc"):
            self._is_discrete = True
            self._differing += int(np.count_nonzero(a != b))
            return
        if not kinds & set("fc"):
            self._is_discrete = True
        wide = np.complex128 if "c" in kinds else np.float64
        a, b = a.reshape(-1), b.reshape(-1)
        for start in range(0, a.size, _STRETCH):
            self._add_stretch(a[start : start + _STRETCH].astype(wide), b[start : start + _STRETCH].astype(wide))

    def _add_stretch(self, a: Array, b: Array) -> None:
        with np.errstate(all="ignore"):
            errors = np.abs(a - b)
            largest = float(errors.max())
            squares = _sum_of_squares(a)
            if not math.isfinite(largest) or squares > _MASK**2:
                is_ordinary = self._set_aside(a, b)
                errors = errors[is_ordinary]
                largest = float(errors.max(initial=0))
                squares = _sum_of_squares(a[is_ordinary])
            self._squared_errors += _sum_of_squares(errors)
        self._squares += squares
        self._largest = max(self._largest, largest)
        self._measured += errors.size
        self._differing += int(np.count_nonzero(errors))

    def _set_aside(self, a: Array, b: Array) -> Array:
        """Counts the NaNs and infinities that differ. Returns which elements are neither such nor masked in both."""
        is_finite = np.isfinite(a) & np.isfinite(b)
        lost = int(np.count_nonzero(~is_finite & (a != b) & ~(np.isnan(a) & np.isnan(b))))
        self._not_finite += lost
        self._differing += lost
        return np.asarray(is_finite & ~((a.real < _MASK) & (b.real < _MASK)))

    def deviation(self) -> Deviation | None:
        """Returns None if nothing has been added."""
        if self._is_empty:
            return None
        error, size = (math.sqrt(total / max(self._measured, 1)) for total in (self._squared_errors, self._squares))
        differing = self._differing / max(self._elements, 1)
        return Deviation(error, size, self._largest, differing, self._not_finite, self._is_discrete)


def deviation_of(a: Array, b: Array) -> Deviation:
    sums = Sums()
    sums.add(a, b)
    found = sums.deviation()
    assert found is not None
    return found


def _sum_of_squares(numbers: Array) -> float:
    # Not by `dot`, whose threads would spin while the runtimes need the processors.
    return float(np.einsum("i,i", numbers, numbers.conj()).real)
