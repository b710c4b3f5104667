"""From the weights of an export back to the numbers of the file.

Each element of an exported weight is a stored element, at most times a fixed factor. To learn which one, the steps
that made the weight are run again on stand-ins: on ones, which gives the factors, and on the elements' positions.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tflite2tf.errors import UnsupportedError, quoted
from tflite2tf.ir import Array, Constant
from tflite2tf.ir.constant import Derivation
from tflite2tf.runtimes.tuning import TunedWeight
from tflite2tf.updating.rounding import stored_reals
from tflite2tf.updating.slots import Slot

_DIGIT = 2**16  # positions go through float32 in digits this small, which no factor blurs
_ROUNDING = 1e-6


def evaluate(derivation: Derivation, reals: Mapping[Constant, Array]) -> Array:
    """With these real numbers in place of the slots' contents, so without dequantizing them."""
    return derivation.function(*(_evaluated(source, reals) for source in derivation.sources))


def _evaluated(constant: Constant, reals: Mapping[Constant, Array]) -> Array:
    derivation = constant.derivation
    if constant in reals or derivation is None:
        return reals[constant] if constant in reals else constant.numpy()
    if constant.dtype.is_float and derivation.sources[0].dtype.is_integer and next(sources_of(derivation, reals), None):
        return _evaluated(derivation.sources[0], reals)
    return evaluate(derivation, reals)


def sources_of(derivation: Derivation, wanted: Mapping[Constant, object]) -> Iterator[Constant]:
    for source in derivation.sources:
        if source in wanted:
            yield source
        elif source.derivation:
            yield from sources_of(source.derivation, wanted)


def tuned_reals(weights: Sequence[TunedWeight], slots: Mapping[Constant, Slot]) -> dict[Slot, Array]:
    """What each slot that has changed is to hold. Raises UnsupportedError unless that gives the tuned weights again."""
    reals: dict[Constant, Array] = {}
    for weight in weights:
        if (is_changed := _changes(weight)).any():
            if not np.isfinite(weight.data[is_changed]).all():
                raise UnsupportedError(f"{quoted(weight.name)} has NaNs or infinities, so the training has diverged")
            for source, positions, values in _traced(weight, is_changed, slots):
                if source not in reals:
                    reals[source] = stored_reals(slots[source])
                reals[source].flat[positions] = values
    if problems := [problem for weight in weights if (problem := _why_not_kept(weight, reals, slots))]:
        raise UnsupportedError(problems)
    return {slots[source]: array for source, array in reals.items()}


def _changes(weight: TunedWeight) -> Array:
    before = weight.exported.load()
    if weight.data.dtype.kind not in "biuf":
        raise UnsupportedError(f"{quoted(weight.name)} is {weight.data.dtype}, and not real numbers")
    return np.asarray((weight.data != before) & ((weight.data == weight.data) | (before == before)))


def _traced(
    weight: TunedWeight, is_changed: Array, slots: Mapping[Constant, Slot]
) -> Iterator[tuple[Constant, Array, Array]]:
    """For each slot that the weight draws on, the positions that have changed and their new values."""
    zeros = {source: np.zeros(source.shape, np.float32) for source in sources_of(weight.exported, slots)}

    def probed(source: Constant, flat: Array) -> Array:
        stand_in = flat.astype(np.float32).reshape(source.shape)
        return np.asarray(evaluate(weight.exported, zeros | {source: stand_in}), np.float64)[is_changed]

    for source in zeros:
        factors = probed(source, np.ones(source.size))
        is_own, positions, unit = factors != 0, np.zeros(np.count_nonzero(factors), np.int64), 1
        while unit < source.size:
            digits = probed(source, np.arange(source.size) // unit % _DIGIT)
            positions += np.rint(digits[is_own] / factors[is_own]).astype(np.int64) * unit
            unit *= _DIGIT
        if is_own.any():
            yield source, positions.clip(0, source.size - 1), weight.data[is_changed][is_own] / factors[is_own]


def _why_not_kept(weight: TunedWeight, reals: Mapping[Constant, Array], slots: Mapping[Constant, Slot]) -> str | None:
    sources, is_changed = list(dict.fromkeys(sources_of(weight.exported, slots))), _changes(weight)
    if not is_changed.any() and not any(source in reals for source in sources):
        return None
    stored = {source: stored_reals(slots[source]) for source in sources}
    before, after = (
        evaluate(weight.exported, data) for data in (stored, stored | {s: reals[s] for s in sources if s in reals})
    )
    if np.allclose(after, np.where(is_changed, weight.data, before), _ROUNDING, 0, equal_nan=True):
        return None
    if not sources or np.array_equal(before, after):
        return f"{quoted(weight.name)} has changed, but the file does not store it; keep it frozen in training"
    tensor = quoted(slots[sources[0]].name)
    return f"{quoted(weight.name)} has moved apart from another weight, and the file has only {tensor} for both"
