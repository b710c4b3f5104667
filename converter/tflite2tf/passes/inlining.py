"""Replaces each STABLEHLO_COMPOSITE by a copy of its decomposition, so that each use gets shapes of its own.

>>> model = parse('''
... x = input float32[2]
... y = STABLEHLO_COMPOSITE(x, decomposition_subgraph_index=1)
... ---
... a = input float32[2]
... b = ABS(a)
... c = NEG(b)
... ''')
>>> operators(remove_dead_nodes(inline_composites(model)))
['ABS', 'NEG']
"""

from collections.abc import Iterator
from dataclasses import replace

from tflite2tf.ir import Graph, Model, Node, Value
from tflite2tf.passes.rewriting.nodes import uncompared


def inline_composites(model: Model) -> Model:
    for graph in _staying(model):
        pending, nodes = graph.nodes[::-1], []
        aliases: dict[Value, Value] = {}
        while pending:
            node = pending.pop()
            if aliases:
                node.inputs = [value and aliases.get(value, value) for value in node.inputs]
            if node.op != "STABLEHLO_COMPOSITE":
                nodes.append(node)
                continue
            pending += _expansion(node, graph, aliases)[::-1]
        graph.nodes, graph.variables = nodes, list(dict.fromkeys(graph.variables))
        for value in aliases:
            graph.replace(value, _resolved(value, aliases))
    return model


def _staying(model: Model) -> Iterator[Graph]:
    """The graphs that something other than a composite runs. Each is searched for more once it has been expanded."""
    found = list(dict.fromkeys(signature.graph for signature in model.signatures.values()))
    seen = set(found)
    for graph in found:
        yield graph
        callees = dict.fromkeys(callee for node in graph.nodes for callee in node.graphs if callee not in seen)
        seen.update(callees)
        found += callees


def _resolved(value: Value, aliases: dict[Value, Value]) -> Value:
    while value in aliases:
        value = aliases[value]
    return value


def _expansion(call: Node, caller: Graph, aliases: dict[Value, Value]) -> list[Node]:
    """Copies of the body's nodes. They define the call's own outputs, except those that it only passes through."""
    body = call.graphs[0]
    copies = dict(zip(body.inputs, call.operands)) | {variable: variable for variable in body.variables}
    caller.variables += body.variables
    for inner, outer in zip(body.outputs, call.outputs):
        if copies.setdefault(inner, outer) is not outer:
            aliases[outer] = copies[inner]
    nodes = []
    for node in body.nodes:
        for value in node.outputs:
            # A copy is no tensor of the file: LiteRT reuses the original for every call.
            origin = uncompared(value.origin)
            copies.setdefault(value, replace(value, origin=origin))
        inputs = [value and copies[value] for value in node.inputs]
        nodes.append(replace(node, inputs=inputs, outputs=[copies[value] for value in node.outputs]))
    return nodes
