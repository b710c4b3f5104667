"""The GraphDef formats."""

from pathlib import Path
from typing import Any

from tflite2tf.backends.tensorflow.program import Program, build_program
from tflite2tf.backends.tensorflow.protos import write_graph
from tflite2tf.backends.tensorflow.weights import MOST_GRAPH_BYTES
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Model
from tflite2tf.options import Options
from tflite2tf_schema.tensorflow import message


def frozen_program(model: Model, options: Options) -> Program:
    """A program with all of its weights in the graph."""
    size = sum(constant.stored_bytes for constant in {node.options for node in model.nodes() if node.op == "Const"})
    too_big = UnsupportedError(f"its weights take {size / 2**30:.1f} GiB, and a GraphDef ends at 2; write a SavedModel")
    if options.weights_dtype == "float32" and size > MOST_GRAPH_BYTES:
        raise too_big
    program = build_program(model, options)
    if program.checkpoint:
        raise too_big
    return program


def graph_def_message(program: Program) -> Any:
    graph_def = message("GraphDef")()
    write_graph(graph_def, program.nodes, program.functions)
    return graph_def


def write_graph_def(program: Program, path: Path) -> None:
    path.write_bytes(graph_def_message(program).SerializeToString(deterministic=True))


def write_graph_def_text(program: Program, path: Path) -> None:
    from google.protobuf import text_format  # only this format pays for loading it

    path.write_bytes(text_format.MessageToString(graph_def_message(program), as_utf8=False).encode())


def read_graph_def(path: Path, graph_def: Any) -> None:
    from google.protobuf import text_format

    data = path.read_bytes()
    if data.startswith(b"node {") or path.suffix.lower() == ".pbtxt":
        text_format.Parse(data, graph_def)
    else:
        graph_def.ParseFromString(data)
