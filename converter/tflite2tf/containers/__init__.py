"""Finds the bytes of a model in what the user gave: a file, bytes, a bundle, an archive or a C array.

`packing` puts a model back.
"""

from tflite2tf.containers.model_file import ModelFile
from tflite2tf.containers.opening import Contents, Source, open_contents, open_source

__all__ = ["Contents", "ModelFile", "Source", "open_contents", "open_source"]
