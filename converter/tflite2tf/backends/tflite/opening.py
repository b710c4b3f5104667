"""Knowing a .tflite export by its contents."""

from pathlib import Path

from tflite2tf.backends.tflite.formats import TFLITE
from tflite2tf.files.contents import starts_with
from tflite2tf.options import RECORD_NAME, Options
from tflite2tf.runtimes.export_file import ExportFile, ReadTflite
from tflite2tf_schema.tflite import FILE_IDENTIFIER


def open_tflite(path: Path, read_tflite: ReadTflite) -> ExportFile | None:
    if path.is_dir() or not starts_with(path, b".{4}" + FILE_IDENTIFIER):
        return None
    recorded = read_tflite(path).metadata.get(RECORD_NAME)
    options = Options.from_json(recorded.numpy().tobytes() if recorded else b"")
    return ExportFile(path.resolve(), TFLITE.name, options, {})
