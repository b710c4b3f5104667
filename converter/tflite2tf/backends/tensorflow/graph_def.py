"""The GraphDef formats."""

from pathlib import Path
from typing import Any

from tflite2tf.backends.tensorflow.program import Program, build_program, too_big
from tflite2tf.backends.tensorflow.protos import graph_parts, write_graph
from tflite2tf.backends.tensorflow.streaming import write_parts
from tflite2tf.backends.tensorflow.weights import MOST_GRAPH_BYTES
from tflite2tf.ir import Model
from tflite2tf.options import Options
from tflite2tf_schema.tensorflow import message


def frozen_program(model: Model, options: Options) -> Program:
    """A program with all of its weights in the graph."""
    size = sum(constant.stored_bytes for constant in {node.options for node in model.nodes() if node.op == "Const"})
    if options.weights_dtype == "float32" and size > MOST_GRAPH_BYTES:
        raise too_big(size, frozen=True)
    return build_program(model, options, frozen=True)


def graph_def_message(program: Program) -> Any:
    graph_def = message("GraphDef")()
    write_graph(graph_def, program.nodes, program.functions)
    return graph_def


def write_graph_def(program: Program, path: Path) -> None:
    write_parts(graph_parts(program.nodes, program.functions), path)


def write_graph_def_text(program: Program, path: Path) -> None:
    from google.protobuf import text_format  # only this format pays for loading it

    with path.open("wb") as stream:
        for node in program.nodes:
            write_graph(single := message("GraphDef")(), [node], [])
            single.ClearField("versions")
            stream.write(text_format.MessageToBytes(single, as_utf8=False))
        write_graph(rest := message("GraphDef")(), [], program.functions)
        stream.write(text_format.MessageToBytes(rest, as_utf8=False))


def read_graph_def(path: Path, graph_def: Any) -> None:
    from google.protobuf import text_format

    data = path.read_bytes()
    if data.startswith(b"node {") or path.suffix.lower() == ".pbtxt":
        text_format.Parse(data, graph_def)
    else:
        graph_def.ParseFromString(data)
