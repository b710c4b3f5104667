"""The structural invariants that every pass must keep."""

from tflite2tf.errors import InvalidModelError
from tflite2tf.ir.graph import Graph
from tflite2tf.ir.model import Model
from tflite2tf.text.quoting import quoted


def verify(model: Model) -> None:
    """Raises InvalidModelError unless each value is defined once, before it is used, in its own graph."""
    graphs = set(model.graphs)
    for graph in model.graphs:
        _verify_graph(graph, graphs)
    for key, signature in model.signatures.items():
        if signature.graph not in graphs:
            raise InvalidModelError(f"signature {quoted(key)}: its graph is not in the model")
        if not set(signature.inputs.values()) <= set(signature.graph.inputs):
            raise InvalidModelError(f"signature {quoted(key)}: an input is not an input of its graph")
        if not set(signature.outputs.values()) <= set(signature.graph.outputs):
            raise InvalidModelError(f"signature {quoted(key)}: an output is not an output of its graph")


def _verify_graph(graph: Graph, graphs: set[Graph]) -> None:
    defined = {*graph.inputs, *graph.variables}
    for node in graph.nodes:
        if node.graph is not graph:
            raise InvalidModelError(f"{node.place}: is in two graphs")
        for value in node.inputs:
            if value is not None and value not in defined:
                raise InvalidModelError(f"{node.place}: reads {quoted(value.name)}, which nothing defines before it")
        for value in node.outputs:
            if value in defined or value.producer is not node:
                raise InvalidModelError(f"{node.place}: its output {quoted(value.name)} has another producer")
            defined.add(value)
        if node.graphs and not graphs.issuperset(node.graphs):
            raise InvalidModelError(f"{node.place}: calls a graph that is not in the model")
    for value in graph.outputs:
        if value not in defined:
            raise InvalidModelError(f"graph {quoted(graph.name)}: nothing defines its output {quoted(value.name)}")
