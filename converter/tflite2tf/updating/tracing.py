"""From the weights of an export back to the numbers of the file.

Each element of an exported weight is a stored element, at most times a factor and plus a term that other elements give.
To learn which one, the steps that made the weight are run again on stand-ins: on zeros, which gives the terms; on ones,
which gives the factors; and on the elements' positions.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Array, Constant
from tflite2tf.ir.constant import Derivation
from tflite2tf.passes.slots import Slot
from tflite2tf.runtimes.tuning import TunedWeight, unstored_weight
from tflite2tf.text.quoting import quoted
from tflite2tf.updating.rounding import stored_reals

_DIGIT = 2**16  # positions go through float32 in digits this small, which no factor blurs
_ROUNDING = 1e-6


def evaluate(derivation: Derivation, reals: Mapping[Constant, Array]) -> Array:
    """Runs the derivation with these real numbers in place of the slots' contents, which it does not dequantize."""
    return derivation.function(*(_evaluated(source, reals) for source in derivation.sources))


def _evaluated(constant: Constant, reals: Mapping[Constant, Array]) -> Array:
    if constant in reals:
        return reals[constant]
    derivation = constant.derivation
    if derivation is None:
        return constant.numpy()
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
    """Returns what each changed slot is to hold. Raises UnsupportedError unless that gives the tuned weights again."""
    reals: dict[Constant, Array] = {}
    changed = [weight for weight in weights if _changes(weight).any()]
    for weight in changed:
        if not np.isfinite(weight.data[_changes(weight)]).all():
            raise UnsupportedError(f"{quoted(weight.name)} has NaNs or infinities, so the training has diverged")
        _trace(weight, _changes(weight), reals, slots)
    # A normalization's offset is computed from its scale too, so it must be found again once that has changed.
    unkept = [weight for weight in weights if _why_not_kept(weight, reals, slots)]
    for weight in unkept:
        if len(set(sources_of(weight.exported, slots))) > 1:
            _trace(weight, _unreached(weight, reals, slots), reals, slots)
    if unkept and (problems := list(filter(None, (_why_not_kept(weight, reals, slots) for weight in weights)))):
        raise UnsupportedError(problems)
    return {slots[source]: array for source, array in reals.items()}


def _changes(weight: TunedWeight) -> Array:
    before = weight.exported.load()
    if weight.data.dtype.kind not in "biuf":
        raise UnsupportedError(f"{quoted(weight.name)} is {weight.data.dtype}, and not real numbers")
    return np.asarray((weight.data != before) & ((weight.data == weight.data) | (before == before)))


def _current(
    weight: TunedWeight, reals: Mapping[Constant, Array], slots: Mapping[Constant, Slot]
) -> dict[Constant, Array]:
    """Returns the real numbers that each slot behind the weight has so far."""
    sources = dict.fromkeys(sources_of(weight.exported, slots))
    return {source: reals[source] if source in reals else stored_reals(slots[source]) for source in sources}


def _trace(weight: TunedWeight, is_wanted: Array, reals: dict[Constant, Array], slots: Mapping[Constant, Slot]) -> None:
    """Puts into `reals` what gives these elements of the weight. Each comes from the largest slot that affects it."""
    current = _current(weight, reals, slots)
    is_wanted = is_wanted.copy()

    def probed(source: Constant, flat: Array) -> Array:
        stand_in = flat.astype(np.float32).reshape(source.shape)
        return np.asarray(evaluate(weight.exported, current | {source: stand_in}), np.float64)[is_wanted]

    for source in sorted(current, key=lambda source: -source.size):
        terms = probed(source, np.zeros(source.size))
        factors = (probed(source, np.full(source.size, _DIGIT)) - terms) / _DIGIT  # large, so that no term blurs it
        is_own = np.isfinite(factors) & (factors != 0)
        if not is_own.any():
            continue
        terms = terms[is_own]
        factors = factors[is_own]
        positions = np.zeros(len(factors), np.int64)
        unit = 1
        while unit < source.size:
            digits = probed(source, np.arange(source.size) // unit % _DIGIT)[is_own]
            positions += np.rint((digits - terms) / factors).astype(np.int64) * unit
            unit *= _DIGIT
        reals[source] = current[source]
        reals[source].flat[positions.clip(0, source.size - 1)] = (weight.data[is_wanted][is_own] - terms) / factors
        is_wanted[is_wanted] = ~is_own


def _unreached(weight: TunedWeight, reals: Mapping[Constant, Array], slots: Mapping[Constant, Slot]) -> Array:
    """Returns which elements of the tuned weight these real numbers do not give."""
    current = _current(weight, reals, slots)
    before, after = (evaluate(weight.exported, data) for data in (_current(weight, {}, slots), current))
    wanted = np.where(_changes(weight), weight.data, before)
    # Arithmetic on several slots rounds by the size of its terms.
    slack = _ROUNDING * np.abs(wanted[np.isfinite(wanted)]).max(initial=0) if len(current) > 1 else 0
    return np.asarray(~np.isclose(after, wanted, _ROUNDING, slack, equal_nan=True))


def _why_not_kept(weight: TunedWeight, reals: Mapping[Constant, Array], slots: Mapping[Constant, Slot]) -> str | None:
    sources = list(sources_of(weight.exported, slots))
    is_stored_anew = any(source in reals for source in sources)
    if not (is_stored_anew or _changes(weight).any()) or not _unreached(weight, reals, slots).any():
        return None
    if not is_stored_anew:
        return unstored_weight(weight.name)
    tensor = quoted(slots[sources[0]].name)
    return f"{quoted(weight.name)} has moved apart from another weight, and the file has only {tensor} for both"
