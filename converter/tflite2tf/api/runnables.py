"""Opening what can be run: a model in any of its forms, or an export."""

import os
from pathlib import Path

from tflite2tf.api.arguments import file_of
from tflite2tf.backends import FORMATS, backend_of
from tflite2tf.containers import ModelFile, Source
from tflite2tf.errors import InvalidModelError, UsageError
from tflite2tf.exports import find_export
from tflite2tf.ir import Model
from tflite2tf.runtimes.export_file import ExportFile


def runnable_of(source: Source | Model, member: str | None) -> ModelFile | ExportFile:
    """Returns the model, or failing that the export. One that keeps TFLite's operators is a model like any other."""
    try:
        return file_of(source, member)
    except InvalidModelError:
        export = _export_at(Path(source)) if isinstance(source, str | os.PathLike) else None
        if export is None or backend_of(FORMATS[export.format]).keeps_operators:
            raise
    if member is not None:
        raise UsageError("--member applies to containers, not to an export")
    return export


def _export_at(path: Path) -> ExportFile | None:
    try:
        return find_export(path)
    except UsageError as error:
        if isinstance(error.__cause__, OSError) and not path.is_file():  # nothing, or a folder that is no export
            return None
        raise
