"""Makes a constant that a loop only carries a constant of the loop's body and condition.

Converters of 2020 passed everything to a loop as a variable: its limit, its step, and even the axis of a SPLIT.

>>> model = counting_loop(step=2, limit=6)
>>> [len(node.inputs) for node in model.nodes() if node.op == "WHILE"]
[3]
>>> [len(node.inputs) for node in inline_loop_constants(model).nodes() if node.op == "WHILE"]
[1]

Float32 weights are still handed in. Raising and training follow them into the loop, and know by the one tensor outside
it which other layers share them.
"""

from collections import Counter

from tflite2tf.analyses.parameters import parameters
from tflite2tf.ir import Graph, Model, Node, Value
from tflite2tf.ir.copying import copy_graph
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.pipeline import infer_types


def inline_loop_constants(model: Model, *, weights_too: bool = False) -> Model:
    """Repeats, because a constant of a loop's body may be an operand of a loop inside it."""
    while _inline_once(model, set() if weights_too else parameters(model)):
        infer_types(remove_dead_nodes(model))
    return model


def _inline_once(model: Model, weights: set[Value]) -> bool:
    callers = Counter(graph for node in model.nodes() for graph in node.graphs)
    has_changed = False
    for graph in list(model.graphs):
        nodes: list[Node] = []
        for node in graph.nodes:
            places = _carried_constants(node, weights) if node.op == "WHILE" else []
            if places:
                node.graphs = tuple(_unshared(model, callee, callers) for callee in node.graphs)
                nodes += _inline(node, places)
                has_changed = True
            nodes.append(node)
        graph.nodes = nodes
    return has_changed


def _carried_constants(loop: Node, weights: set[Value]) -> list[int]:
    """Returns the places of the variables that start as a constant, and that the body hands on as they are."""
    body = loop.graphs[1]
    return [
        place
        for place, (given, first, last) in enumerate(zip(loop.operands, body.inputs, body.outputs))
        if given.constant is not None and first is last and given not in weights
    ]


def _unshared(model: Model, graph: Graph, callers: Counter[Graph]) -> Graph:
    """Returns the subgraph, or a copy of it if another operator calls it too."""
    if callers[graph] == 1:
        return graph
    callers[graph] -= 1
    callers.update(callee for node in graph.nodes for callee in node.graphs)
    model.graphs.append(copy_graph(graph))
    return model.graphs[-1]


def _inline(loop: Node, places: list[int]) -> list[Node]:
    """Takes these variables off the loop. Returns the constants that take the place of its results for them."""
    condition, body = loop.graphs
    for graph in (condition, body):
        graph.nodes = [*_as_constants(loop, graph.inputs, places), *graph.nodes]
        graph.inputs = _without(graph.inputs, places)
    body.outputs = _without(body.outputs, places)
    results = _as_constants(loop, loop.outputs, places)
    loop.inputs = list(_without(loop.operands, places))
    loop.outputs = _without(loop.outputs, places)
    return results


def _as_constants(loop: Node, variables: list[Value], places: list[int]) -> list[Node]:
    """Defines each of these variables as the constant that the loop starts it from."""
    nodes = []
    for place in places:
        constant = loop.input(place).constant
        assert constant is not None
        nodes.append(Node.const(constant, variables[place]))
    return nodes


def _without(values: list[Value], places: list[int]) -> list[Value]:
    return [value for place, value in enumerate(values) if place not in places]
