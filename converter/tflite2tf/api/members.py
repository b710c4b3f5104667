"""The models in a container."""

from typing import Any

from tflite2tf.containers import Contents, Source, open_contents
from tflite2tf.errors import Tflite2tfError
from tflite2tf.importer import import_model
from tflite2tf.ir import Model


def members(source: Source | Model) -> list[str]:
    """Returns the names of the models in a container, as `member=` takes them. A plain .tflite has none."""
    if isinstance(source, Model):
        return []
    contents = open_contents(source)
    return list(contents.members) if contents.is_container else []


def describe_member(contents: Contents, name: str) -> dict[str, Any]:
    """What `inspect` lists of one model among several. One that cannot be read has only its `error` and `status`."""
    try:
        file = contents.members[name]()
        model = import_model(file)
    except Tflite2tfError as error:
        return {"name": name, "error": str(error), "status": error.exit_status}
    return {
        "name": name,
        "bytes": len(file.data) + sum(map(len, file.external_files.values())),
        "operators": sum(node.op != "Const" for node in model.nodes()),
        "signatures": list(model.signatures),
        "packed_files": {packed: blob.size for packed, blob in model.packed_files.items()},
        "error": None,
        "status": 0,
    }
