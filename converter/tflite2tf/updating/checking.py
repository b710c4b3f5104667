"""Compares the new file, in LiteRT, with the model that the user has tuned."""

from collections.abc import Mapping
from pathlib import Path

from tflite2tf.backends import DEFAULT_FORMAT, backend_of
from tflite2tf.errors import ValidationError
from tflite2tf.ir import Array, Constant, Model
from tflite2tf.ir.constant import Derivation
from tflite2tf.ir.copying import copy_model
from tflite2tf.options import Options
from tflite2tf.planning import prepare
from tflite2tf.runtimes.candidate import ExportFile
from tflite2tf.sources import ModelFile
from tflite2tf.updating.clipping import clipped_shares
from tflite2tf.updating.results import Clipping, OutputDistance, UpdateResult
from tflite2tf.updating.rounding import stored_reals
from tflite2tf.updating.slots import Slot
from tflite2tf.updating.tracing import evaluate, sources_of
from tflite2tf.validator.export_files import open_export
from tflite2tf.validator.results import ValidationResult
from tflite2tf.validator.validation import Request, validate_export

_NOTABLE_FACTOR = 3  # times the original's distance from its own export
_NOTABLE_CLIPPING = 0.01


def float_export(
    model: Model, options: Options, slots: Mapping[Constant, Slot], reals: Mapping[Slot, Array], path: Path
) -> ExportFile:
    """A SavedModel with these real numbers, unrounded. It stands in for weights that come without a model to run."""
    mode = "fake-quant" if options.quantization == "fake-quant" else "float"
    options = options._replace(
        quantization=mode, trainable=False, state="reset" if options.state == "reset" else "keep"
    )
    prepared = prepare(copy_model(model), options, DEFAULT_FORMAT)
    for node in (node for node in prepared.nodes() if node.op == "Const"):
        derivation = Derivation(lambda array: array, (node.options,))
        if any(slots[source] in reals for source in sources_of(derivation, slots)):
            sources = (slots[source] for source in sources_of(derivation, slots))
            data = {slot.stored: reals[slot] if slot in reals else stored_reals(slot) for slot in sources}
            node.options = Constant.of(evaluate(derivation, data), node.options.dtype)
    backend_of(DEFAULT_FORMAT).write(prepared, options, DEFAULT_FORMAT, path)
    return open_export(path)


def compare(
    result: UpdateResult, new: ModelFile, tuned: ExportFile, request: Request, baseline: ValidationResult | None
) -> None:
    """`baseline` is the original against its own float export, if the file rounds. If not, the two must agree."""
    found = validate_export(new, tuned, request)
    if baseline is None and found.verdict == "differs":
        raise ValidationError(
            f"the tuned model differs by more than its weights, so nothing was written: {found.reason}", found
        )
    before = {(output.signature, output.name): output.difference for output in (baseline.outputs if baseline else ())}
    result.outputs = [
        OutputDistance(output.signature, output.name, output.difference, before.get((output.signature, output.name)))
        for output in found.outputs
        if output.difference
    ]
    if any(output.difference.detail for output in result.outputs) or (
        found.verdict == "differs" and not result.outputs
    ):
        raise ValidationError(
            f"the tuned model differs by more than its weights, so nothing was written: {found.reason}", found
        )
    if not result.outputs:
        result.warnings.append(f"the new file was not compared with the tuned model: {found.reason}")
    result.notes += [note for note in found.notes if request.data is not None]
    if any(map(_is_notable, result.outputs)):
        result.warnings.append(
            "the new file is further from the tuned model than the original was from its export;"
            " measure it on your own data before you ship it"
        )


def _is_notable(output: OutputDistance) -> bool:
    usual = max(output.before.error if output.before else 0, output.difference.tolerance, 1e-2)
    return output.difference.error > _NOTABLE_FACTOR * usual


def report_clipping(
    result: UpdateResult, original: ModelFile, new: ModelFile, options: Options, request: Request
) -> None:
    assert request.data is not None
    before, after = (clipped_shares(file, options, request.data, request.fitting) for file in (original, new))
    found = (
        Clipping(key, name, before.get((key, index, name), 0.0), share) for (key, index, name), share in after.items()
    )
    result.clipping = sorted(found, key=lambda activation: activation.before - activation.after)
    if grown := [each for each in result.clipping if each.after - each.before > _NOTABLE_CLIPPING]:
        result.warnings.append(
            f"{len(grown)} activations clip more than {_NOTABLE_CLIPPING:.0%} of their values anew, since ranges stay"
            " as they were; tune an export with --quantization fake-quant, or calibrate again with TFLiteConverter"
        )
