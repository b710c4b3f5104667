"""Real numbers in the type that a slot stores. A scale stays if the numbers fit it, and else grows to hold them."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Array, Quantization
from tflite2tf.passes.slots import Slot
from tflite2tf.quantization.codes import code_limits, exact_reals, steps_of, unrounded_codes
from tflite2tf.quantization.scales import peaks, widened
from tflite2tf.quantization.small_changes import extra_steps
from tflite2tf.text.quoting import quoted
from tflite2tf.updating.scales import Scales

_FINE_BITS = 32  # a type as wide as this loses nothing by rounding to the nearest
_ROOM_FOR_SUMS = 2  # a bias that has outgrown its integers gets half of their range, as products are added to it


class Stored(NamedTuple):
    data: Array
    quantization: Quantization | None
    error: float  # the largest, as a share of the largest weight
    clipped: int = 0  # elements that are beyond a range which cannot grow


def new_reals(stored: Stored) -> Array:
    return exact_reals(stored.data, stored.quantization)


def stored_reals(slot: Slot) -> Array:
    return exact_reals(slot.stored.numpy(), slot.quantization)


def rounded(reals: Mapping[Slot, Array], scales: Scales, fake_quantized: Collection[Slot]) -> dict[Slot, Stored]:
    """Returns what these slots are to store, and the weights and biases that must change along with them.

    Training has seen the `fake_quantized` slots at the nearest of their present codes, so they get exactly those.
    """
    fixed = {*scales.fixed, *fake_quantized}
    schemes = {slot: slot.quantization for slot in reals}
    for slot, array in reals.items():
        if slot.quantization and slot not in fixed:
            schemes[slot] = widened(slot.quantization, array, code_limits(slot.stored, slot.quantization))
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
    """Returns the factor by which each of the slot's scales has grown."""
    if slot.quantization is None or scheme is None:
        return np.ones(1)
    before, after = (each.scale.astype(np.float64) for each in (slot.quantization, scheme))
    return np.asarray(np.divide(after, before, out=np.ones_like(before), where=before != 0))


def _with_room_for(bias: Slot, reals: Array, leader: Slot, scheme: Quantization | None) -> Quantization | None:
    """A channel whose weights were all but zero has a scale so fine that a trained bias overflows."""
    if bias.quantization is None or scheme is None or bias.quantization.scale.shape != scheme.scale.shape:
        return scheme
    reach = bias.quantization.scale * growth(leader, scheme) * bias.stored.dtype.limits[1]
    excess = np.divide(peaks(bias.quantization, np.abs(reals)), reach, out=np.zeros(reach.shape), where=reach > 0)
    if (excess <= 1).all():
        return scheme
    return scheme._replace(scale=(scheme.scale * np.where(excess > 1, excess * _ROOM_FOR_SUMS, 1)).astype(np.float32))


def _store(slot: Slot, reals: Array, quantization: Quantization | None, to_nearest: bool) -> Stored:
    dtype = slot.stored.dtype
    numbers = unrounded_codes(reals, quantization) if quantization else reals
    clipped = 0
    if quantization and dtype.is_integer:
        least, most = code_limits(slot.stored, quantization)
        clipped = int(np.count_nonzero((numbers > most + 1) | (numbers < least - 1)))
        numbers = numbers.clip(least, most)
        codes = np.rint(numbers)
        if dtype.bits < _FINE_BITS and not to_nearest:
            steps = steps_of(quantization, reals.shape)
            codes += extra_steps(numbers - codes, steps, reals - stored_reals(slot), slot.channel_axis)
        numbers = codes
    with np.errstate(over="ignore", invalid="ignore"):
        data = np.asarray(numbers).astype(dtype.numpy)
    is_finite = np.isfinite(reals)
    if dtype.is_float and dtype.bits < _FINE_BITS and not quantization and np.isfinite(data).all():
        data = _short_floats(slot, reals, data)
    errors = np.abs(exact_reals(data, quantization)[is_finite] - reals[is_finite])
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
