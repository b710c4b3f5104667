"""Suffixes that promise a kind of file which we do not write, and the way to get such a file."""

from pathlib import Path

from tflite2tf.containers.kinds import ARCHIVE_SUFFIXES, SOURCE_SUFFIXES
from tflite2tf.errors import UsageError
from tflite2tf.text.quoting import printable

_OTHER_RUNTIMES = "write .onnx or a SavedModel, and give that to its own converter"
_KINDS_AND_WAYS = {
    SOURCE_SUFFIXES: ("C source", "write a .tflite, and run `xxd -i` on it"),
    (".task",): ("a MediaPipe bundle", "write a .tflite, and put it into a copy of the bundle with `zip -0`"),
    (".litertlm",): ("a LiteRT-LM bundle", "write a .tflite, and pack it with litert-lm-builder"),
    ARCHIVE_SUFFIXES: ("an archive", "write a .tflite or another format, and pack that"),
    (".h5", ".hdf5"): ("Keras 2", "write .keras for Keras 3"),
    (".pt", ".pth", ".pte", ".pt2"): ("PyTorch", "write .py, which on Keras's torch back end is a torch.nn.Module"),
    (".safetensors", ".gguf", ".ckpt", ".npy"): ("a file of weights", "write .npz"),
    (".ort",): ("ONNX Runtime's own format", "write .onnx"),
    (".xml",): ("OpenVINO", "write .onnx, which it reads"),
    (".mlmodel", ".mlpackage"): ("Core ML", _OTHER_RUNTIMES),
    (".json",): ("TensorFlow.js", _OTHER_RUNTIMES),
    (".engine", ".trt", ".dlc", ".rknn", ".hef"): ("compiled for an accelerator", _OTHER_RUNTIMES),
    (".mlir",): ("MLIR", _OTHER_RUNTIMES),
    (".pkl",): ("a pickle", "write .npz or .keras"),
}


def refuse_foreign_suffix(destination: Path) -> None:
    """Raises UsageError if the suffix is that of a format which we do not write."""
    suffix = destination.suffix.lower()
    for suffixes, (kind, way) in _KINDS_AND_WAYS.items():
        if suffix in suffixes:
            raise UsageError(f"{printable(destination.name)} would be {kind}, which tflite2tf does not write; {way}")
