"""One update, from the two files to the new one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tflite2tf.backends import BACKENDS, FORMATS
from tflite2tf.backends.tflite.writer import write_file
from tflite2tf.errors import UsageError, listed, printable
from tflite2tf.importer.compression import METADATA_NAME
from tflite2tf.importer.record import read_record
from tflite2tf.ir import Constant, DType, Model
from tflite2tf.ir.constant import Derivation
from tflite2tf.ir.copying import copy_model
from tflite2tf.planning import prepare, typed_model
from tflite2tf.runtimes.candidate import ExportFile
from tflite2tf.runtimes.tuning import TunedReader
from tflite2tf.sources import ModelFile, open_source
from tflite2tf.updating.checking import compare, float_export, report_clipping
from tflite2tf.updating.editing import Editor
from tflite2tf.updating.results import ChangedTensor, UpdateResult
from tflite2tf.updating.rounding import Stored, growth, rounded
from tflite2tf.updating.scales import Scales
from tflite2tf.updating.slots import Slot, find_slots
from tflite2tf.updating.tracing import sources_of, tuned_reals
from tflite2tf.validator.export_files import on_keras_backend
from tflite2tf.validator.validation import Request, validate_export
from tflite2tf_schema.tflite import bindings, text

_DENSER = 1.05  # a sparse tensor that has this many times its former entries is worth a warning


def _open(path: Path, original: Model) -> tuple[TunedReader, ExportFile]:
    path.stat()
    # The readers of weights by the original's own names come first: they are surer of what is theirs.
    for reader in filter(None, (backend.tuned_reader() for backend in reversed(BACKENDS))):
        if export := reader.open(path, original):
            return reader, export
    raise UsageError(f"{printable(str(path))} is not a Keras export, a trainable SavedModel or an .npz of weights")


def update_file(
    file: ModelFile,
    tuned_path: Path,
    path: Path,
    given: Mapping[str, Any],
    backend: str | None,
    request: Request,
    scratch: Path,
) -> UpdateResult:
    """`given` are conversion options, which override those that the tuned export tells."""
    model = typed_model(file)
    reader, export = _open(tuned_path, model)
    export = on_keras_backend(export, backend) if backend else export
    export = export._replace(options=export.options._replace(**given))
    slots = find_slots(model, reader)
    scales = Scales(model, slots)
    prepared = prepare(copy_model(model), export.options, FORMATS[export.format])
    tuned = reader.read(export, prepared, scratch)
    reals = tuned_reals(tuned.weights, slots)
    scales.fixed |= _rounded_in_training(prepared, slots)
    changes = {slot: stored for slot, stored in rounded(reals, scales).items() if _differs(slot, stored)}

    result = UpdateResult(path, len(tuned.weights), [_described(*change) for change in changes.items()])
    result.warnings += [*tuned.warnings, *_storage_warnings(changes)]
    if changes or file.external_files:
        _write(file, model, slots, changes, scales, result)
    else:
        path.write_bytes(file.data)
    if not reals:
        return result
    new, options = open_source(path), export.options
    is_quantized = any(value.is_quantized for graph in model.graphs for value in graph.values())
    baseline = None
    if is_quantized or any(slot.stored.dtype is not DType.FLOAT32 for slot in reals):
        baseline = validate_export(file, float_export(model, options, slots, {}, scratch / "original"), request)
    export = export if tuned.can_run else float_export(model, options, slots, reals, scratch / "tuned")
    compare(result, new, export, request, baseline)
    if is_quantized and request.data is not None:
        report_clipping(result, file, new, options, request)
    return result


def _rounded_in_training(model: Model, slots: Mapping[Constant, Slot]) -> set[Slot]:
    """A fake-quant node has kept these within their ranges, so that is what the tuned model computes with."""
    constants = (node.input(0).constant for node in model.nodes() if node.op == "FakeQuantize")
    return {
        slots[source] for each in constants if each for source in sources_of(Derivation(np.asarray, (each,)), slots)
    }


def _differs(slot: Slot, stored: Stored) -> bool:
    return stored.quantization is not slot.quantization or stored.data.tobytes() != slot.stored.numpy().tobytes()


def _is_sparse(slot: Slot) -> bool:
    return slot.stored.record is not None and slot.stored.record.sparsity is not None


def _described(slot: Slot, stored: Stored) -> ChangedTensor:
    widened = int(np.count_nonzero(growth(slot, stored.quantization) != 1))
    return ChangedTensor(
        slot.name, f"{'sparse ' * _is_sparse(slot)}{slot.stored.dtype}", stored.error, widened, stored.clipped
    )


def _storage_warnings(changes: Mapping[Slot, Stored]) -> list[str]:
    warnings = []
    if clipped := {slot.name: stored.clipped for slot, stored in changes.items() if stored.clipped}:
        warnings.append(
            f"{sum(clipped.values())} weights were clipped to a range that cannot grow, in {listed(clipped)}"
        )
    sparse = [(slot.stored.numpy(), stored.data) for slot, stored in changes.items() if _is_sparse(slot)]
    before, after = (sum(np.count_nonzero(pair[side]) for pair in sparse) for side in (0, 1))
    if after > _DENSER * before:
        warnings.append(
            f"the sparse tensors have {after:,} weights that are not zero, and had {before:,}, so the file is larger"
            " and may be slower; to keep it sparse, set those weights to zero again after each step of training"
        )
    return warnings


def _write(
    file: ModelFile,
    model: Model,
    slots: Mapping[Constant, Slot],
    changes: Mapping[Slot, Stored],
    scales: Scales,
    result: UpdateResult,
) -> None:
    editor = Editor(record := read_record(file))
    editor.store(list(slots.values()), changes, scales)
    if editor.added_tensors:
        result.notes.append(f"Added {editor.added_tensors} tensors, for weights that were equal and stored once.")
    result.warnings += [
        f"{name} is left out, as it does not cover the added tensors" for name in editor.drop_stale_metadata()
    ]
    stored = bindings.Model.GetRootAs(file.data)
    if any(text(stored.Metadata(index).Name()) == METADATA_NAME for index in range(stored.MetadataLength())):
        result.warnings.append("its tensors are no longer compressed; run TFLite Micro's compression tool again")
    if file.external_files:
        result.notes.append("The weights that the original keeps in other files are inside the new one.")
    write_file(result.destination, record, model.packed_files)
