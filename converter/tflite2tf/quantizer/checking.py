"""Runs the new file against the original, on the kernels that an app gets."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tflite2tf.analyses.ranges import natural_range
from tflite2tf.backends.tflite.original import Original
from tflite2tf.cards import Card
from tflite2tf.comparing.ends import EndPair
from tflite2tf.comparing.output_errors import OutputErrors
from tflite2tf.comparing.results import Deviation
from tflite2tf.comparison.accuracy import Tally
from tflite2tf.containers import ModelFile
from tflite2tf.errors import UnsupportedError, ValidationError
from tflite2tf.inputs import Sample
from tflite2tf.ir import Array, Model, Value
from tflite2tf.planning import typed_model
from tflite2tf.quantization.ranges import codes_of, real_range
from tflite2tf.quantizer.results import QuantizationResult
from tflite2tf.runtimes.kernels import KERNEL_NAMES, REFERENCE, XNNPACK
from tflite2tf.runtimes.session import Named, Session
from tflite2tf.runtimes.worker import LITERT, RuntimeFailure
from tflite2tf.text.quoting import listed, printable, quoted
from tflite2tf.validator.inputs import INTEGER_STYLES, InputPlan, sample, trial_shapes

Answers: TypeAlias = list[list[Named]]  # the outputs of each call of each sample

_NOISE_CALLS = 3
_LARGE_ERROR = 0.3  # of an output's size
_SLIGHT_SHARE = 0.02  # of the range of a bounded output, such as a probability
_SLIGHT_STEPS = 2


class Reference(NamedTuple):
    """What the original makes of the samples."""

    model: Model
    card: Card
    samples: list[Sample]
    answers: Answers
    tally: Tally


def reference_for(session: Session, model: Model, samples: list[Sample], labels: tuple[str, ...] | None) -> Reference:
    tally = Tally(session.card, labels)
    return Reference(model, session.card, samples, _answers(session, samples, tally), tally)


def noise_for(model: Model) -> Iterator[list[Sample]]:
    """Yields random samples for every signature, each time with plainer integers."""
    for style in INTEGER_STYLES:
        rng, samples = np.random.default_rng(0), []
        for key, signature in model.signatures.items():
            plan = InputPlan(next(trial_shapes({value: value.shape for value in signature.inputs.values()})), style)
            feeds = [sample(signature.graph, plan, rng, call) for call in range(_NOISE_CALLS)]
            calls = [{name: each[value] for name, value in signature.inputs.items()} for each in feeds]
            samples.append(Sample(key, "", calls, {}))
        yield samples


def check(result: QuantizationResult, new: ModelFile, reference: Reference, labels: tuple[str, ...] | None) -> None:
    """Adds the errors to the result. Raises if the file does not run, or says nothing of the user's data."""
    model = typed_model(new)
    session = Original(new, model).session(kernels=XNNPACK)
    tally = Tally(session.card, labels)
    samples = [_fitted(each, reference.model, model) for each in reference.samples]
    kernels = XNNPACK
    try:
        answers = _answers(session, samples, tally)
        kernels = REFERENCE
        assert new.path is not None
        LITERT.call("prepare", str(new.path.resolve()), REFERENCE)
    except RuntimeFailure as failure:
        raise UnsupportedError(
            f"the quantized model fails in LiteRT's {KERNEL_NAMES[kernels]}, so nothing was written:"
            f" {printable(str(failure))}; --keep-float leaves an operator as it is"
        ) from failure

    result.is_checked = True
    result.original_accuracy, notes = reference.tally.result()
    result.accuracy, _ = tally.result()
    result.notes += notes
    for key, ports in reference.card.items():
        calls = [
            pair
            for each, *series in zip(samples, reference.answers, answers)
            if each.signature == key
            for pair in zip(*series)
        ]
        for name, port in ports.outputs.items():
            errors = OutputErrors(
                EndPair(name, name, "name"), port, session.card[key].outputs[name], len(ports.outputs) == 1
            )
            for wanted, found in calls:
                if name in wanted and name in found:
                    errors.add(wanted[name], found[name], rows=(1, 1))
            if labels is None:  # or it would say that they have changed
                result.notes += errors.notes()
            output = errors.result(key)
            if output.deviation is not None:
                result.outputs.append(output)
                values = (each.signatures[key].outputs[name] for each in (reference.model, model))
                if not _is_harmless(output.deviation, *values):
                    _object_to(result, name, output.deviation)


def _answers(session: Session, samples: Sequence[Sample], tally: Tally) -> Answers:
    answers = []
    for each in samples:
        if session.has_state:
            session.reset()
        answers.append([session.call(each.signature, feeds).outputs for feeds in each.calls])
        tally.add(each, answers[-1])
    return answers


def _fitted(given: Sample, original: Model, new: Model) -> Sample:
    """Returns the sample for inputs that may have other types now."""
    before, after = (model.signatures[given.signature].inputs for model in (original, new))

    def converted(feeds: Mapping[str, Array], name: str) -> Array:
        scheme = after[name].quantization
        if after[name].dtype is before[name].dtype or scheme is None:
            return feeds[name]
        return codes_of(_reals(before[name], feeds[name]), scheme)

    return given._replace(calls=[{name: converted(feeds, name) for name in feeds} for feeds in given.calls])


def _reals(value: Value, array: Array) -> Array:
    return value.quantization.dequantize(array) if value.quantization and value.is_quantized else array


def _bounds(value: Value) -> tuple[float, float]:
    node = value.producer
    while node is not None and node.op in ("RESHAPE", "SQUEEZE", "DEQUANTIZE", "QUANTIZE"):
        node = node.input(0).producer
    return natural_range(node) if node else (-math.inf, math.inf)


def _is_harmless(deviation: Deviation, original: Value, new: Value) -> bool:
    """Tells whether the error is small: beside the output, or, as that may have been near zero, beside its range."""
    if deviation.not_finite:
        return False
    if deviation.relative <= _LARGE_ERROR:
        return True
    low, high = _bounds(original)
    codes = new.producer.input(0) if new.producer is not None and new.producer.op == "DEQUANTIZE" else new
    slight = _SLIGHT_STEPS * real_range(codes)[2]
    if high - low < math.inf:
        slight = max(slight, _SLIGHT_SHARE * (high - low))
    # A few pixels of a mask may flip. Among a thousand scores, the one that is wrong is all that matters.
    is_image = original.rank == 4
    return (deviation.error if is_image else deviation.largest) <= slight


def _object_to(result: QuantizationResult, name: str, deviation: Deviation) -> None:
    """Warns of a large error. Raises if it is as large as the output on the user's data."""
    symptom = f"output {quoted(name)} is off by {deviation.relative:.0%}"
    if deviation.not_finite:
        symptom = f"output {quoted(name)} has other infinities or NaNs than the original's"
    other_modes = "dynamic-range" if result.to == "int4" else "int16 or float16"
    way_out = f"try --to {other_modes}, or --keep-float on the layers that cost most"
    is_useless = deviation.relative > 1 or deviation.not_finite > 0  # an answer of all zeros would be off by 100%
    if result.checked_samples and is_useless:
        costly = listed(cost.tensor for cost in result.costs[:3])
        raise ValidationError(f"{symptom}, so nothing was written; {way_out}: {costly}")
    if result.checked_samples:
        result.warnings.append(f"{symptom} on your data; {way_out}")
        return
    result.warnings.append(f"{symptom} on noise; give --data to see whether real inputs fare better, or {way_out}")
    if is_useless:
        result.is_checked = False
