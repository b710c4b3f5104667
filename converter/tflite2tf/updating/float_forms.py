"""A model in floats, with or without the clamps that only mark the ends of its calibrated ranges."""

from collections.abc import Callable

from tflite2tf.backends.tflite.formats import TFLITE
from tflite2tf.ir import Graph, Model, Node, Value
from tflite2tf.options import Options
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.pipeline import inline, simplify
from tflite2tf.planning import prepare


def float_form(model: Model, options: Options | None = None) -> Model:
    """Rewrites a typed model in place. Its weights become dense float32, and each range becomes a clamp."""
    options = (options or Options())._replace(quantization="float")
    return simplify(inline(prepare(model, options, TFLITE)))


def drop_range_clamps(model: Model, is_wanted: Callable[[Value], bool] = lambda value: True) -> Model:
    """Takes out of a float form the clamps of these former activations. One that stands for a ReLU or ReLU6 stays."""
    for graph in model.graphs:
        for node in reversed(list(graph.nodes)):
            if _marks_a_range(node) and is_wanted(node.output):
                bypass(node)
        drop_bypassed(graph)
    return remove_dead_nodes(model)


def bypass(node: Node) -> None:
    """Has the operator before this one give its result. `drop_bypassed` then takes many such nodes out at once."""
    source = node.input(0)
    before = source.producer
    assert before is not None
    node.leave_graph()
    before.outputs[before.outputs.index(source)] = node.output


def drop_bypassed(graph: Graph) -> None:
    graph.nodes = [node for node in graph.nodes if node.graph is graph]


def _marks_a_range(node: Node) -> bool:
    is_added = node.op in ("MAXIMUM", "MINIMUM") and node.position is None
    return is_added and node.input(0).producer is not None and node.input(0).only_reader is node
