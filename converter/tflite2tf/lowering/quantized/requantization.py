"""From sums of products to an operator's output codes, in each of the three ways that LiteRT's kernels round.

These steps run on every activation and take longer than the products do, so each is as few ops as exactness allows.
"""

from typing import NamedTuple

import numpy as np

from tflite2tf.ir import Array, DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.convolution import add_bias
from tflite2tf.lowering.quantized import codes
from tflite2tf.lowering.quantized.accumulation import Sums, wrapped
from tflite2tf.lowering.quantized.fixed_point import Multiplier, rescale, rescale_wide, wrap
from tflite2tf.lowering.registry import no_exact_lowering
from tflite2tf.lowering.target import FLOAT32_EXACT, FLOAT64_EXACT

_BELOW_HALF = float(np.nextafter(0.5, 0))


class Total(NamedTuple):
    """What a C accumulator ends up holding, perhaps still as floats: within `radius` of its channel's `center`."""

    tensor: Tensor
    center: Array
    radius: int


def with_bias(sums: Sums, bias: Tensor | None, accumulator: DType) -> Total:
    center: Array = np.zeros(())
    radius = sums.bound
    if bias is not None:
        data = bias.known()
        center, radius = (center, 2**63) if data is None else (data.ravel().astype(np.float64), radius)
        bound = radius + int(np.abs(center).max())
        wide = DType.FLOAT64 if bound <= FLOAT64_EXACT else DType.INT64
        dtype = sums.tensor.dtype if bound <= FLOAT32_EXACT else wide
        addend = emit.cast(bias, dtype) if data is None else emit.constant(data.ravel(), dtype)
        sums = Sums(add_bias(emit.cast(sums.tensor, dtype), addend), bound)
    if sums.bound > accumulator.limits[1]:
        center, radius = np.zeros(()), -accumulator.limits[0]
    return Total(wrapped(sums, accumulator), center, radius)


def round_twice(node: Node, total: Total, factor: Array) -> Tensor:
    """For int32 accumulators: `fixed_point.rescale`, in float64 where that gives the same, since it is much faster.

    The two roundings come to `floor(x * slope + 1/2 + sign(x) * excess)`, where `excess` is the first one's half.
    """
    multiplier = Multiplier.wrapping(factor)
    low, zero_point = codes.activation_range(node)[0], codes.zero_point(node.output)
    slope = np.ldexp(multiplier.fraction, multiplier.shift - 31)
    excess, offset = np.where(multiplier.shift < 0, np.ldexp(0.5, multiplier.shift), 0), zero_point + 0.5
    if not _float64_suffices(total, multiplier, slope, excess, node):
        return codes.to_codes(rescale(emit.cast(total.tensor, DType.INT64), multiplier), node)
    x = emit.cast(total.tensor, DType.FLOAT64)
    # The sign does not matter if no negative value outlives the clamp.
    addend = emit.op("Sign", x) * excess + offset if low < zero_point else excess + offset
    return floor_to_codes(node, x * slope + addend)


def floor_to_codes(node: Node, x: Tensor) -> Tensor:
    """Floats that have the zero point and the rounding's half added, as the node's output."""
    low, high = codes.activation_range(node)
    clamped = _clip(x, low, high)
    return _narrowed(node, emit.op("Floor", clamped) if low < 0 else clamped)


def _float64_suffices(total: Total, multiplier: Multiplier, slope: Array, excess: Array, node: Node) -> bool:
    """Whether each channel is free of rounding errors, or stays further from any whole number than they reach."""
    if (multiplier.shift > 0).any():  # LiteRT's left shift may wrap around
        return False
    dtype = codes.storage(node.output)
    magnitude = 2.0 ** (dtype.bits + 1)  # of any term of a result that is not clamped
    inexact = np.ldexp(magnitude, 31 - multiplier.shift) > FLOAT64_EXACT
    if not inexact.any():
        return True
    if dtype.bits > 8:  # too many results to try
        return False
    inexact, *channels = np.broadcast_arrays(*np.atleast_1d(inexact, slope, excess, total.center))
    slope, excess, center = (values[inexact, None] for values in channels)
    steps = np.arange(-255, 257) - 0.5
    crossings = (steps - np.sign(steps) * excess) / slope
    is_near = np.abs(crossings - np.rint(crossings)) * slope <= 8 * magnitude / FLOAT64_EXACT
    return not (is_near & (np.abs(crossings - center) <= total.radius + 1)).any()


def round_once(node: Node, total: Total, factor: Array) -> Tensor:
    """For int64 accumulators."""
    multiplier = Multiplier.of(factor)
    if (multiplier.shift > 14).any():
        raise no_exact_lowering("scales whose ratio is beyond 2**14")
    scaled = rescale_wide(emit.cast(total.tensor, DType.INT64), multiplier)
    return codes.to_codes(wrap(scaled, DType.INT32), node)


def round_in_float64(node: Node, total: Total, factor: Array) -> Tensor:
    """C's `round(total * factor)`: moves just under a half away from zero, and lets the cast truncate."""
    (low, high), zero_point = codes.activation_range(node), codes.zero_point(node.output)
    x = emit.cast(total.tensor, DType.FLOAT64)
    nudge = _clip(x, -_BELOW_HALF, _BELOW_HALF) if low < zero_point else _BELOW_HALF
    rounded = _clip(x * factor + nudge, low - zero_point, high - zero_point)
    return _narrowed(node, emit.cast(rounded, DType.INT32) + zero_point if zero_point else rounded)


def _clip(x: Tensor, low: float, high: float) -> Tensor:
    return emit.op("ClipByValue", x, low, high)


def _narrowed(node: Node, x: Tensor) -> Tensor:
    return emit.cast(x, codes.storage(node.output))
