"""Real numbers in the type that a slot stores. A scale stays if the numbers fit it, and else grows to hold them."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from tflite2tf.analyses.ranges import code_limits
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Array, DType, Quantization
from tflite2tf.text.quoting import quoted
from tflite2tf.updating.scales import Scales
from tflite2tf.updating.slots import Slot
from tflite2tf.updating.small_changes import extra_steps

_FINE_BITS = 32  # a type as wide as this loses nothing by rounding to the nearest
_ROOM_FOR_SUMS = 2  # a bias that has outgrown its integers gets half of their range, as products are added to it


class Stored(NamedTuple):
    data: Array
    quantization: Quantization | None
    error: float  # the largest, as a share of the largest weight
    clipped: int = 0  # elements that are beyond a range which cannot grow


def _spread(quantization: Quantization, entries: Array, shape: tuple[int, ...]) -> Array:
    """From an entry for each scale to one for each element."""
    plain = quantization._replace(scale=entries, zero_point=np.zeros(entries.shape, np.int8))
    return plain.dequantize(np.ones(shape, np.int8)).astype(np.float64)


def steps_of(quantization: Quantization, shape: tuple[int, ...]) -> Array:
    """Returns each element's scale."""
    return _spread(quantization, quantization.scale, shape)


def _steps_and_zeros(quantization: Quantization, shape: tuple[int, ...]) -> tuple[Array, Array]:
    return steps_of(quantization, shape), _spread(quantization, quantization.zero_point, shape)


def _reals(data: Array, quantization: Quantization | None) -> Array:
    """In float64, from which even 32-bit codes come back as they were."""
    if quantization is None:
        return np.array(data, np.float64)
    steps, zeros = _steps_and_zeros(quantization, data.shape)
    return np.array((data - zeros) * steps)


def new_reals(stored: Stored) -> Array:
    return _reals(stored.data, stored.quantization)


def stored_reals(slot: Slot) -> Array:
    return _reals(slot.stored.numpy(), slot.quantization)


def rounded(reals: Mapping[Slot, Array], scales: Scales, fake_quantized: Collection[Slot]) -> dict[Slot, Stored]:
    """Returns what these slots are to store, and the weights and biases that must change along with them.

    Training has seen the `fake_quantized` slots at the nearest of their present codes, so they get exactly those.
    """
    fixed = {*scales.fixed, *fake_quantized}
    schemes = {slot: slot.quantization for slot in reals}
    for slot, array in reals.items():
        if slot.quantization and slot not in fixed:
            schemes[slot] = _widened(slot, slot.quantization, array)
    for bias, leader in scales.leaders.items():
        if bias in reals and leader not in fixed:
            schemes[leader] = _with_room_for(bias, reals[bias], leader, schemes.get(leader) or leader.quantization)
    for bias, leader in scales.leaders.items():
        if bias.quantization and (factors := growth(leader, schemes.get(leader))).max() != 1:
            schemes[bias] = bias.quantization._replace(scale=(bias.quantization.scale * factors).astype(np.float32))
    changed = (slot for slot, scheme in schemes.items() if slot in reals or scheme is not slot.quantization)
    return {
        slot: _store(slot, reals[slot] if slot in reals else stored_reals(slot), schemes[slot], slot in fake_quantized)
        for slot in changed
    }


def growth(slot: Slot, scheme: Quantization | None) -> Array:
    """Of each of its scales."""
    if slot.quantization is None or scheme is None:
        return np.ones(1)
    before, after = (each.scale.astype(np.float64) for each in (slot.quantization, scheme))
    return np.asarray(np.divide(after, before, out=np.ones_like(before), where=before != 0))


def _peaks(quantization: Quantization, values: Array) -> Array:
    """For each scale, the greatest of its elements' values, or zero."""
    numbers = np.arange(quantization.scale.size).reshape(quantization.scale.shape)
    peaks = np.zeros(numbers.size)
    np.maximum.at(peaks, _spread(quantization, numbers, values.shape).astype(np.int64).ravel(), values.ravel())
    return peaks.reshape(numbers.shape)


