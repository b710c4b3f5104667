"""Which class of session runs an export."""

from tflite2tf.backends import FORMATS, backend_of
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.export_session import ExportSession


def session_class_of(export: ExportFile) -> type[ExportSession]:
    found = backend_of(FORMATS[export.format]).runner()
    assert found is not None  # a back end opens only what it can run
    return found
