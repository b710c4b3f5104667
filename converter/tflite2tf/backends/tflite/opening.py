"""Knowing a .tflite export by its contents."""

from pathlib import Path

from tflite2tf.backends.tflite.formats import TFLITE
from tflite2tf.files.contents import starts_with
from tflite2tf.record.finding import record_in_metadata
from tflite2tf.runtimes.export_file import ExportFile, ReadTflite
from tflite2tf_schema.tflite import FILE_IDENTIFIER


def open_tflite(path: Path, read_tflite: ReadTflite) -> ExportFile | None:
    if path.is_dir() or not starts_with(path, b".{4}" + FILE_IDENTIFIER):
        return None
    return ExportFile.of(path, TFLITE.name, record_in_metadata(read_tflite(path).metadata))
