"""Which values can differ from call to call at one size of the inputs."""

from tflite2tf.ir import Graph, Value
from tflite2tf.ops import traits_of


def data_dependent(graph: Graph) -> set[Value]:
    found = set(graph.inputs)
    for node in graph.nodes:
        if not found.isdisjoint(node.operands) and not traits_of(node).reads_only_shape:
            found.update(node.outputs)
    return found
