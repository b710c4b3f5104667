"""TensorFlow's formats, and the bytes by which our exports in them are known."""

import re
from pathlib import Path

from tflite2tf.backends.protocol import Format
from tflite2tf.files.contents import ends_with, mapped, starts_with
from tflite2tf.files.seals import BLANK_CHECKSUM, SEAL_NAME, has_seal, is_seal_intact, seal
from tflite2tf.record.older import OPTIONS_NAME
from tflite2tf_schema.wire import field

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
_SAVED_AGAIN = b"restored_function_body"  # as TensorFlow names the functions of a model that it has loaded
_ENDINGS = {GRAPH_DEF.name: b"\x22\x03\x08\xed\x0c", GRAPH_DEF_TEXT.name: b"versions {\n  producer: 1645\n}\n"}
_SEAL_FILE = SEAL_NAME.decode()
_SEAL_FIELD = 2047  # which a GraphDef does not have, so that readers pass over it
_SAVED_MODEL_ENTRIES = {
    "saved_model.pb",
    "variables",
    "assets",
    "assets.extra",
    "fingerprint.pb",
    ".DS_Store",
    _SEAL_FILE,
}
_OWN_ENTRY = re.compile(
    rf"saved_model\.pb|fingerprint\.pb|\.DS_Store|{_SEAL_FILE}|assets|variables(/variables\.(index|data-\d+-of-\d+))?"
)


def seal_export(path: Path, format: Format) -> None:
    """Adds the checksum: to the end of a GraphDef, and to a SavedModel in a file that saving it again leaves alone."""
    blank = SEAL_NAME + b" " + BLANK_CHECKSUM
    if format is SAVED_MODEL:
        (path / _SEAL_FILE).write_bytes(blank)
        seal(path / _SEAL_FILE, _sealed_entries(path))
        return
    with path.open("ab") as stream:
        stream.writelines(field(_SEAL_FIELD, [blank]) if format is GRAPH_DEF else [b"# ", blank])
    seal(path)


def _sealed_entries(folder: Path) -> list[Path]:
    return [folder / "saved_model.pb", folder / "variables/variables.index"]  # which has each variable's checksum


def is_export(path: Path, format: Format) -> bool:
    """Returns whether we wrote it, and it has not been edited since. Format versions 1 and 2 have no seal."""
    if format is not SAVED_MODEL:
        return is_seal_intact(path) if has_seal(path) else ends_with(path, _ENDINGS[format.name])
    graph = path / "saved_model.pb"
    if not {entry.name for entry in path.iterdir()} <= _SAVED_MODEL_ENTRIES:
        return False
    if not graph.is_file() or not graph.stat().st_size:
        return False
    if (path / _SEAL_FILE).is_file():
        return is_seal_intact(path / _SEAL_FILE, _sealed_entries(path))
    if starts_with(graph, _SAVED_MODEL_START):
        return True
    # TensorFlow itself saves a trainable export, which in those versions always has its options.
    with mapped(graph) as data:
        return data.rfind(OPTIONS_NAME.encode()) >= 0 and data.rfind(_SAVED_AGAIN) < 0


def packed_file_entry(path: str, data: bytes) -> bytes:
    """Returns the line by which a SavedModel lists a file that we put into its assets.extra."""
    import hashlib  # few conversions need it

    return f"{hashlib.sha256(data).hexdigest()} {path}\n".encode(errors="surrogateescape")


def is_own_entry(folder: Path, entry: Path) -> bool:
    """Returns whether we put it there. A packed file is the user's once it is edited, or if the export lists none."""
    path = folder / entry
    if path.is_symlink():
        return False
    if entry.parts[0] == "assets.extra" and path.is_file():
        return mapped(folder / "saved_model.pb").find(packed_file_entry(entry.as_posix(), path.read_bytes())) >= 0
    return bool(_OWN_ENTRY.fullmatch(entry.as_posix()))
