"""One update of a changed architecture, from the two files to the new one."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tflite2tf.analyses.model_card import card_of
from tflite2tf.analyses.state_slots import written_slots
from tflite2tf.backends.tflite.metadata import follow_edits, set_metadata
from tflite2tf.backends.tflite.writer import INDEXING_METADATA
from tflite2tf.cards import plain_shape
from tflite2tf.containers import ModelFile
from tflite2tf.errors import UnsupportedError, UsageError
from tflite2tf.inputs import Fitting, Sample, original_card, read_samples
from tflite2tf.inputs.ahead import read_ahead
from tflite2tf.ir import Model, Signature
from tflite2tf.ir.copying import copy_model
from tflite2tf.ir.dims import format_shape
from tflite2tf.options import Options
from tflite2tf.passes.references import with_plain_names
from tflite2tf.planning import cut_down, typed_model
from tflite2tf.quantization.ranges import real_range
from tflite2tf.quantizer.checking import noise_for
from tflite2tf.quantizer.samples import Division
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.text.quoting import listed, printable, quoted
from tflite2tf.updating.changed.checking import Check
from tflite2tf.updating.changed.endings import is_squashed
from tflite2tf.updating.changed.joining import join, name_ends
from tflite2tf.updating.changed.opening import TunedModel, with_batch_of
from tflite2tf.updating.changed.pairing import pair_ends
from tflite2tf.updating.changed.schemes import scheme_of
from tflite2tf.updating.changed.storing import store_as
from tflite2tf.updating.measuring import Answers, written
from tflite2tf.updating.results import UpdateResult
from tflite2tf.validator.validation import Request
from tflite2tf_schema.metadata import NAME as METADATA_NAME


class ChangedUpdate:
    """Finds the part of the original that is replaced. `write` then makes the new file, and checks it."""

    def __init__(self, file: ModelFile, recorded: Options, given: Mapping[str, Any], scratch: Path) -> None:
        """The options are those that the tuned model tells, and those that override them."""
        self._file = file
        self._scratch = scratch
        original = self.original = typed_model(file)
        if len(original.signatures) > 1:
            raise UnsupportedError(
                f"the original has the signatures {listed(original.signatures)}, and a changed architecture would leave"
                " all but one behind; write a .tflite of that one with `convert --signature`, and update it"
            )
        [self._whole] = original.signatures.values()
        self._scheme = scheme_of(original)
        self._given = with_plain_names(original, Options(**given))
        self.options = with_plain_names(original, recorded._replace(**given))
        [self._part] = cut_down(copy_model(original), self.options).signatures.values()

    @property
    def input_shapes(self) -> list[tuple[int | None, ...]]:
        return [plain_shape(value.shape) or () for value in self._part.inputs.values()]

    def write(
        self, path: Path, open_tuned: Callable[[], TunedModel], request: Request, labels: Sequence[str] | None
    ) -> UpdateResult:
        """Raises, and leaves a file that is not to be used, if that does not follow the tuned model."""
        original, scheme = self.original, self._scheme
        if scheme.needs_data and request.data is None:
            raise UsageError(
                f"the tuned model has other layers than the original, so it must be quantized to {scheme.name} anew."
                " That needs --data: a hundred or so inputs like those that the model will get"
            )
        tuned = with_batch_of(open_tuned(), list(self._part.inputs.values()))
        pairing = pair_ends(tuned, self._whole, self._part, self.options, self._given)
        joined = join(original, tuned, pairing)
        model = joined.model
        model.warnings.clear()  # those of loading are no news here
        [signature] = model.signatures.values()
        result = UpdateResult(path, weights=0, quantized_as=scheme.name)
        self._require_labels(joined.resized, labels)
        self._describe(copy_model(model), labels, request.fitting)  # so that labels are refused before any work
        for pair in (*pairing.inputs, *pairing.outputs):
            result.ends[pair.end.label] = pair.name
        for pair in pairing.inputs:
            low, high, step = real_range(pair.place)
            if step:
                result.notes.append(
                    f"{quoted(pair.end.label)} gets numbers from {low:.3g} to {high:.3g}, as the original did."
                )
        if joined.kept:
            result.notes.append(f"Joined on from the original: {listed(joined.kept)}.")
        self._warn_of_ends(result, signature)

        check = Check(self._file, tuned, joined, scheme, self._scratch)
        division = self._division(request)
        try:
            store_as(model, original, scheme, division.for_calibration() if division else None)
            samples, wanted = self._reference(check, division)
        except RuntimeFailure as failure:
            raise UnsupportedError(f"LiteRT cannot run {tuned.label}: {printable(str(failure))}") from failure
        name_ends(signature, self._whole)
        self._describe(model, labels, request.fitting)
        check.run(result, written(model, path), samples, wanted, "your data" if division else "noise")

        result.weights = sum(node.op == "Const" and node.output.holds_reals for node in model.nodes())
        result.notes += [*(division.notes if division else ()), *model.notes]
        result.warnings += model.warnings
        self._note_differences(result, model)
        return result

    def _division(self, request: Request) -> Division | None:
        if request.data is None:
            return None
        inputs = {key: ports.inputs for key, ports in original_card(self.original, self.original).items()}
        return Division(read_ahead(read_samples(request.data, inputs, request.fitting)), inputs, None)

    def _reference(self, check: Check, division: Division | None) -> tuple[list[Sample], Answers]:
        """Runs the joined model on the samples that calibration has not seen, or else on noise."""
        if division is not None and not division.held_back:
            for _ in division.for_calibration():  # only the check needs the data
                pass
        *others, last = [division.held_back] if division else noise_for(self.original)
        for samples in others:
            try:
                return samples, check.reference_answers(samples)
            except RuntimeFailure:
                continue  # its integers may have to be plainer
        return last, check.reference_answers(last)

    def _require_labels(self, resized: set[str], labels: Sequence[str] | None) -> None:
        [ports] = card_of(self.original).values()
        for name in sorted(resized):
            if labels is None and (count := len(ports.outputs[name].labels)):
                raise UsageError(
                    f"the original's {count} labels no longer fit the output {quoted(name)}; pass --labels, with a"
                    " file that has one for each new class"
                )

    def _describe(self, model: Model, labels: Sequence[str] | None, fitting: Fitting | None) -> None:
        model.metadata = {name: blob for name, blob in self.original.metadata.items() if name not in INDEXING_METADATA}
        follow_edits(model, self.original)
        if labels is not None or METADATA_NAME in model.metadata:
            mean, std, _, sample_rate = fitting or Fitting()
            set_metadata(model, labels=labels, mean=mean, std=std, sample_rate=sample_rate or None, retrained=True)

    def _warn_of_ends(self, result: UpdateResult, signature: Signature) -> None:
        for name, theirs in self._whole.outputs.items():
            if is_squashed(theirs) and not is_squashed(signature.outputs[name]):
                result.warnings.append(
                    f"the output {quoted(name)} held probabilities, and the tuned model does not end in a softmax or a"
                    " sigmoid; give it one, if the app needs them"
                )

    def _note_differences(self, result: UpdateResult, model: Model) -> None:
        original = self.original
        [signature] = model.signatures.values()
        for name, theirs in self._whole.outputs.items():
            now, before = (format_shape(plain_shape(value.shape)) for value in (signature.outputs[name], theirs))
            if now != before:
                result.notes.append(f"The output {quoted(name)} is {now}, and was {before}.")
        if added := sorted({node.kind for node in model.nodes()} - {node.kind for node in original.nodes()}):
            result.notes.append(f"An app that registers its operators one by one now also needs {listed(added)}.")
        for name in set(INDEXING_METADATA) & set(original.metadata):
            result.warnings.append(f"{name} is left out, as it indexes the original's tensors")
        if any(value.is_stored_sparse for graph in original.graphs for value in graph.values()):
            result.warnings.append("the original's weights are sparse, and the new file's are not")
        if written_slots([self._whole.graph]) and not written_slots([signature.graph]):
            result.warnings.append("the original carries state from call to call, and the new file does not")
        if original.was_compressed:
            result.warnings.append("its tensors are no longer compressed; run TFLite Micro's compression tool again")
