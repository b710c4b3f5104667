"""The two Keras formats."""

from pathlib import Path
from typing import Any

from tflite2tf.backends.protocol import Format
from tflite2tf.options import Options
from tflite2tf.record.file_tensors import Untying


def weights_path(source: Path) -> Path:
    return source.with_suffix(".weights.npz")


_CHOICES: dict[str, tuple[Any, ...]] = {
    "quantization": ("float", "fake-quant"),
    "state": ("explicit", "reset"),
    "trainable": (False, True),  # it is, in either case
    "flat": (False, True),
}
KERAS = Format("keras", ".keras", "Keras model", _CHOICES, has_one_signature=True)
PYTHON = Format("python", ".py", "Keras source", _CHOICES, has_one_signature=True, companion=weights_path)
DEFAULT_OPTIONS = Options(quantization="float", state="explicit")
UNTYING = Untying(gates=True)
