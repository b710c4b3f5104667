"""Flatbuffer to op graph. Every quirk of the file format ends here."""

from tflite2tf.importer.model import import_model
from tflite2tf.importer.record import read_record

__all__ = ["import_model", "read_record"]
