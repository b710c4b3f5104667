"""The format of a .tflite export."""

from tflite2tf.backends.protocol import Format

TFLITE = Format(
    "tflite",
    ".tflite",
    "TFLite model",
    {"quantization": ("exact", "float"), "builtins_only": (False, True)},
    keeps_packed_files=True,
)
