"""Finding the back end that can run an export."""

from pathlib import Path

from tflite2tf.backends import BACKENDS, FORMATS, backend_of, format_of
from tflite2tf.containers import open_source
from tflite2tf.errors import UsageError
from tflite2tf.importer import import_model
from tflite2tf.ir import Model
from tflite2tf.options import KERAS_BACKENDS
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.export_session import ExportSession
from tflite2tf.text.quoting import printable


def read_tflite(source: Path | bytes) -> Model:
    return import_model(open_source(source))


def find_export(path: Path) -> ExportFile | None:
    """Returns the export, if it is one. The suffix says which back end is asked first, but the contents decide."""
    backends = dict.fromkeys([backend_of(format_of(path)), *BACKENDS])
    try:
        return next(filter(None, (backend.open(path, read_tflite) for backend in backends)), None)
    except OSError as error:
        raise UsageError(f"cannot read {printable(str(error.filename))}: {error.strerror}") from error


def open_export(path: Path) -> ExportFile:
    export = find_export(path)
    if export is None:
        titles = [format.title for backend in BACKENDS if backend.session_class() for format in backend.formats]
        raise UsageError(f"{printable(str(path))} is not a {', '.join(titles[:-1])} or {titles[-1]}")
    return export


def session_class_of(export: ExportFile) -> type[ExportSession]:
    found = backend_of(FORMATS[export.format]).session_class()
    assert found is not None  # a back end opens only what it can run
    return found


def on_keras_backend(export: ExportFile, name: str) -> ExportFile:
    if name not in KERAS_BACKENDS:
        raise UsageError(f"backend must be one of {', '.join(KERAS_BACKENDS)}, not {name!r}")
    if export.keras_backend is None:
        raise UsageError(f"--backend applies to Keras exports, not to {export.format}")
    return export._replace(keras_backend=name)
