"""Suffixes that promise a kind of file which we do not write, and the way to get such a file."""

from pathlib import Path

from tflite2tf.containers.kinds import APP_SUFFIXES, ARCHIVE_SUFFIXES
from tflite2tf.errors import UsageError
from tflite2tf.text.quoting import printable

_OTHER_RUNTIMES = "write .onnx or a SavedModel, and give that to its own converter"
_KINDS_AND_WAYS = {
    ARCHIVE_SUFFIXES: ("an archive", "write a .tflite or another format, and pack that"),
    (".h5", ".hdf5"): ("Keras 2", "write .keras for Keras 3"),
    (".pt", ".pth", ".pte", ".pt2"): ("PyTorch", "write .py with --format torch"),
    (".safetensors",): ("a file of weights", "write .py with --format torch, which has one beside it"),
    (".gguf", ".ckpt", ".npy"): ("a file of weights", "write .npz"),
    (".ort",): ("ONNX Runtime's own format", "write .onnx"),
    (".xml",): ("OpenVINO", "write .onnx, which it reads"),
    (".mlmodel", ".mlpackage"): ("Core ML", _OTHER_RUNTIMES),
    (".json",): ("TensorFlow.js", _OTHER_RUNTIMES),
    (".engine", ".trt", ".dlc", ".rknn", ".hef"): ("compiled for an accelerator", _OTHER_RUNTIMES),
    (".mlir",): ("MLIR", _OTHER_RUNTIMES),
    (".pkl",): ("a pickle", "write .npz or .keras"),
}


def refuse_app(destination: Path) -> None:
    suffix = destination.suffix.lower()
    if suffix not in APP_SUFFIXES:
        return
    way = "write the .tflite or .task, put it in the place of the old one in the app's project, and build the app again"
    if suffix == ".apk":
        way += "; without the project, put it into a copy of the APK with `zip -0`, then run zipalign and apksigner"
    raise UsageError(
        f"{printable(destination.name)} would be an app, which tflite2tf does not write, as it must be signed again;"
        f" {way}"
    )


def refuse_foreign_suffix(destination: Path) -> None:
    """Raises UsageError if the suffix is that of a format which we do not write."""
    refuse_app(destination)
    suffix = destination.suffix.lower()
    for suffixes, (kind, way) in _KINDS_AND_WAYS.items():
        if suffix in suffixes:
            raise UsageError(f"{printable(destination.name)} would be {kind}, which tflite2tf does not write; {way}")
