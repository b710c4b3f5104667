"""Checks in LiteRT that the new file follows the tuned model. Raises ValidationError if it does not."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tflite2tf.comparison.distances import Distance
from tflite2tf.containers import ModelFile
from tflite2tf.errors import UnsupportedError, ValidationError
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.text.quoting import listed, quoted
from tflite2tf.updating.results import OutputDistance, UpdateResult
from tflite2tf.validator.distances import Measurement, OutputKey, measure
from tflite2tf.validator.validation import Request, validate_export

USUAL_FACTOR = 3  # times the original's distance from its own float form
# Shares of the size of the tuned model's output.
SMALL_ERROR = 0.05
LARGE_ERROR = 0.25
GROSS_ERROR = 0.75
_NOISY = "rounding moves the outputs about as far as the tuning did; measure the file on your own data"


class Models(NamedTuple):
    """What one check compares. The two in floats have the original's operators, and are made when they are needed."""

    label: str  # of the part that is checked, for messages
    original: ModelFile
    new: ModelFile
    tuned: ExportFile | None  # None if there are only weights
    untuned_in_floats: Callable[[], ExportFile]
    tuned_in_floats: Callable[[], ExportFile]
    before_choices: Callable[[], "Models | None"]  # the same, cut before its argmax or the like, if it has one


def check_exact_file(result: UpdateResult, models: Models, request: Request) -> None:
    """A file that stores its weights as they are must pass a validation against the tuned model."""
    found = validate_export(models.new, models.tuned or models.tuned_in_floats(), request)
    if found.verdict == "differs":
        raise ValidationError(
            f"the tuned model differs by more than its weights, so nothing was written: {found.reason}", found
        )
    outputs = [
        OutputDistance(output.signature, output.name, output.difference, None)
        for output in found.outputs
        if output.difference
    ]
    result.outputs += outputs
    if not outputs:
        result.warnings.append(f"{models.label} was not compared with the tuned model: {found.reason}")
    if request.data is not None:
        result.notes += found.notes


def check_rounded_file(result: UpdateResult, models: Models, clipped: Sequence[str], request: Request) -> None:
    """A file that rounds must be about as close to the tuned model as the original is to its own float form.

    `clipped` names the tensors that could not hold their tuned weights.
    """
    if models.tuned is None:
        now = _against_floats(models.new, models.tuned_in_floats, request)
    else:
        now = measure(models.new, models.tuned, request)
    if not now.means and clipped:
        raise ValidationError(f"nothing was written: {_clipping_cause(clipped)}")
    if not now.means:
        result.warnings.append(f"{models.label} was not compared with the tuned model: {now.obstacle}")
        return
    result.notes += now.notes
    usual = _against_floats(models.original, models.untuned_in_floats, request)
    result.outputs += [OutputDistance(*key, worst, usual.worst.get(key)) for key, worst in now.worst.items()]
    unusual = {key: distance for key, distance in now.means.items() if not _is_usual(distance, usual.means.get(key))}
    if not unusual:
        return
    without_update = _against_floats(models.original, models.tuned_in_floats, request).means
    for key, distance in unusual.items():
        keeps_tuning = key in without_update and distance.error < without_update[key].error / 2
        bearable = GROSS_ERROR if keeps_tuning else LARGE_ERROR
        if distance.error > (0 if clipped else bearable * distance.size):
            # On noise every choice is close, so the least change flips it. The numbers before it say more.
            earlier = models.before_choices() if request.data is None and not clipped else None
            if earlier is None:
                raise ValidationError(_refusal(key, now, clipped, request))
            check_rounded_file(UpdateResult(result.destination, 0), earlier, clipped, request)
            result.warnings.append(
                f"on noise, rounding changes what output {quoted(key[1])} picks, though not the numbers that it picks"
                " from; measure the file on your own data"
            )
            return
        if not keeps_tuning and _NOISY not in result.warnings:
            result.warnings.append(_NOISY)


def _against_floats(file: ModelFile, in_floats: Callable[[], ExportFile], request: Request) -> Measurement:
    try:
        return measure(file, in_floats(), request)
    except (UnsupportedError, RuntimeFailure) as error:
        return Measurement.prevented_by(f"LiteRT cannot run it in floats: {error}")


def _is_usual(distance: Distance, before: Distance | None) -> bool:
    """Returns whether the error is what any file of this kind has."""
    usual = USUAL_FACTOR * before.error if before else 0
    return distance.error <= max(usual, SMALL_ERROR * distance.size, distance.step / 2)


def _refusal(key: OutputKey, measured: Measurement, clipped: Sequence[str], request: Request) -> str:
    signature, name = key
    distance = measured.means[key]
    share = f"is off by {distance.error / distance.size:.0%} of its size" if distance.size else "is not zero"
    symptom = f"output {quoted(name)} of {quoted(signature)} {measured.worst[key].detail or share}"
    cause = (
        "The file's types and ranges are too coarse for what has changed. Tune a --quantization fake-quant export,"
        " which sees the rounding, or pass a float .tflite of the tuned model, which is quantized anew"
    )
    lines = [f"the new file would not follow the tuned model, so nothing was written: {symptom}."]
    lines.append(f"That is because {_clipping_cause(clipped)}." if clipped else f"{cause}.")
    if request.data is None:
        lines.append("The inputs were random; pass --data to have the file judged on real ones.")
    return "\n".join(lines)


def _clipping_cause(clipped: Sequence[str]) -> str:
    return (
        f"weights of {listed(clipped)} have outgrown a range that other tensors depend on."
        " Keep them frozen, or tune a --quantization fake-quant export, which stays within the ranges"
    )
