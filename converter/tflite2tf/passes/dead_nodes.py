"""Removes the nodes, variables and subgraphs that no output and no effect depends on.

>>> model = parse('''
... x = input float32[2]
... unused = ABS(x)
... y = NEG(x)
... return y
... ''')
>>> operators(remove_dead_nodes(model))
['NEG']
"""

from tflite2tf.analyses.effects import has_effects
from tflite2tf.ir import Graph, Model, Value


def remove_dead_nodes(model: Model) -> Model:
    effects: dict[Graph, bool] = {}
    for graph in model.graphs:
        _prune(graph, effects)
    used = {graph for signature in model.signatures.values() for graph in signature.graph.reachable()}
    model.graphs = [graph for graph in model.graphs if graph in used]
    return model


def _prune(graph: Graph, effects: dict[Graph, bool]) -> None:
    needed: set[Value | None] = set(graph.outputs)
    kept = []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs) or has_effects(node, effects):
            kept.append(node)
            needed.update(node.inputs)
            needed.update(value.referent for value in node.outputs)
    graph.nodes = kept[::-1]
    graph.variables = [variable for variable in graph.variables if variable in needed]
