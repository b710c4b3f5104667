"""Transposed weights, laid out in memory as they are written."""

import numpy as np

from tflite2tf.ir import Array

_STRIP_WIDTH = 32
_LEAST_STRIP = 2**14  # elements


def contiguous(array: Array) -> Array:
    """NumPy copies a transposed array several times faster in strips that stay in the cache."""
    if array.flags.c_contiguous:
        return array
    copy, width = np.empty(array.shape, array.dtype), array.shape[-1]
    step = max(_STRIP_WIDTH, _LEAST_STRIP * width // array.size)
    for start in range(0, width, step):
        copy[..., start : start + step] = array[..., start : start + step]
    return copy
