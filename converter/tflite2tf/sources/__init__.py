"""Finds the bytes of a model in what the user gave."""

from tflite2tf.sources.model_file import ModelFile, Source, open_source

__all__ = ["ModelFile", "Source", "open_source"]
