"""Exact sums of products of codes. This bounds them; the back end picks a type that holds the bound."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from tflite2tf.ir import Array, Dim, DType, Node, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.registry import no_exact_lowering
from tflite2tf.lowering.target import FLOAT32_EXACT, FLOAT64_EXACT, Contraction, Factor, Target

_CHUNK = 2**22  # weights that are looked at in one go
_LONGEST_SUM = 2**31  # LiteRT counts in int32


class Sums(NamedTuple):
    """Integers in any type that holds them, none greater in magnitude than `bound`."""

    tensor: Tensor
    bound: int


def accumulate(
    target: Target, x: Factor, weights: Factor, contract: Contraction, bound: int, convolution: Node | None = None
) -> Sums:
    if bound > FLOAT64_EXACT:
        raise no_exact_lowering("sums of products that may exceed 2^53")
    return Sums(target.sum_products(x, weights, contract, bound, convolution), bound)


def wrapped(sums: Sums, accumulator: DType) -> Tensor:
    """The sums as C's accumulator holds them, which wraps around if it is int32."""
    if accumulator is DType.INT64 or sums.bound <= accumulator.limits[1]:
        return sums.tensor
    return emit.cast(emit.cast(sums.tensor, DType.INT64), accumulator)


def sum_bound(x: Factor, weights: Factor, channel_axis: int = 0) -> int:
    """The greatest magnitude of any partial sum, where each output channel takes all of its weights."""
    shape = weights.codes.shape
    if not dims.is_static(shape):
        return loose_bound(x, weights, None)
    loose = loose_bound(x, weights, math.prod(shape) // max(shape[channel_axis], 1))
    data = weights.codes.known() if loose > FLOAT32_EXACT else None
    if data is None or not data.size:
        return loose
    channels, (below, above) = np.moveaxis(data, channel_axis, 0), x.reach
    step, bound = max(_CHUNK // channels[0].size, 1), 0
    for start in range(0, len(channels), step):
        negative, positive = _signed_totals(channels[start : start + step], weights.zero_point)
        bound = max(bound, (positive * above + negative * below).max(), (positive * below + negative * above).max())
    return int(bound)


def loose_bound(x: Factor, weights: Factor, terms: Dim) -> int:
    """The same from the types alone, for a number of terms that may be unknown."""
    largest = max(x.reach) * max(weights.reach)
    return largest * terms if isinstance(terms, int) else min(largest * _LONGEST_SUM, FLOAT64_EXACT)


def _signed_totals(channels: Array, zero_point: int) -> tuple[Array, Array]:
    """For each channel, the summed magnitudes of its negative weights, and of its positive ones."""
    rows = channels.reshape(len(channels), -1)
    if zero_point:
        rows = rows.astype(np.int32) - zero_point
    total_type = np.int32 if rows.itemsize == 1 and rows.shape[1] < 2**23 else np.int64
    positive = np.maximum(rows, np.zeros_like(rows[0])).sum(1, total_type).astype(np.int64)
    return positive - rows.sum(1, total_type), positive


def matrix_sums(target: Target, rows: Factor, weights: Factor) -> Sums:
    """[batch, depth] times the transpose of [units, depth]."""
    bound = sum_bound(rows, weights)
    if weights.codes.constant:
        return accumulate(
            target, rows, weights._replace(codes=emit.transpose(weights.codes, (1, 0))), emit.matmul, bound
        )
    return accumulate(target, rows, weights, partial(emit.matmul, transpose_b=True), bound)
