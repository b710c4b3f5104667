"""One update, from the two files to the new one."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from tflite2tf.analyses.choices import names_before_choices
from tflite2tf.analyses.weight_uses import signatures_reaching
from tflite2tf.backends import BACKENDS, FORMATS
from tflite2tf.backends.tflite.formats import TFLITE
from tflite2tf.containers import ModelFile, open_source
from tflite2tf.errors import UsageError, ValidationError
from tflite2tf.exports import on_keras_backend
from tflite2tf.ir import Array, Constant, DType, Model
from tflite2tf.ir.constant import Derivation
from tflite2tf.ir.copying import copy_model
from tflite2tf.options import Options
from tflite2tf.passes.references import with_plain_names
from tflite2tf.planning import cut_down, prepare, typed_model
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.tuning import ChangedArchitecture, Tuned, TunedReader
from tflite2tf.text.quoting import listed, printable
from tflite2tf.updating.checking import Models, check_exact_file, check_rounded_file
from tflite2tf.updating.clipping import report_clipping
from tflite2tf.updating.other_signatures import twin_reals
from tflite2tf.updating.results import UpdateResult
from tflite2tf.updating.rounding import Stored, new_reals, rounded
from tflite2tf.updating.scales import Scales
from tflite2tf.updating.slots import Slot, find_slots
from tflite2tf.updating.stand_ins import in_floats, write_stand_in
from tflite2tf.updating.tracing import sources_of, tuned_reals
from tflite2tf.updating.writing import write_changes
from tflite2tf.validator.validation import Request


def _open(path: Path, original: Model) -> tuple[TunedReader, ExportFile]:
    path.stat()
    # The readers of weights by the original's own names come first: they are surer of what is theirs.
    for reader in filter(None, (backend.tuned_reader() for backend in reversed(BACKENDS))):
        if export := reader.open(path, original):
            return reader, export
    raise UsageError(f"{printable(str(path))} is not a Keras export, a trainable SavedModel or an .npz of weights")


class Update:
    """Reads the tuned weights and rounds them. `write` then makes the new file, and checks it."""

    def __init__(
        self, file: ModelFile, tuned_path: Path, given: Mapping[str, Any], backend: str | None, scratch: Path
    ) -> None:
        """`given` are conversion options, which override those that the tuned export tells."""
        self._file, self._scratch = file, scratch
        self._numbers = count()  # of the stand-ins; one that is still mapped cannot be written again on Windows
        model = self._model = typed_model(file)
        reader, export = _open(tuned_path, model)
        export = on_keras_backend(export, backend) if backend else export
        export = export._replace(options=export.options._replace(**given))
        self._options = export.options
        self._named_options = with_plain_names(model, export.options)  # the slots will shift the tensors' numbers
        tuned_part = cut_down(copy_model(model), self._named_options)
        self._tuned_signatures = list(tuned_part.signatures)
        slots = self._slots = find_slots(model, reader, tuned_part)
        self._scales = Scales(model, slots)
        prepared, self._tuned = self._read(reader, export)

        reals = tuned_reals(self._tuned.weights, slots)
        exported = {slots[source] for weight in self._tuned.weights for source in sources_of(weight.exported, slots)}
        self._twins, self._doubts = twin_reals(model, slots, reals, exported)
        self._reals = reals | self._twins
        self._fake_quantized = _rounded_in_training(prepared, slots)
        self._stored = rounded(self._reals, self._scales, self._fake_quantized)

    def _read(self, reader: TunedReader, export: ExportFile) -> tuple[Model, Tuned]:
        """Returns the original as it was converted for the tuned model, and that model's weights."""
        format = FORMATS[export.format]
        prepared = prepare(copy_model(self._model), self._named_options, format)
        try:
            return prepared, reader.read(export, prepared, self._scratch)
        except (ChangedArchitecture, ValidationError):
            earlier = replace(copy_model(self._model), is_raised_as_in_format_2=True)
            earlier = prepare(earlier, self._named_options, format)
            if [node.op for node in earlier.nodes()] != [node.op for node in prepared.nodes()]:
                with suppress(ChangedArchitecture, ValidationError):
                    return earlier, reader.read(export, earlier, self._scratch)
            raise

    def write(self, path: Path, request: Request) -> UpdateResult:
        """Raises ValidationError, and leaves a file that is not to be used, if that does not follow the tuned model."""
        result = UpdateResult(path, len(self._tuned.weights), warnings=list(self._doubts))
        changes = {slot: stored for slot, stored in self._stored.items() if _differs(slot, stored)}
        write_changes(self._file, self._model, self._slots, changes, self._scales, result)
        if not self._reals:
            return result
        new = open_source(path)
        # Where a twin has followed, the tuned model itself is behind, if it has that signature at all.
        followers = self._signatures_of(self._twins)
        runnable = None if followers & {*self._tuned_signatures} else self._tuned.runnable
        self._check(result, new, runnable, None, request)
        for key in sorted(self._signatures_of(self._reals) - {*self._tuned_signatures}):
            self._check(result, new, None, key, request._replace(data=None))
        if self._is_quantized and request.data is not None:
            report_clipping(result, self._file, new, self._options, request)
        return result

    @property
    def _is_quantized(self) -> bool:
        return any(value.is_quantized for graph in self._model.graphs for value in graph.values())

    def _signatures_of(self, slots: Mapping[Slot, Array]) -> set[str]:
        keys = signatures_reaching(self._model)
        return {key for slot in slots for place in slot.places for key in keys[place.graph]}

    def _check(
        self, result: UpdateResult, new: ModelFile, tuned: ExportFile | None, signature: str | None, request: Request
    ) -> None:
        """Checks one of the other signatures, or without one the part that was tuned."""
        options, named_options = self._options, self._named_options
        if signature is not None:
            options = named_options = Options(signature=(signature,))

        models = self._models(new, tuned, options, named_options)
        if self._is_quantized or any(slot.stored.dtype is not DType.FLOAT32 for slot in self._reals):
            clipped = (slot for slot, stored in self._stored.items() if stored.clipped)
            check_rounded_file(
                result, models, [slot.name for slot in clipped if slot not in self._fake_quantized], request
            )
        else:
            check_exact_file(result, models, request)

    def _models(self, new: ModelFile, tuned: ExportFile | None, options: Options, named_options: Options) -> Models:
        def stand_in(reals: Mapping[Slot, Array], name: str) -> ExportFile:
            write_stand_in(self._model, named_options, self._slots, reals, path := self._scratch / name)
            return ExportFile(path, TFLITE.name, in_floats(options), {})

        def before_choices() -> Models | None:
            signature, *others = cut_down(copy_model(self._model), named_options).signatures.values()
            names = names_before_choices(signature.graph)
            if others or not names:
                return None
            cut = [each._replace(signature=(signature.key,), outputs=names) for each in (options, named_options)]
            return self._models(new, None, *cut)

        as_trained = {slot: new_reals(self._stored[slot]) for slot in self._fake_quantized if slot in self._reals}
        untuned_in_floats = cache(partial(stand_in, {}, f"untuned {next(self._numbers)}.tflite"))
        tuned_in_floats = cache(partial(stand_in, self._reals | as_trained, f"tuned {next(self._numbers)}.tflite"))
        label = f"the signature {listed(options.signature)}" if options.signature else "the new file"
        return Models(label, self._file, new, tuned, untuned_in_floats, tuned_in_floats, before_choices)


def _rounded_in_training(model: Model, slots: Mapping[Constant, Slot]) -> set[Slot]:
    """Returns the slots that a fake-quant node has kept on their codes, which is how the tuned model computes."""
    constants = (node.input(0).constant for node in model.nodes() if node.op == "FakeQuantize")
    return {
        slots[source] for each in constants if each for source in sources_of(Derivation(np.asarray, (each,)), slots)
    }


def _differs(slot: Slot, stored: Stored) -> bool:
    return stored.quantization is not slot.quantization or stored.data.tobytes() != slot.stored.numpy().tobytes()
