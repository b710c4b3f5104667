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
                _judge(result, name, output.deviation, _slight_error(*values))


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


def _slight_error(original: Value, new: Value) -> float:
    """Returns an error that is harmless however small the output has been on these samples."""
    low, high = _bounds(original)
    codes = new.producer.input(0) if new.producer is not None and new.producer.op == "DEQUANTIZE" else new
    return max(_SLIGHT_SHARE * (high - low) if high - low < math.inf else 0, _SLIGHT_STEPS * real_range(codes)[2])


def _judge(result: QuantizationResult, name: str, deviation: Deviation, slight: float) -> None:
    if not deviation.not_finite and (deviation.relative <= _LARGE_ERROR or deviation.error <= slight):
        return
    symptom = f"output {quoted(name)} is off by {deviation.relative:.0%}"
    if deviation.not_finite:
        symptom = f"output {quoted(name)} has other infinities or NaNs than the original's"
    way_out = "try --to int16 or float16, or --keep-float on the layers that cost most"
    # An answer of all zeros would be off by 100%.
    if result.checked_samples and (deviation.relative > 1 or deviation.not_finite):
        costly = listed(cost.tensor for cost in result.costs[:3])
        raise ValidationError(f"{symptom}, so nothing was written; {way_out}: {costly}")
    result.warnings.append(f"{symptom} on {'your data' if result.checked_samples else 'noise'}; {way_out}")
