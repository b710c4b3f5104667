"""Which nodes matter beyond their outputs."""

from tflite2tf.ir import Graph, Node
from tflite2tf.ops import definition_of


def has_effects(node: Node, effects: dict[Graph, bool]) -> bool:
    """An unknown operator might do anything. `effects` remembers the answer for each subgraph."""
    if node.op == "Const":
        return False
    definition = definition_of(node)
    if definition is None or definition.has_effects or definition.updates:
        return True
    if not definition.traits.opens_resource and any(value.referent for value in node.outputs):
        return True
    for graph in node.graphs:
        if graph not in effects:
            effects[graph] = any(has_effects(inner, effects) for inner in graph.nodes)
    return any(effects[graph] for graph in node.graphs)
