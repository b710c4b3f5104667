"""Writes the original file again, with new data in some of its slots."""

from collections.abc import Mapping

import numpy as np

from tflite2tf.backends.tflite.writer import TfliteWriter
from tflite2tf.containers import ModelFile
from tflite2tf.importer import import_model
from tflite2tf.ir import Constant, Model
from tflite2tf.passes.slots import Slot
from tflite2tf.text.quoting import listed
from tflite2tf.updating.editing import Editor
from tflite2tf.updating.results import ChangedTensor, UpdateResult
from tflite2tf.updating.rounding import Stored, growth
from tflite2tf.updating.scales import Scales

_DENSER = 1.05  # a sparse tensor that has this many times its former entries is worth a warning


def write_changes(
    file: ModelFile,
    model: Model,
    slots: Mapping[Constant, Slot],
    changes: Mapping[Slot, Stored],
    scales: Scales,
    result: UpdateResult,
    described: Model | None,
) -> None:
    """Writes the file at the result's destination, and adds to the result what the user should know of it.

    `described` is the original with other metadata and packed files, if the new file is to have those.
    """
    result.changed = [_described(slot, stored) for slot, stored in changes.items()]
    result.warnings += _storage_warnings(changes)
    if not changes and not file.external_files and described is None:
        result.destination.write_bytes(file.data)
        return
    edited = import_model(file)
    Editor(edited).store(list(slots.values()), changes, scales)
    if described is not None:
        edited.metadata = described.metadata
        edited.packed_files = described.packed_files
        result.notes += described.notes
        result.warnings += described.warnings
    writer = TfliteWriter(edited, in_place=True)
    writer.write(result.destination)

    if writer.added_tensors:
        result.notes.append(f"Added {writer.added_tensors} tensors, for weights that were equal and stored once.")
    for name in writer.dropped_metadata:
        result.warnings.append(f"{name} is left out, as it does not cover the added tensors")
    if model.was_compressed:
        result.warnings.append("its tensors are no longer compressed; run TFLite Micro's compression tool again")
    if file.external_files:
        result.notes.append("The weights that the original keeps in other files are inside the new one.")
    result.notes += writer.repair_notes


def _is_sparse(slot: Slot) -> bool:
    return slot.places[0].value.is_stored_sparse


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
