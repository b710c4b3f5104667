"""The state of a model: its variable tensors and resource variables, each a `Value` that stands for the slot."""

from collections.abc import Iterable, Iterator

from tflite2tf.ir import DType, Graph, Node, Value
from tflite2tf.ops import definition_of


def _nodes(graphs: Iterable[Graph]) -> Iterator[tuple[Graph, Node]]:
    """The nodes that a call of these graphs can run, apart from one-time initialization."""
    found = list(dict.fromkeys(graphs))
    seen = set(found)
    for graph in found:
        for node in graph.nodes:
            yield graph, node
            if node.graphs and node.op != "CALL_ONCE":
                found += [callee for callee in dict.fromkeys(node.graphs) if callee not in seen]
                seen.update(node.graphs)


def written_slots(graphs: Iterable[Graph]) -> list[Value]:
    slots: list[Value | None] = []
    for graph, node in _nodes(graphs):
        definition = definition_of(node)
        if node.op == "ASSIGN_VARIABLE":
            slots.append(node.input(0).referent)
        elif definition and definition.updates:
            slots += [value for i in definition.updates if (value := node.optional_input(i)) in graph.variables]
        slots += [value.referent for value in node.outputs if value.referent and value.dtype is not DType.RESOURCE]
    return [slot for slot in dict.fromkeys(slots) if slot is not None]


def read_slots(graphs: Iterable[Graph]) -> list[Value]:
    slots = [node.input(0).referent for _, node in _nodes(graphs) if node.op == "READ_VARIABLE"]
    slots += [variable for graph in graphs for callee in graph.reachable() for variable in callee.variables]
    return [slot for slot in dict.fromkeys(slots) if slot is not None]
