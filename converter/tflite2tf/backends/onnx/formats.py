"""The ONNX format, and the packages that it needs."""

from importlib.util import find_spec
from pathlib import Path

from tflite2tf.backends.protocol import Format
from tflite2tf.errors import UsageError
from tflite2tf.options import CHOICES


def data_path(model: Path) -> Path:
    return model.with_name(model.name + ".data")


def require_extra(package: str = "onnx") -> None:
    if find_spec(package) is None:
        raise UsageError(f"this needs the package {package}: pip install onnx onnxruntime")


ONNX = Format(
    "onnx",
    ".onnx",
    "ONNX model",
    {"quantization": ("qdq", "exact", "float"), "state": ("explicit", "reset"), "qdq_types": CHOICES["qdq_types"]},
    keeps_packed_files=True,
    has_one_signature=True,
    companion=data_path,
)
