"""Choosing the codes of a layer's weights. Matrices are [groups, outputs, depth], with a scale for each output."""

import numpy as np

from tflite2tf.ir import Array
from tflite2tf.quantization.codes import nearest_codes

_BLOCK = 64  # columns whose errors are handed on in one matrix product
_DAMPING_FOR_FEW_INPUTS = 0.05
_DAMPING = 0.002  # of the mean variance, added to each; it keeps errors from being traded along rare directions
_SHRINKINGS = np.linspace(1, 0.5, 11)


def full_scales(weights: Array, limit: int) -> Array:
    """Returns for each row of the last axis the scale at which its largest weight gets the code `limit`."""
    return np.asarray(np.abs(weights).max(axis=-1, keepdims=True) / limit)


def tight_scales(weights: Array, limit: int) -> Array:
    """Returns for each row of the last axis the scale that gives the least squared error with few codes.

    With 4 bits, it pays to clip the largest weights.
    """
    widest = full_scales(weights, limit)
    best, least = widest, np.full(widest.shape, np.inf)
    for share in _SHRINKINGS:
        scale = (widest * share).astype(weights.dtype)
        errors = nearest_codes(weights, scale, limits=(-limit, limit)) * scale - weights
        squares = np.square(errors).sum(axis=-1, keepdims=True)
        best = np.where(squares < least, scale, best)
        least = np.minimum(squares, least)
    return np.asarray(best)


def codes_for_inputs(weights: Array, steps: Array, limit: int, products: Array, count: int) -> Array:
    """Returns codes that keep the layer's results closer than the nearest ones do.

    Inputs go together, as neighbouring pixels do, so a later weight can make up for an earlier one's rounding error.
    `products` is the covariance of `count` inputs, and `steps` broadcasts to the weights.

    >>> same_twice = np.ones((1, 2, 2))
    >>> codes_for_inputs(np.array([[[0.4, 0.4]]]), np.ones(1), 127, same_twice, count=1000).tolist()
    [[[0.0, 1.0]]]
    """
    shares = _shares_of_errors(products, count)
    # With the depth first, each column lies together in memory.
    wanted = np.ascontiguousarray(np.moveaxis(weights, 2, 0), np.float32)
    steps = np.moveaxis(np.broadcast_to(steps.astype(np.float32), weights.shape), 2, 0)
    codes = np.empty_like(wanted)
    errors = np.zeros((weights.shape[0], weights.shape[2], weights.shape[1]), np.float32)
    for start in range(0, len(wanted), _BLOCK):
        end = min(start + _BLOCK, len(wanted))
        carried = shares[:, start:end, :start] @ errors[:, :start]
        for column in range(start, end):
            nearby = shares[:, column, None, start:column] @ errors[:, start:column]
            target = wanted[column] + carried[:, column - start] + nearby[:, 0]
            code = codes[column] = np.minimum(np.maximum(np.rint(target / steps[column]), -limit), limit)
            errors[:, column] = wanted[column] - code * steps[column]
    return np.moveaxis(codes, 0, 2)


def _shares_of_errors(products: Array, count: int) -> Array:
    """Returns how much of each earlier column's error is added to a column, as the rows of a lower triangle."""
    depth = products.shape[-1]
    variance = np.einsum("gii->g", products) / depth
    # With fewer inputs than weights, the covariance says little.
    damping = np.where(variance > 0, variance * (_DAMPING + _DAMPING_FOR_FEW_INPUTS * depth / count), 1)
    damped = products.astype(np.float64) + damping[:, None, None] * np.eye(depth)
    try:
        upper = np.linalg.cholesky(damped[:, ::-1, ::-1])[:, ::-1, ::-1]
    except np.linalg.LinAlgError:  # the inputs vary by less than float32 tells apart
        return np.zeros(products.shape, np.float32)
    return np.ascontiguousarray((upper / np.einsum("gii->gi", upper)[:, None, :]).swapaxes(1, 2), np.float32)
