"""Knowing a SavedModel or a GraphDef by its contents."""

from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from tflite2tf.backends.tensorflow.formats import GRAPH_DEF, SAVED_MODEL
from tflite2tf.backends.tensorflow.graph_def import read_graph_def
from tflite2tf.backends.tensorflow.recording import record_in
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
    if not graph_def.node:
        return None
    return ExportFile.of(path, GRAPH_DEF.name, record_in(graph_def), _contents(path, graph_def, None))


def open_saved_model(folder: Path) -> ExportFile:
    meta_graph = message("SavedModel").FromString((folder / "saved_model.pb").read_bytes()).meta_graphs[0]
    record = record_in(meta_graph.graph_def, meta_graph.object_graph_def.nodes)
    contents = _contents(folder, meta_graph.graph_def, meta_graph.signature_def)
    return ExportFile.of(folder, SAVED_MODEL.name, record, contents)


def _contents(path: Path, graph_def: Any, signatures: Any) -> GraphContents:
    has_checkpoint = (path / "variables" / "variables.index").exists()
    return GraphContents(frozenset(node.name for node in graph_def.node), signatures, has_checkpoint)