def _widened(slot: Slot, quantization: Quantization, reals: Array) -> Quantization:
    least, most = code_limits(slot.stored, quantization)
    steps, zeros = _steps_and_zeros(quantization, reals.shape)
    upright, sizes = np.where(steps < 0, -reals, reals), np.abs(steps)  # a block's scale may be negative
    is_beyond = (upright > (most - zeros + 0.5) * sizes) | (upright < (least - zeros - 0.5) * sizes)
    must_grow = _peaks(quantization, is_beyond) > 0
    if not must_grow.any():
        return quantization
    points, dtype = quantization.zero_point, quantization.scale.dtype
    if slot.stored.dtype is DType.UINT8 or (points.any() and points.dtype.kind == "i" and not quantization.block_shape):
        low, high = -_peaks(quantization, -reals), _peaks(quantization, reals)
        needed = np.where(must_grow, np.maximum((high - low) / (most - least - 1), quantization.scale), 1)
        points = (
            points if quantization.block_shape else np.where(must_grow, np.rint(least + 0.5 - low / needed), points)
        )
        zeros = _spread(quantization, points, reals.shape)
    room = np.where(upright > 0, most - zeros, least - zeros)
    needed = _peaks(quantization, np.divide(upright, room, out=np.zeros(reals.shape), where=room != 0))
    needed = np.maximum(needed, np.abs(quantization.scale.astype(np.float64)))
    fitted = needed.astype(dtype)
    fitted = np.where(fitted < needed, np.nextafter(fitted, np.array(np.inf, dtype)), fitted)
    scale = np.where(must_grow, np.where(quantization.scale < 0, -fitted, fitted), quantization.scale).astype(dtype)
    return quantization._replace(scale=scale, zero_point=points.astype(quantization.zero_point.dtype))


def _with_room_for(bias: Slot, reals: Array, leader: Slot, scheme: Quantization | None) -> Quantization | None:
    """A channel whose weights were all but zero has a scale so fine that a trained bias overflows."""
    if bias.quantization is None or scheme is None or bias.quantization.scale.shape != scheme.scale.shape:
        return scheme
    reach = bias.quantization.scale * growth(leader, scheme) * bias.stored.dtype.limits[1]
    excess = np.divide(_peaks(bias.quantization, np.abs(reals)), reach, out=np.zeros(reach.shape), where=reach > 0)
    if (excess <= 1).all():
        return scheme
    return scheme._replace(scale=(scheme.scale * np.where(excess > 1, excess * _ROOM_FOR_SUMS, 1)).astype(np.float32))


def _store(slot: Slot, reals: Array, quantization: Quantization | None, to_nearest: bool) -> Stored:
    dtype, numbers, steps, clipped = slot.stored.dtype, reals, np.ones(reals.shape), 0
    if quantization:
        steps, zeros = _steps_and_zeros(quantization, reals.shape)
        numbers = np.divide(reals, steps, out=np.zeros(reals.shape), where=steps != 0) + zeros
    if quantization and dtype.is_integer:
        least, most = code_limits(slot.stored, quantization)
        clipped = int(np.count_nonzero((numbers > most + 1) | (numbers < least - 1)))
        numbers = numbers.clip(least, most)
        codes = np.rint(numbers)
        if dtype.bits < _FINE_BITS and not to_nearest:
            codes += extra_steps(numbers - codes, steps, reals - stored_reals(slot), slot.channel_axis)
        numbers = codes
    with np.errstate(over="ignore", invalid="ignore"):
        data = np.asarray(numbers).astype(dtype.numpy)
    is_finite = np.isfinite(reals)
    if dtype.is_float and dtype.bits < _FINE_BITS and not quantization and np.isfinite(data).all():
        data = _short_floats(slot, reals, data)
    errors = np.abs(_reals(data, quantization)[is_finite] - reals[is_finite])
    if not np.isfinite(errors).all() or (errors.any() and not quantization and not dtype.is_float):
        raise UnsupportedError(f"{quoted(slot.name)} is stored as {dtype}, which cannot hold its new values")
    peak = np.abs(reals[is_finite]).max(initial=0)
    return Stored(data, quantization, float(errors.max(initial=0) / peak) if peak else 0.0, clipped)


def _short_floats(slot: Slot, reals: Array, nearest: Array) -> Array:
    """Moves some of the `nearest` floats to their neighbours, so that small changes survive as they do in codes."""
    errors = reals - nearest.astype(np.float64)
    with np.errstate(over="ignore"):
        neighbours = np.nextafter(nearest, np.copysign(np.inf, errors).astype(nearest.dtype))
    neighbours = np.where(np.isfinite(neighbours), neighbours, nearest)
    steps = np.abs(neighbours.astype(np.float64) - nearest.astype(np.float64))
    shares = np.divide(errors, steps, out=np.zeros(reals.shape), where=steps != 0)
    return np.where(extra_steps(shares, steps, reals - stored_reals(slot), slot.channel_axis), neighbours, nearest)
