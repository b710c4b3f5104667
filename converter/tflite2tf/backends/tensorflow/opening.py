"""Knowing a SavedModel or a GraphDef by its contents."""

from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from tflite2tf.backends.tensorflow.card import CARD_ATTR
from tflite2tf.backends.tensorflow.formats import GRAPH_DEF, SAVED_MODEL
from tflite2tf.backends.tensorflow.graph_def import read_graph_def
from tflite2tf.backends.tensorflow.program import OPTIONS_ATTR
from tflite2tf.cards import card_from_json
from tflite2tf.options import Options
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf_schema.tensorflow import message


class GraphContents(NamedTuple):
    nodes: frozenset[str]
    signatures: Any  # a SavedModel's own SignatureDefs, or None
    has_checkpoint: bool


def open_tensorflow(path: Path) -> ExportFile | None:
    path = path.parent if path.name == "saved_model.pb" else path
    try:
        if path.is_dir():
            return open_saved_model(path)
        graph_def = message("GraphDef")()
        read_graph_def(path, graph_def)
    except (DecodeError, text_format.ParseError, UnicodeDecodeError, IndexError):
        return None
    return _from_graph(path, GRAPH_DEF.name, graph_def, None) if graph_def.node else None


def open_saved_model(folder: Path) -> ExportFile:
    meta_graph = message("SavedModel").FromString((folder / "saved_model.pb").read_bytes()).meta_graphs[0]
    return _from_graph(folder, SAVED_MODEL.name, meta_graph.graph_def, meta_graph.signature_def)


def _from_graph(path: Path, format: str, graph_def: Any, signatures: Any) -> ExportFile:
    recorded = next((node.attr[OPTIONS_ATTR].s for node in graph_def.node if OPTIONS_ATTR in node.attr), b"")
    card = card_from_json(next((node.attr[CARD_ATTR].s for node in graph_def.node if CARD_ATTR in node.attr), b""))
    nodes = frozenset(node.name for node in graph_def.node)
    has_checkpoint = (path / "variables" / "variables.index").exists()
    return ExportFile(
        path.resolve(), format, Options.from_json(recorded), card, GraphContents(nodes, signatures, has_checkpoint)
    )
