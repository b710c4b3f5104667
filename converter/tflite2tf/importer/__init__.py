"""Flatbuffer to op graph. Every quirk of the file format ends here."""

from tflite2tf.importer.model import import_model

__all__ = ["import_model"]
