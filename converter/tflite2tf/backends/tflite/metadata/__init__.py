"""Writes TFLITE_METADATA and its packed files. The functions edit an op graph, and add to its notes and warnings."""

from tflite2tf.backends.tflite.metadata.describing import set_metadata
from tflite2tf.backends.tflite.metadata.following import follow_edits

__all__ = ["follow_edits", "set_metadata"]
