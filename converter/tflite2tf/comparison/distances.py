"""How far two models' tensors are apart on average, in real numbers."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from tflite2tf.comparison.magnitudes import ordinary_peak
from tflite2tf.ir import Array, Value
from tflite2tf.quantization.ranges import real_range

_Key = TypeVar("_Key", bound=Hashable)


class Distance(NamedTuple):
    """How far a tensor is off. For plain integers, such as classes, that is the share that differ, of a size of 1."""

    error: float  # a root mean square
    size: float  # the root mean square of the second model's tensor
    step: float  # between the tensor's codes, or 0


class Distances(Generic[_Key]):
    """Gathers the distances of several tensors over many calls."""

    def __init__(self) -> None:
        self._by_call = defaultdict[_Key, list[Distance]](list)

    def add(self, key: _Key, value: Value, want: Array, got: Array | None) -> None:
        self._by_call[key].append(distance(value, want, got))

    def means(self) -> dict[_Key, Distance]:
        return {key: Distance(*np.mean(found, axis=0).tolist()) for key, found in self._by_call.items()}


def distance(value: Value, want: Array, got: Array | None) -> Distance:
    """Returns the distance in one call. Either array may hold the value's codes, or real numbers."""
    if got is None or got.shape != want.shape:
        return Distance(1, 1, 0)
    want = reals_of(value, want)
    got = reals_of(value, got)
    if want.dtype.kind not in "fc":
        return Distance(_root_mean_square(want != got) ** 2, 1, 0)
    is_number = np.isfinite(want) & np.isfinite(got)
    size = _root_mean_square(got[is_number])
    has_lost_numbers = (np.isfinite(want) != np.isfinite(got)).any()
    error = max(size, 1) if has_lost_numbers else _root_mean_square(want[is_number] - got[is_number])
    return Distance(error, size, real_range(value)[2])


def mean_error(want: Array, got: Array) -> float:
    """Returns the mean absolute error, as a share of the range."""
    is_number = np.isfinite(want) & np.isfinite(got)
    gaps = np.abs(want[is_number] - got[is_number])
    return float(gaps.sum() / max(gaps.size, 1) / (ordinary_peak(want) or np.inf))


def reals_of(value: Value, array: Array) -> Array:
    """Returns the numbers that the value's codes stand for. An array of any other kind is returned as it is."""
    if value.quantization is not None and value.is_quantized and array.dtype.kind in "iu":
        return value.quantization.dequantize(array)
    return array


def _root_mean_square(array: Array) -> float:
    return float(np.sqrt(np.mean(np.square(np.abs(array), dtype=np.float64)))) if array.size else 0.0
