"""Choosing scales: a bias's, and wider ones for weights that have outgrown theirs."""

import numpy as np

from tflite2tf.ir import Array, DType, Quantization
from tflite2tf.quantization.codes import steps_of, zero_points_of


def bias_quantization(source: Quantization, weights: Quantization, dtype: DType, axis: int = 0) -> Quantization:
    """Returns what a kernel takes an integer bias to have, whatever the file says: the product of the two scales."""
    with np.errstate(over="ignore", invalid="ignore"):
        scale = (source.scale * weights.scale).ravel()
    return Quantization(dtype, scale, np.zeros(len(scale), np.int64), axis)


def peaks(quantization: Quantization, values: Array) -> Array:
    """Returns for each scale the greatest value among its elements, or zero."""
    numbers = np.arange(quantization.scale.size).reshape(quantization.scale.shape)
    owners = np.broadcast_to(quantization.spread(numbers, values.shape), values.shape)
    found = np.zeros(numbers.size)
    np.maximum.at(found, owners.ravel(), values.ravel())
    return found.reshape(numbers.shape)


def widened(quantization: Quantization, reals: Array, limits: tuple[int, int]) -> Quantization:
    """Returns the quantization with each scale grown as far as its numbers need. It is the same object if none do."""
    least, most = limits
    steps = steps_of(quantization, reals.shape)
    zeros = zero_points_of(quantization, reals.shape)
    upright = np.where(steps < 0, -reals, reals)  # a block's scale may be negative
    is_above = upright > (most - zeros + 0.5) * np.abs(steps)
    is_below = upright < (least - zeros - 0.5) * np.abs(steps)
    must_grow = peaks(quantization, is_above | is_below) > 0
    if not must_grow.any():
        return quantization

    points = quantization.zero_point
    is_asymmetric = limits == DType.UINT8.limits or (points.any() and points.dtype.kind == "i")
    if is_asymmetric and not quantization.block_shape:
        low, high = -peaks(quantization, -reals), peaks(quantization, reals)
        needed = np.where(must_grow, np.maximum((high - low) / (most - least - 1), quantization.scale), 1)
        points = np.where(must_grow, np.rint(least + 0.5 - low / needed), points).astype(points.dtype)
        quantization = quantization._replace(zero_point=points)
        zeros = zero_points_of(quantization, reals.shape)

    room = np.where(upright > 0, most - zeros, least - zeros)
    needed = peaks(quantization, np.divide(upright, room, out=np.zeros(reals.shape), where=room != 0))
    fitted = _rounded_up(np.maximum(needed, np.abs(quantization.scale.astype(np.float64))), quantization.scale)
    scale = np.where(must_grow, np.where(quantization.scale < 0, -fitted, fitted), quantization.scale)
    return quantization._replace(scale=scale.astype(quantization.scale.dtype))


def _rounded_up(numbers: Array, like: Array) -> Array:
    """Returns the numbers in the type of `like`, none less than it was."""
    nearest = numbers.astype(like.dtype)
    return np.where(nearest < numbers, np.nextafter(nearest, np.array(np.inf, like.dtype)), nearest)
