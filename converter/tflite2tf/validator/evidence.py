"""Tells whether LiteRT's own outputs move as far as the export's have, for causes that are no fault."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from tflite2tf.comparison.side_by_side import Expected
from tflite2tf.errors import Tflite2tfError
from tflite2tf.ir import Array, Value
from tflite2tf.quantization.codes import nearest_codes
from tflite2tf.runtimes.kernels import KERNEL_NAMES
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.validator.checks import Checks
from tflite2tf.validator.pairing import expected_array
from tflite2tf.validator.results import OF_RANGE, Difference, OutputCheck
from tflite2tf.validator.tolerances import difference
from tflite2tf.validator.variants import Edit, Variant, in_floats, noisy, with_noisy_weights, with_outputs

_MARGIN = 3  # two runs with noise of one size do not move equally far
_EXTREME_MARGIN = 100  # there a few saturated elements flip or do not, and a lost term moves 10,000 times as far
_LEAST_NOISE = 2.0**-23  # one rounding
# Times the export's own error. That is added at every operator, and noise only to the inputs and the weights.
_NOISE_FACTORS = (1, 1, 2, 2, 4, 4, 8, 8)
_WEIGHT_NOISE_FACTORS = (1, 1, 2, 2)  # times the rounding of weights that are stored in a narrower type


class _Cause(NamedTuple):
    """A harmless change of how LiteRT runs the original."""

    name: str  # completes "LiteRT's own moves by ..."
    kernels: str
    edits: tuple[Edit, ...] = ()
    input_noise: float = 0


def is_explained(output: OutputCheck, checks: Checks) -> bool:
    if output.difference is None or output.difference.is_within_tolerance:
        return True
    margin = _EXTREME_MARGIN if checks.rewrites.has_extreme_inputs else _MARGIN
    return output.evidence is not None and output.difference.error <= margin * output.evidence.error


def gather_evidence(checks: Checks) -> None:
    """Fills in each output's `evidence`, trying one cause after another until all are explained."""
    tensors = {
        key: dict.fromkeys(value.tensor_index for value in pairing.outputs.values() if value.origin)
        for key, pairing in checks.comparison.pairings.items()
    }
    model = with_outputs(checks.reference.original.model, tensors)
    checks.comparison.second.make_room()
    for cause in _causes(checks):
        if all(is_explained(output, checks) for output in checks.outputs.values()):
            return
        with suppress(Tflite2tfError, RuntimeFailure):  # LiteRT does not run every model in every way
            variant = Variant("evidence", model, cause.kernels, *cause.edits)
            _try(checks, variant, cause)
            variant.make_room()


def _causes(checks: Checks) -> Iterator[_Cause]:
    rewrites, kernels = checks.rewrites, checks.reference.session.kernels
    edits: tuple[Edit, ...] = ()
    if rewrites.quantized_nodes:
        edits = (in_floats,)
        yield _Cause("in floats", kernels, edits)
    for seed, noise in enumerate(_noises(checks)):
        input_noise = 0 if rewrites.weight_rounding else noise
        yield _Cause(f"under noise of {noise:.1e}", kernels, (*edits, with_noisy_weights(noise, seed)), input_noise)
    yield from (_Cause(f"with {name}", other) for other, name in KERNEL_NAMES.items() if other != kernels)


def _noises(checks: Checks) -> list[float]:
    if checks.rewrites.weight_rounding:
        return [checks.rewrites.weight_rounding * factor for factor in _WEIGHT_NOISE_FACTORS]
    size = _LEAST_NOISE
    if not checks.rewrites.quantized_nodes:
        isolated = (operator.isolated for operator in checks.operators if operator.isolated)
        size = max([size, *(found.error for found in isolated if found.unit == OF_RANGE)])
    return [size * factor for factor in _NOISE_FACTORS]


def _try(checks: Checks, variant: Variant, cause: _Cause) -> None:
    rng = np.random.default_rng(0)
    # Noise that is a share of each number would leave zeros, and the ties that they make, as they are.
    offset = cause.input_noise if checks.rewrites.has_extreme_inputs else 0
    for run in checks.runs:
        for position, expected in enumerate(checks.comparison.first_calls(run)):
            if position == 0 or checks.comparison.resets_each_call:
                variant.reset()
            feeds = [{i: noisy(x, cause.input_noise, rng) for i, x in part.items()} for part in expected.call.parts]
            feeds = [{i: _jittered(x, offset, rng) for i, x in part.items()} for part in feeds]
            parts = [variant.call(expected.key, tensors, part) for part, tensors in enumerate(feeds)]
            _note_moves(checks, expected, parts, cause)


def _note_moves(checks: Checks, expected: Expected, parts: list[dict[int, Array]], cause: _Cause) -> None:
    for name, value in checks.comparison.pairings[expected.key].outputs.items():
        moved = expected_array(value, parts, expected.call.rows)
        if moved is None or value not in expected.wants:
            continue
        if value.is_quantized and moved.dtype.kind == "f":
            moved = _as_codes(value, moved)
        found = difference(value, expected.wants[value], moved, expected.wants, checks.rewrites)
        _keep_furthest(checks.outputs[expected.key, name], found, cause)


def _jittered(array: Array, size: float, rng: np.random.Generator) -> Array:
    if array.dtype.kind != "f" or not size:
        return array
    return np.asarray(array + rng.uniform(-size, size, array.shape), array.dtype)


def _as_codes(value: Value, reals: Array) -> Array:
    """Returns the nearest codes, for an export that has kept the integers of an output."""
    assert value.quantization is not None and value.dtype is not None
    if not value.quantization.is_per_tensor or not value.quantization.scale.all():
        return reals
    scale, zero_point = value.quantization.scale.flat[0], value.quantization.zero_point.flat[0]
    return nearest_codes(reals, scale, zero_point, value.dtype.limits).astype(value.dtype.numpy)


def _keep_furthest(output: OutputCheck, found: Difference, cause: _Cause) -> None:
    # A run that breaks down explains only an export that has changed its shape or its NaNs too.
    is_alike = output.difference is not None and np.isfinite(found.error) == np.isfinite(output.difference.error)
    if is_alike and (output.evidence is None or found.error > output.evidence.error):
        output.evidence = found
        output.evidence_from = cause.name
