"""What a file is if it is not a TFLite model, and what to do about it."""

import io
import re
import zipfile
from pathlib import Path

from tflite2tf.errors import quoted

_MOST_LISTED = 12
_UNPACK = "unpack it and pass the .tflite file inside"
_LOAD_IN_KERAS = "which needs no conversion; load it with keras.models.load_model"
_LOAD_SAVED_MODEL = "which is TensorFlow already; load {} with tf.saved_model.load"
_GRAPH_DEF = "a TensorFlow GraphDef, which needs no conversion; load it with tf.graph_util.import_graph_def"

# Patterns for the start of a file. Protobuf has no magic number, but each message opens with known fields.
_KINDS = {
    rb"\Z": "empty; download or copy it again",
    rb"version https://git-lfs": "a Git LFS pointer, not the model itself; run `git lfs pull` in its repository",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|meta|script|\?xml|!--)": (
        "a saved web page, not a model; download the file itself, by its raw or download link"
    ),
    rb"LITERTLM": "a LiteRT-LM bundle; extract its .tflite sections with LiteRT-LM's tools and pass those",
    rb"\x89HDF\r\n": f"a Keras HDF5 (.h5) file, {_LOAD_IN_KERAS}",
    rb"GGUF": "a GGUF model, not a TFLite one; get the model's .tflite file",
    rb"\x1f\x8b": f"a gzip archive; {_UNPACK}",
    rb"BZh\d|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd|Rar!": f"a compressed archive; {_UNPACK}",
    rb".{257}ustar": f"a tar archive; {_UNPACK}",
    rb"\x08\x01\x12[\x80-\xff]{0,4}[\x00-\x7f]\x0a": "part of a SavedModel, " + _LOAD_SAVED_MODEL.format("its folder"),
    rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a]": "an ONNX model, not a TFLite one; convert it with onnx2tf",
    rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f]\x0a[^\x00].{1,300}?\x12|\s*node \{": _GRAPH_DEF,
    rb"\0{8}": "not a TFLite model: it starts with zeros, as an unfinished download does; download it again",
    rb".{1,7}\Z": "too short to be a model; download it again",
    rb"[\t\n\r\x20-\x7e\x80-\xf4]+\Z": "a text file, not a TFLite model; pass the .tflite file itself",
}


def describe_file(head: bytes, source: Path | bytes) -> str:
    """Completes the sentence `FILE is ...`."""
    if re.match(rb"\0{0,8}PK(\x03\x04|\x05\x06)", head):  # MediaPipe pads the start, to align the models
        return _describe_zip(source)
    found = (advice for pattern, advice in _KINDS.items() if re.match(pattern, head, re.DOTALL))
    return next(found, "not a TFLite model: it lacks the identifier TFL3; pass a .tflite file")


def describe_folder(folder: Path) -> str:
    if (folder / "saved_model.pb").exists() or (folder / "saved_model.pbtxt").exists():
        return "a SavedModel, " + _LOAD_SAVED_MODEL.format("it")
    if models := sorted(path.name for path in folder.glob("*.tflite")):
        return f"a folder; pass one of the models in it: {_listed(models)}"
    return "a folder that has no .tflite files; pass the model's file"


def _describe_zip(source: Path | bytes) -> str:
    try:
        with zipfile.ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source) as archive:
            names = archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
        return "a zip archive or .task bundle that is cut short; download it again, then unzip its models"
    is_task = isinstance(source, Path) and source.suffix.lower() == ".task"
    # A bundle for a language model names its members by their roles.
    if models := [name for name in names if name.lower().endswith((".tflite", ".task")) or name.startswith("TF_LITE")]:
        kind = "MediaPipe .task bundle" if is_task else "zip archive"
        return f"a {kind}; unzip it and pass the models inside: {_listed(models)}"
    if "config.json" in names and "metadata.json" in names:
        return f"a Keras (.keras) model, {_LOAD_IN_KERAS}"
    if any(name.endswith("data.pkl") for name in names):
        return "a PyTorch file, not a TFLite model; get the model's .tflite file"
    return f"a zip archive without a .tflite file ({_listed(names) or 'it is empty'}); pass the model's file"


def _listed(names: list[str]) -> str:
    more = [f"and {len(names) - _MOST_LISTED} more"] * (len(names) > _MOST_LISTED)
    return ", ".join([*map(quoted, names[:_MOST_LISTED]), *more])
