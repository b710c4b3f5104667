"""Prepares an op graph for the writer, if it is made of parts of several files."""

from tflite2tf.ir import Constant, Model


def forget_places(model: Model) -> None:
    """Has every tensor, buffer and operator code written anew. The entry graphs' inputs keep their default sizes."""
    model.file_table = None
    entries = [signature.graph for signature in model.signatures.values()]
    inputs = {value for graph in entries for value in graph.inputs}
    constants: dict[Constant, Constant] = {}
    for graph in model.graphs:
        if graph not in entries:
            graph.origin = graph.file_table = None
        for value in (*graph.values(), *(each for node in graph.nodes for each in node.intermediates)):
            origin = value.origin if value in inputs else None
            value.origin = origin and origin._replace(subgraph=-1, file_table=None)
            if not value.is_quantized:
                value.quantization = None
        for node in graph.nodes:
            node.position = None
            node.implied_operand = None
            if node.op == "Const":
                stored = node.options
                node.options = constants.setdefault(stored, Constant(stored.dtype, stored.shape, stored.numpy))
