"""Knowing a PyTorch export by its contents."""

from pathlib import Path

from tflite2tf.backends.source.opening import framework_of
from tflite2tf.backends.torch.formats import DEFAULT_OPTIONS, TORCH, weights_path
from tflite2tf.backends.torch.weights import is_safetensors, read_arrays, record_in
from tflite2tf.errors import UsageError
from tflite2tf.record.format import Record
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.text.quoting import printable


def is_source(path: Path) -> bool:
    return framework_of(path) == "torch"


def open_torch(path: Path) -> ExportFile | None:
    if path.suffix.lower() == ".safetensors" and is_safetensors(path):
        raise UsageError(f"{printable(path.name)} holds only weights; give the .py file that they lie beside")
    if not is_source(path):
        return None
    weights = weights_path(path.resolve())
    record = record_in(read_arrays(weights)) if is_safetensors(weights) else None
    return ExportFile.of(path, TORCH.name, record or Record(DEFAULT_OPTIONS))
