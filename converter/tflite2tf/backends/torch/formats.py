"""The PyTorch format."""

from pathlib import Path
from typing import Any

from tflite2tf.backends.protocol import Format
from tflite2tf.options import Options
from tflite2tf.record.file_tensors import Untying


def weights_path(source: Path) -> Path:
    return source.with_suffix(".safetensors")


_CHOICES: dict[str, tuple[Any, ...]] = {
    "quantization": ("float", "fake-quant"),
    "state": ("explicit", "reset"),
    "trainable": (False, True),  # it is, in either case
    "channels_first": (True, False),
}
TORCH = Format("torch", ".py", "PyTorch source", _CHOICES, has_one_signature=True, companion=weights_path)
DEFAULT_OPTIONS = Options(quantization="float", state="explicit", channels_first=True)
UNTYING = Untying(gates=True)
