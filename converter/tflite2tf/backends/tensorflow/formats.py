"""TensorFlow's formats, and the bytes by which our exports in them are known."""

import re
from pathlib import Path

from tflite2tf.backends.record import Format
from tflite2tf.files.contents import ends_with, mapped, starts_with
from tflite2tf.options import RECORD_NAME

_CHOICES = {
    "quantization": ("exact", "float", "fake-quant"),
    "state": ("keep", "reset", "explicit"),
    "weights_dtype": ("float32", "float16", "bfloat16"),
}
SAVED_MODEL = Format("savedmodel", "", "SavedModel", {**_CHOICES, "trainable": (False, True)}, keeps_packed_files=True)
GRAPH_DEF = Format("graphdef", ".pb", "GraphDef", _CHOICES)
GRAPH_DEF_TEXT = Format("pbtxt", ".pbtxt", "text GraphDef", _CHOICES)

# TensorFlow's own files also record its version, or a least consumer.
_SAVED_MODEL_START = rb"\x08\x01\x12[\x80-\xff]*[\x00-\x7f]\x0a\x09\x22\x05serve\x38\x01"
_ENDINGS = {GRAPH_DEF.name: b"\x22\x03\x08\xed\x0c", GRAPH_DEF_TEXT.name: b"versions {\n  producer: 1645\n}\n"}
_SAVED_MODEL_ENTRIES = {"saved_model.pb", "variables", "assets", "assets.extra", "fingerprint.pb", ".DS_Store"}
_OWN_ENTRY = re.compile(
    r"saved_model\.pb|fingerprint\.pb|\.DS_Store|assets|variables(/variables\.(index|data-\d+-of-\d+))?"
)


def is_export(path: Path, format: Format) -> bool:
    if format is not SAVED_MODEL:
        return ends_with(path, _ENDINGS[format.name])
    graph = path / "saved_model.pb"
    if not {entry.name for entry in path.iterdir()} <= _SAVED_MODEL_ENTRIES:
        return False
    if not graph.is_file() or not graph.stat().st_size:
        return False
    # TensorFlow itself saves a trainable export, which always has the record of its options.
    return starts_with(graph, _SAVED_MODEL_START) or mapped(graph).rfind(RECORD_NAME.encode()) >= 0


def packed_file_entry(path: str, data: bytes) -> bytes:
    """How a SavedModel lists a file that we put into its assets.extra."""
    import hashlib  # few conversions need it

    return f"{hashlib.sha256(data).hexdigest()} {path}\n".encode(errors="surrogateescape")


def is_own_entry(folder: Path, entry: Path) -> bool:
    """A packed file that the user has edited is theirs, and so is any in an export that has no list of them."""
    path = folder / entry
    if path.is_symlink():
        return False
    if entry.parts[0] == "assets.extra" and path.is_file():
        return mapped(folder / "saved_model.pb").find(packed_file_entry(entry.as_posix(), path.read_bytes())) >= 0
    return bool(_OWN_ENTRY.fullmatch(entry.as_posix()))
