"""The type that `Backend.runner` gives."""

from tflite2tf.runtimes.export_session import ExportSession

Runner = type[ExportSession]
