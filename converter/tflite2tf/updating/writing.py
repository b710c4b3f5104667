"""Writes the original file again, with new data in some of its slots."""

from collections.abc import Mapping

import numpy as np

from tflite2tf.backends.tflite.repairs import describe, repair
from tflite2tf.backends.tflite.writer import write_file
from tflite2tf.containers import ModelFile
from tflite2tf.importer.compression import METADATA_NAME
from tflite2tf.importer.flatbuffer import read_tables
from tflite2tf.ir import Constant, Model
from tflite2tf.text.quoting import listed
from tflite2tf.updating.editing import Editor
from tflite2tf.updating.results import ChangedTensor, UpdateResult
from tflite2tf.updating.rounding import Stored, growth
from tflite2tf.updating.scales import Scales
from tflite2tf.updating.slots import Slot
from tflite2tf_schema.tflite import bindings, text

_DENSER = 1.05  # a sparse tensor that has this many times its former entries is worth a warning


def write_changes(
    file: ModelFile,
    model: Model,
    slots: Mapping[Constant, Slot],
    changes: Mapping[Slot, Stored],
    scales: Scales,
    result: UpdateResult,
) -> None:
    """Writes the file at the result's destination, and adds to the result what the user should know of it."""
    result.changed = [_described(slot, stored) for slot, stored in changes.items()]
    result.warnings += _storage_warnings(changes)
    if not changes and not file.external_files:
        result.destination.write_bytes(file.data)
        return
    editor = Editor(record := read_tables(file))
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
    result.notes += [f"{flaw}. That is repaired." for flaw in describe(repair(record))]
    write_file(result.destination, record, model.packed_files)


def _is_sparse(slot: Slot) -> bool:
    return slot.stored.file_table is not None and slot.stored.file_table.sparsity is not None


def _described(slot: Slot, stored: Stored) -> ChangedTensor:
    widened = int(np.count_nonzero(growth(slot, stored.quantization) != 1))
    storage = f"sparse {slot.stored.dtype}" if _is_sparse(slot) else str(slot.stored.dtype)
    return ChangedTensor(slot.name, storage, stored.error, widened, stored.clipped)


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
