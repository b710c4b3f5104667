"""How large a tensor's ordinary entries are, apart from the huge ones that a mask puts among them."""

import numpy as np

from tflite2tf.ir import Array

_LEAST_HUGE = 50  # no mask is smaller than this
_USUAL_MASK = 5e8  # or larger
_LEAST_GAP = 30  # the least ratio between the smallest huge entry and the largest ordinary one
_LEAST_ODDS = 6  # decimal digits: by chance, the n smallest entries lie a factor g below the rest once in g**n times
_WIDEST_SPREAD = 100  # from the median to the largest ordinary entry, where there is no gap


def peak(array: Array) -> float:
    """Returns the greatest finite magnitude."""
    if array.dtype.kind == "f" and np.isfinite(found := np.maximum(array.max(initial=0), -array.min(initial=0))):
        return abs(float(found))  # without a copy
    magnitudes = np.abs(array)
    return float(magnitudes[np.isfinite(magnitudes)].max(initial=0))


def unmasked_peak(array: Array) -> float:
    """Returns the greatest magnitude but for masks such as -1e9. It is for inputs that make other entries huge."""
    greatest = peak(array)
    if greatest < _USUAL_MASK or array.dtype.kind != "f" or array.max() > greatest / _WIDEST_SPREAD:
        return greatest
    return peak(array[array > -_USUAL_MASK])


def ordinary_peak(array: Array, floor: float = 0.01) -> float:
    """Returns the greatest magnitude but for huge entries: 2 for [0.3, -2, -1e9].

    Where huge entries are set aside, it is at least `floor`.
    """
    greatest = peak(array)
    if greatest < _LEAST_HUGE:
        return greatest
    magnitudes = np.sort(np.maximum(np.abs(array[np.isfinite(array)]).astype(np.float64), floor))
    gaps = magnitudes[1:] / magnitudes[:-1]
    is_mask = (gaps >= _LEAST_GAP) & (magnitudes[1:] >= _LEAST_HUGE)
    is_mask &= np.arange(1, magnitudes.size) * np.log10(gaps) >= _LEAST_ODDS
    ordinary = magnitudes[: is_mask.argmax() + 1] if is_mask.any() else magnitudes
    median = float(np.median(ordinary[ordinary > floor])) if ordinary[-1] > floor else floor
    return min(float(ordinary[-1]), max(_WIDEST_SPREAD * median, _LEAST_HUGE), max(greatest, floor))
