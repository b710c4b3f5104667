"""How much of a range to give up in 8 bits. A narrower one has finer steps, but clips the few numbers beyond it."""

import numpy as np

from tflite2tf.ir import Array
from tflite2tf.quantization.statistics import Seen

_SHARES = np.linspace(1, 0.4, 13)  # of a range's end, that are tried


def useful_range(seen: Seen, low: float, high: float) -> tuple[float, float]:
    """Returns the part of the range that gives the tensor its least squared error."""
    rounded = np.count_nonzero(seen.rows) / len(seen.rows) * seen.rows_of_tails  # zero has a code of its own
    high = _best_end(seen.tops, high, -low, float(rounded))
    return -_best_end(-seen.bottoms, -low, high, float(rounded)), high


def _best_end(tail: Array, end: float, other_side: float, rounded: float) -> float:
    """`rounded` is how many numbers the size of a step matters to."""
    tried = _SHARES * end
    tail = np.minimum(tail[tail > tried[-1]], end)
    clipping = [np.square(np.maximum(tail - each, 0), dtype=np.float64).sum() for each in tried.astype(np.float32)]
    rounding = rounded * np.square((tried + other_side) / 255) / 12
    return float(tried[np.argmin(rounding + clipping)])
