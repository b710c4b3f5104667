"""Whether LiteRT's own outputs move as far as the export's have, for causes that are no fault."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from tflite2tf.errors import Tflite2tfError
from tflite2tf.ir import Array, Value
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.validator.comparison import Comparison
from tflite2tf.validator.reference import KERNEL_NAMES, by_index
from tflite2tf.validator.results import OF_RANGE, Difference, OutputCheck
from tflite2tf.validator.tolerances import difference
from tflite2tf.validator.variants import Edit, Variant, giving, in_floats, noisy, with_noisy_weights
from tflite2tf.validator.views import expected

MARGIN = 3  # two runs with noise of one size do not move equally far
_EXTREME_MARGIN = 100  # there a few saturated elements flip or do not, and a lost term moves 10,000 times as far
_LEAST_NOISE = 2.0**-23  # one rounding
# Times the export's own error. That is added at every operator, and noise only to the inputs and the weights.
_NOISE_FACTORS = (1, 1, 2, 2, 4, 4, 8, 8)


class _Trial(NamedTuple):
    cause: str  # completes "LiteRT's own moves by ..."
    resolver: str
    edits: tuple[Edit, ...] = ()
    input_noise: float = 0


def is_explained(output: OutputCheck, comparison: Comparison) -> bool:
    margin = _EXTREME_MARGIN if comparison.subject.rewrites.has_extreme_inputs else MARGIN
    ours, theirs = output.difference, output.evidence
    return ours is None or ours.is_within_tolerance or (theirs is not None and ours.error <= margin * theirs.error)


def gather_evidence(comparison: Comparison) -> None:
    """Fills in each output's `evidence`, trying one cause after another until all are explained."""
    outputs = {key: s.outputs.values() for key, s in comparison.subject.model.signatures.items()}
    tensors = {key: dict.fromkeys(v.tensor_index for v in values if v.origin) for key, values in outputs.items()}
    model = giving(comparison.reference.model, tensors)
    for trial in _trials(comparison):
        if all(is_explained(output, comparison) for output in comparison.outputs.values()):
            return
        with suppress(Tflite2tfError, RuntimeFailure):  # LiteRT does not run every model in every way
            _compare(comparison, Variant("evidence", model, trial.resolver, *trial.edits), trial)


def _trials(comparison: Comparison) -> Iterator[_Trial]:
    rewrites, resolver = comparison.subject.rewrites, comparison.reference.resolver
    edits: tuple[Edit, ...] = (in_floats,) if rewrites.quantized_nodes else ()
    if edits:
        yield _Trial("in floats", resolver, edits)
    own = (operator.isolated for operator in comparison.operators if operator.isolated)
    error = max((found.error for found in own if found.unit == OF_RANGE), default=0)
    size = rewrites.weight_rounding or (_LEAST_NOISE if edits else max(error, _LEAST_NOISE))
    for seed, noise in enumerate(size * factor for factor in _NOISE_FACTORS[: 4 if rewrites.weight_rounding else None]):
        input_noise = 0 if rewrites.weight_rounding else noise
        yield _Trial(f"under noise of {noise:.1e}", resolver, (*edits, with_noisy_weights(noise, seed)), input_noise)
    yield from (_Trial(f"with {name}", other) for other, name in KERNEL_NAMES.items() if other != resolver)


def _compare(comparison: Comparison, variant: Variant, trial: _Trial) -> None:
    rng, subject = np.random.default_rng(0), comparison.subject
    # Noise that is a share of each number would leave zeros, and the ties that they make, as they are.
    offset = trial.input_noise if subject.rewrites.has_extreme_inputs else 0
    for made in comparison.reference_calls(variant):
        if subject.resets_each_call:
            variant.reset()
        feeds = [{i: noisy(x, trial.input_noise, rng) for i, x in by_index(part).items()} for part in made.call.parts]
        feeds = [{i: _jittered(x, offset, rng) for i, x in part.items()} for part in feeds]
        parts = [variant.call(made.key, tensors, part) for part, tensors in enumerate(feeds)]
        for name, value in subject.model.signatures[made.key].outputs.items():
            moved, output = expected(value, parts, made.call.rows), comparison.outputs[made.key, name]
            if moved is not None and value in made.wants:
                moved = _as_codes(value, moved) if value.is_quantized and moved.dtype.kind == "f" else moved
                _keep_furthest(output, difference(value, made.wants[value], moved, made.wants, subject.rewrites), trial)


def _jittered(array: Array, size: float, rng: np.random.Generator) -> Array:
    if array.dtype.kind != "f" or not size:
        return array
    return np.asarray(array + rng.uniform(-size, size, array.shape), array.dtype)


def _as_codes(value: Value, reals: Array) -> Array:
    """For an export that has kept the integers of an output."""
    assert value.quantization is not None and value.dtype is not None
    if not value.quantization.is_per_tensor or not value.quantization.scale.all():
        return reals
    codes = np.rint(reals / value.quantization.scale.flat[0]) + value.quantization.zero_point.flat[0]
    return np.asarray(np.nan_to_num(codes).clip(*value.dtype.limits), value.dtype.numpy)


def _keep_furthest(output: OutputCheck, found: Difference, trial: _Trial) -> None:
    """A run that breaks down explains only an export that has changed its shape or its NaNs too."""
    is_alike = output.difference is not None and np.isfinite(found.error) == np.isfinite(output.difference.error)
    if is_alike and (output.evidence is None or found.error > output.evidence.error):
        output.evidence, output.evidence_from = found, trial.cause
