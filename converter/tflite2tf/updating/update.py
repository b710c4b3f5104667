"""One update, from the two files to the new one."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from tflite2tf.analyses.choices import names_before_choices
from tflite2tf.analyses.structure import fingerprint, stored_operands
from tflite2tf.analyses.weight_uses import signatures_reaching
from tflite2tf.backends import BACKENDS, FORMATS
from tflite2tf.backends.tflite.formats import TFLITE
from tflite2tf.containers import ModelFile, open_source
from tflite2tf.errors import UsageError, ValidationError
from tflite2tf.exports import on_keras_backend
from tflite2tf.ir import Array, Constant, DType, Model, Value
from tflite2tf.ir.constant import Derivation
from tflite2tf.ir.copying import copy_model
from tflite2tf.options import Options
from tflite2tf.passes.references import with_plain_names
from tflite2tf.passes.slots import Slot, find_slots
from tflite2tf.passes.unrelated_weights import separate_unrelated_weights
from tflite2tf.planning import cut_down, prepare, typed_model
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.tuning import ChangedArchitecture, Clamps, Original, Tuned, TunedReader
from tflite2tf.text.quoting import listed, printable
from tflite2tf.updating.checking import Models, check_exact_file, check_rounded_file
from tflite2tf.updating.clipping import report_clipping
from tflite2tf.updating.editing import Address, address_of
from tflite2tf.updating.other_signatures import twin_reals
from tflite2tf.updating.recalibration import Recalibration
from tflite2tf.updating.results import UpdateResult
from tflite2tf.updating.rounding import Stored, new_reals, rounded
from tflite2tf.updating.scales import Scales
from tflite2tf.updating.stand_ins import in_floats, write_stand_in
from tflite2tf.updating.tracing import sources_of, tuned_reals
from tflite2tf.updating.writing import write_changes
from tflite2tf.validator.validation import Request

_LAYERS_NOT_COMPARED = (
    "another release of tflite2tf wrote the tuned model's layers, so an edit of them that moves the outputs less than"
    " rounding does would go unnoticed"
)


def open_tuned(path: Path, original: Model) -> tuple[TunedReader, ExportFile]:
    path.stat()
    # The readers of weights by the original's own names come first: they are surer of what is theirs.
    for reader in filter(None, (backend.tuned_reader() for backend in reversed(BACKENDS))):
        if export := reader.open(path, original):
            return reader, export
    raise UsageError(
        f"{printable(str(path))} is not a Keras model, a state_dict, a .tflite, a trainable SavedModel or an .npz"
    )


class Update:
    """Reads the tuned weights and rounds them. `write` then makes the new file, and checks it."""

    def __init__(
        self, file: ModelFile, tuned_path: Path, given: Mapping[str, Any], backend: str | None, scratch: Path
    ) -> None:
        """`given` are conversion options, which override those that the tuned export tells."""
        self._file = file
        self._scratch = scratch
        self._numbers = count()  # of the stand-ins; one that is still mapped cannot be written again on Windows
        model = self._model = typed_model(file)
        reader, export = open_tuned(tuned_path, model)
        if backend:
            export = on_keras_backend(export, backend)
        self._options = export.options._replace(**given)
        if self._options != export.options:  # then it is not the model that its record describes
            export = export._replace(options=self._options, origins=None)
        self._named_options = with_plain_names(model, self._options)  # the slots will shift the tensors' numbers
        tuned_part = self._tuned_part()
        self._tuned_signatures = list(tuned_part.signatures)
        if not reader.untying.by_names:
            separate_unrelated_weights(model)
        slots = self._slots = find_slots(model, reader.untying, tuned_part)
        self._scales = Scales(model, slots)
        self._tuned = self._read(reader, export, fingerprint(tuned_part))

        reals = tuned_reals(self._tuned.weights, slots)
        exported = {slots[source] for weight in self._tuned.weights for source in sources_of(weight.exported, slots)}
        self._twins, self._doubts = twin_reals(model, slots, reals, exported)
        self._reals = reals | self._twins
        fake_quantized = Derivation(np.asarray, tuple(self._tuned.fake_quantized))
        self._fake_quantized = {slots[source] for source in sources_of(fake_quantized, slots)}
        self._stored = rounded(self._reals, self._scales, self._fake_quantized)
        self._widened: set[Address] = set()

    def _tuned_part(self) -> Model:
        return cut_down(copy_model(self._model), self._named_options)

    def _read(self, reader: TunedReader, export: ExportFile, structure: str) -> Tuned:
        """Returns the tuned weights, paired with the slots."""

        def converted(**changes: Any) -> Model:
            return prepare(replace(copy_model(self._model), **changes), self._named_options, FORMATS[export.format])

        original = Original(structure, _real_operands(self._tuned_part(), self._slots), converted)
        try:
            return reader.read(export, original, self._scratch)
        except (ChangedArchitecture, ValidationError):
            if export.origins is not None:
                raise
            # Without a record it may be of format version 2, which raised a few more layers.
            earlier = converted(is_raised_as_in_format_2=True)
            if [node.op for node in earlier.nodes()] != [node.op for node in converted().nodes()]:
                with suppress(ChangedArchitecture, ValidationError):
                    return reader.read(export, original._replace(convert=lambda: earlier), self._scratch)
            raise

    def write(self, path: Path, request: Request, described: Model | None = None) -> UpdateResult:
        """Raises ValidationError, and leaves a file that is not to be used, if that does not follow the tuned model."""
        result = UpdateResult(path, len(self._tuned.weights), warnings=list(self._doubts))
        changes = {slot: stored for slot, stored in self._stored.items() if _differs(slot, stored)}
        write_changes(self._file, self._model, self._slots, changes, self._scales, result, described)
        if not self._reals:
            return result
        if self._is_quantized and request.data is not None and self._options.quantization != "fake-quant":
            recalibration = Recalibration(self._file, self._named_options, self._tuned.clamps, request, self._scratch)
            self._widened = recalibration.apply(result)
        elif self._tuned.clamps is Clamps.DROPPED and request.data is None:
            result.warnings.append("the model was tuned without the file's ranges; pass --data to calibrate them again")
        new = open_source(path)
        # Where a twin has followed, the tuned model itself is behind, if it has that signature at all.
        followers = self._signatures_of(self._twins)
        runnable = None if followers & {*self._tuned_signatures} else self._tuned.runnable
        self._check(result, new, runnable, None, request)
        for key in sorted(self._signatures_of(self._reals) - {*self._tuned_signatures}):
            self._check(result, new, None, key, request._replace(data=None))
        if self._is_quantized and request.data is not None:
            report_clipping(result, self._file, new, self._options, request.data, request.fitting)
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
            if tuned is not None and not self._tuned.is_vouched_for:
                self._check_layers(result, models, tuned, request)
            clipped = (slot for slot, stored in self._stored.items() if stored.clipped)
            check_rounded_file(
                result, models, [slot.name for slot in clipped if slot not in self._fake_quantized], request
            )
        else:
            check_exact_file(result, models, request)

    def _check_layers(self, result: UpdateResult, models: Models, tuned: ExportFile, request: Request) -> None:
        """Holds the tuned model against the original's operators in floats, where no rounding can hide an edit."""
        found = UpdateResult(result.destination, 0)
        if self._options.quantization == "float":  # a fake-quant export rounds too
            in_floats = open_source(models.tuned_in_floats().path)
            shapes = self._named_options.input_shape or tuned.options.input_shape
            options = self._named_options._replace(input_shape=shapes)
            exact = models._replace(new=in_floats, tuned=tuned._replace(options=options))
            check_exact_file(found, exact, request._replace(data=None))
        if tuned.has_unknown_layers and not found.outputs:
            result.warnings.append(_LAYERS_NOT_COMPARED)

    def _is_unclamped(self, value: Value) -> bool:
        """Tells whether the tuned model lets this activation pass the range that it has in the original."""
        if self._tuned.clamps is Clamps.UNKNOWN:
            return value.origin is not None and address_of(value) in self._widened
        return self._tuned.clamps is Clamps.DROPPED

    def _models(self, new: ModelFile, tuned: ExportFile | None, options: Options, named_options: Options) -> Models:
        def stand_in(reals: Mapping[Slot, Array], name: str) -> ExportFile:
            path = self._scratch / name
            is_unclamped = self._is_unclamped if reals else lambda value: False
            write_stand_in(self._model, named_options, self._slots, reals, path, is_unclamped)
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


def _real_operands(part: Model, slots: Mapping[Constant, Slot]) -> dict[tuple[int, int], Constant]:
    """Returns the stored operands that hold real numbers, as the float32 that an export is made of."""
    reals = {
        stored: Constant.derived(DType.FLOAT32, stored.shape, _as_float32(slot), stored)
        for stored, slot in slots.items()
        if slot.quantization or stored.dtype.is_float
    }
    return {operand: reals[node.options] for operand, node in stored_operands(part).items() if node.options in reals}


def _as_float32(slot: Slot) -> Callable[[Array], Array]:
    return slot.quantization.dequantize if slot.quantization else partial(np.asarray, dtype=np.float32)


def _differs(slot: Slot, stored: Stored) -> bool:
    return stored.quantization is not slot.quantization or stored.data.tobytes() != slot.stored.numpy().tobytes()
