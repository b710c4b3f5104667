"""Whether weights can be stored in 16-bit floats."""

import numpy as np

from tflite2tf.ir import Array, DType

_WORST_ROUNDING = 2.0**-8  # bfloat16's; float16 rounds worse than that only below 8e-6
_DEAD = 2.0**-40  # of a tensor's peak: weight decay leaves the channels that a network does not use far below this


def survives(weights: Array, dtype: DType) -> bool:
    """Tells whether no weight overflows, and no row, column or channel is so small that it loses most of its bits."""
    magnitudes = np.abs(weights)
    if dtype is DType.BFLOAT16:  # which has the exponents of float32
        return bool(magnitudes.max(initial=0) <= np.finfo(np.float32).max / 2)
    peak = magnitudes.max(initial=0)
    if not peak <= np.finfo(np.float16).max:
        return False
    errors, axes = np.abs(weights.astype(np.float16) - weights), range(weights.ndim)
    for reduced in (None, *(tuple(other for other in axes if other != axis) for axis in axes)):
        largest = magnitudes.max(reduced, initial=0)
        if ((errors.max(reduced, initial=0) > largest * _WORST_ROUNDING) & (largest > peak * _DEAD)).any():
            return False
    return True
