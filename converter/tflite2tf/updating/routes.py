"""Chooses the way back: new weights in the original's own tensors if that can be, or else a new model in its place."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tflite2tf.backends import FORMATS
from tflite2tf.backends.tflite.metadata import set_metadata
from tflite2tf.backends.tflite.opening import open_tflite
from tflite2tf.containers import ModelFile
from tflite2tf.errors import UnsupportedError
from tflite2tf.exports import read_tflite
from tflite2tf.inputs import Fitting
from tflite2tf.ir import Model
from tflite2tf.ir.copying import copy_model
from tflite2tf.planning import prepare, typed_model
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.tuning import ChangedArchitecture, TunedReader
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.text.quoting import printable
from tflite2tf.updating.changed.opening import TunedModel, from_keras, from_tflite
from tflite2tf.updating.changed.update import ChangedUpdate
from tflite2tf.updating.results import UpdateResult
from tflite2tf.updating.update import Update, open_tuned
from tflite2tf.validator.validation import Request


class Job(NamedTuple):
    file: ModelFile  # the original
    tuned: Path
    given: Mapping[str, Any]  # conversion options, which override those that the tuned model tells
    backend: str | None
    request: Request
    labels: tuple[str, ...] | None
    scratch: Path


def write_update(job: Job, path: Path) -> UpdateResult:
    if export := open_tflite(job.tuned, read_tflite):
        changed = ChangedUpdate(job.file, export.options, job.given, job.scratch)
        return changed.write(path, lambda: from_tflite(job.tuned, changed.original), job.request, job.labels)
    try:
        update = Update(job.file, job.tuned, job.given, job.backend, job.scratch)
    except ChangedArchitecture as difference:
        reader, export = open_tuned(job.tuned, typed_model(job.file))
        if not reader.can_convert(export):
            raise
        result = _write_converted(job, path, reader, export)
        result.notes.insert(0, f"{difference.problems[0]}.")
        return result
    return update.write(path, job.request, None if job.labels is None else _described(job))


def _write_converted(job: Job, path: Path, reader: TunedReader, export: ExportFile) -> UpdateResult:
    changed = ChangedUpdate(job.file, export.options, job.given, job.scratch)

    def fresh() -> Model:
        return prepare(copy_model(changed.original), changed.options, FORMATS[export.format])

    def converted() -> TunedModel:
        try:
            found = reader.convert(export, fresh, changed.input_shapes, job.scratch)
        except RuntimeFailure as failure:
            raise UnsupportedError(
                f"{printable(job.tuned.name)} cannot be converted: {printable(str(failure))}"
            ) from failure
        return from_keras(job.tuned, found, changed.original)

    return changed.write(path, converted, job.request, job.labels)


def _described(job: Job) -> Model:
    """Returns the original with its new metadata."""
    model = typed_model(job.file)
    model.warnings.clear()  # those of loading are no news here
    fitting = job.request.fitting or Fitting()
    set_metadata(
        model,
        labels=job.labels,
        mean=fitting.mean,
        std=fitting.std,
        sample_rate=fitting.sample_rate or None,
        retrained=True,
    )
    return model
