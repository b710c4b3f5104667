"""What a file is if it is not a TFLite model, and what to do about it."""

import re
from pathlib import Path

from tflite2tf.containers.kinds import MODEL_SUFFIXES, Kind, kind_of
from tflite2tf.text.quoting import listed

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
    rb"\x89HDF\r\n": f"a Keras HDF5 (.h5) file, {_LOAD_IN_KERAS}",
    rb"GGUF": "a GGUF model, not a TFLite one; get the model's .tflite file",
    rb"\xff\xfe.\0|\xfe\xff\0": "UTF-16 text, as PowerShell's > writes; if it has a C array, save it as UTF-8",
    rb"BZh\d|\xfd7zXZ|7z\xbc\xaf|\x28\xb5\x2f\xfd|Rar!": "a compressed archive; unpack it and pass the model inside",
    rb"\x08\x01\x12[\x80-\xff]{0,4}[\x00-\x7f]\x0a": "part of a SavedModel, " + _LOAD_SAVED_MODEL.format("its folder"),
    rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a]": "an ONNX model, not a TFLite one; convert it with onnx2tf",
    rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f]\x0a[^\x00].{1,300}?\x12|\s*node \{": _GRAPH_DEF,
    rb"(\xef\xbb\xbf)?0{4,}: [0-9a-fA-F]{2}": "a hex listing; `xxd -r FILE model.tflite` makes a model of it",
    rb"[0-9a-fA-F]{8}54464[cC]33": "a plain hex listing; `xxd -r -p FILE model.tflite` makes a model of it",
    rb"\0{8}": "not a TFLite model: it starts with zeros, as an unfinished download does; download it again",
    rb".{1,7}\Z": "too short to be a model; download it again",
    rb"[\t\n\r\x20-\x7e\x80-\xf4]+\Z": "a text file, and has no C array that holds a TFLite model",
}
_ARCHIVES = {
    Kind.ZIP: "zip archive",
    Kind.TAR: "tar archive",
    Kind.GZIP: "gzip archive",
    Kind.LITERTLM: "LiteRT-LM bundle",
}


def describe_file(head: bytes) -> str:
    """Completes the sentence `FILE is ...`."""
    found = (advice for pattern, advice in _KINDS.items() if re.match(pattern, head, re.DOTALL))
    return next(found, "not a TFLite model: it lacks the identifier TFL3; pass a .tflite file")


def describe_archive(head: bytes, names: list[str]) -> str | None:
    """The same for an archive that holds these files, and no model. None if the file is no archive."""
    if kind_of(head) not in _ARCHIVES:
        return None
    if "config.json" in names and "metadata.json" in names:
        return f"a Keras (.keras) model, {_LOAD_IN_KERAS}"
    if any(name.endswith("data.pkl") for name in names):
        return "a PyTorch file, not a TFLite model; get the model's .tflite file"
    if any(name.endswith("saved_model.pb") for name in names):
        return "an archive of a SavedModel, " + _LOAD_SAVED_MODEL.format("its unpacked folder")
    others = f" ({listed(names)})" if names else ""
    return f"a {_ARCHIVES[kind_of(head)]} without a .tflite file{others}; pass the model's file"


def describe_folder(folder: Path) -> str:
    if (folder / "saved_model.pb").exists() or (folder / "saved_model.pbtxt").exists():
        return "a SavedModel, " + _LOAD_SAVED_MODEL.format("it")
    if models := sorted(path.name for path in folder.glob("*") if path.suffix.lower() in MODEL_SUFFIXES):
        return f"a folder; pass one of the models in it: {listed(models)}"
    return "a folder that has no .tflite files; pass the model's file"
