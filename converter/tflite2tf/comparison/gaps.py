"""How far two arrays are apart at their worst."""

import numpy as np

from tflite2tf.comparison.magnitudes import peak
from tflite2tf.ir import Array, DType
from tflite2tf.ir.dims import format_shape

_LARGE_RANGE = 1e30  # below it, the difference of two finite floats is finite


def mismatch(want: Array, got: Array) -> str:
    """Returns what makes the two unfit to be compared, as in "is int8[2], not int8[3]"; or nothing."""
    if want.shape == got.shape and want.dtype == got.dtype:
        return ""
    return f"is {DType.of(got)}{format_shape(got.shape)}, not {DType.of(want)}{format_shape(want.shape)}"


def differs_in_non_finite(want: Array, got: Array) -> bool:
    """Returns whether the two have other infinities or NaNs, or have them in other places."""
    finite = np.isfinite(want)
    if finite.all():
        return not np.isfinite(got).all()
    return not np.isfinite(got[finite]).all() or not np.array_equal(want[~finite], got[~finite], equal_nan=True)


def integer_gap(want: Array, got: Array) -> float:
    gaps = np.maximum(want, got) - np.minimum(want, got)
    return float(gaps.view(f"u{want.itemsize}").max(initial=0))  # a gap may not fit the signed type


def float_gap(want: Array, got: Array, scale: float) -> float:
    """Returns the largest error. That of an entry beyond `scale` counts relative to the entry."""
    if not (finite := np.isfinite(want)).all():
        want, got = want[finite], got[finite]
    if want.dtype == np.float32 and peak(want) <= scale < _LARGE_RANGE:  # as nearly all are, so it is worth being quick
        return peak(want - got)
    want = want.astype(np.complex128 if want.dtype.kind == "c" else np.float64)
    return float((np.abs(want - got) / np.maximum(np.abs(want) / scale, 1)).max(initial=0))


def distribution_gap(want: Array, got: Array) -> float:
    """Returns the Kolmogorov-Smirnov distance of two samples."""
    points = np.concatenate([want.ravel(), got.ravel()])
    want_below, got_below = (np.searchsorted(np.sort(x, None), points, "right") / x.size for x in (want, got))
    return float(np.abs(want_below - got_below).max())
