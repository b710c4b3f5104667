"""Orders operators as a person would write them: the main path first, and a side branch just before it is needed.

>>> model = parse('''
... x = input float32[2]
... side = NEG(x)
... a = ABS(x)
... b = SIN(a)
... y = ADD(side, b)
... ''')
>>> operators(in_reading_order(model))
['ABS', 'SIN', 'NEG', 'ADD']
"""

from tflite2tf.analyses.effects import has_effects
from tflite2tf.ir import Graph, Model, Node
from tflite2tf.passes.rewriting.nodes import entry_graphs


def in_reading_order(model: Model) -> Model:
    for graph in entry_graphs(model):
        if not any(has_effects(node, {}) for node in graph.nodes):  # which would have to keep their order
            graph.nodes = _ordered(graph)
    return model


def _ordered(graph: Graph) -> list[Node]:
    depths: dict[Node, int] = {}
    for node in graph.nodes:
        depths[node] = 1 + max((depths[source] for source in _sources(node, depths)), default=-(node.op == "Const"))
    ordered: dict[Node, None] = {}
    ends = [value.producer for value in graph.outputs if value.producer in depths]
    pending = [*reversed(graph.nodes), *filter(None, reversed(ends))]
    while pending:
        waiting = [source for source in _sources(pending[-1], depths) if source not in ordered]
        if waiting:
            pending.append(max(waiting, key=depths.__getitem__))
        else:
            ordered.setdefault(pending.pop())
    return list(ordered)


def _sources(node: Node, known: dict[Node, int]) -> list[Node]:
    return [value.producer for value in node.operands if value.producer and value.producer in known]
