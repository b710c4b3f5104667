"""Knowing a Keras export by its contents."""

import shutil
from pathlib import Path

from tflite2tf.backends.keras.archives import has_own_classes, is_unedited_source, record_in
from tflite2tf.backends.keras.formats import DEFAULT_OPTIONS, KERAS, PYTHON, weights_path
from tflite2tf.backends.source.opening import framework_of
from tflite2tf.errors import UsageError
from tflite2tf.files.archives import member_names
from tflite2tf.options import KERAS_BACKENDS
from tflite2tf.record.format import Record
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.text.quoting import printable


def open_keras(path: Path) -> ExportFile | None:
    if {"config.json", "metadata.json"} <= set(member_names(path)):
        format = PYTHON if has_own_classes(path) else KERAS  # as a source's model has, once it is saved
        record = record_in(path)
    elif is_source(path):
        format = PYTHON
        record = record_in(weights_path(path.resolve()))
    elif path.suffix.lower() != PYTHON.suffix and path.is_file() and is_unedited_source(path, weights_path(path)):
        raise UsageError(f"{printable(path.name)} is Keras source, which is only run if its name ends in .py")
    else:
        return None
    return ExportFile.of(path, format.name, record or Record(DEFAULT_OPTIONS))._replace(keras_backend=KERAS_BACKENDS[0])


def loadable_path(path: Path, scratch: Path) -> Path:
    """Returns the path, or that of a copy with the suffix that Keras insists on."""
    return path if is_source(path) or path.suffix == KERAS.suffix else Path(shutil.copy(path, scratch / "export.keras"))


def is_source(path: Path) -> bool:
    return framework_of(path) == "keras"
