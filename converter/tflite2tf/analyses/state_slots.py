"""The state of a model: its variable tensors and resource variables, each a `Value` that stands for the slot."""

from collections.abc import Iterable, Iterator

import numpy as np

from tflite2tf.ir import DType, Graph, Model, Node, Value
from tflite2tf.ops import definition_of
from tflite2tf.text.names import legal_name, unused_name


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
        elif definition and definition.traits.keeps_results:
            slots += node.outputs
        elif definition and definition.updates:
            slots += [value for i in definition.updates if (value := node.optional_input(i)) in graph.variables]
        slots += [value.referent for value in node.outputs if value.referent and value.dtype is not DType.RESOURCE]
    return [slot for slot in dict.fromkeys(slots) if slot is not None]


def read_slots(graphs: Iterable[Graph]) -> list[Value]:
    slots = [node.input(0).referent for _, node in _nodes(graphs) if node.op == "READ_VARIABLE"]
    slots += [variable for graph in graphs for callee in graph.reachable() for variable in callee.variables]
    return [slot for slot in dict.fromkeys(slots) if slot is not None]


def slot_names(model: Model, slots: Iterable[Value]) -> dict[Value, str]:
    """As users see them, apart from the names of all inputs and outputs."""
    taken = {name for signature in model.signatures.values() for name in (*signature.inputs, *signature.outputs)}
    names = {}
    for slot in slots:
        names[slot] = unused_name("state_" + legal_name(slot.name).replace("/", "_")[-48:], taken)
        taken.add(names[slot])
    return names


def blank_slot(slot: Value) -> tuple[list[int], int | bytes]:
    """The shape and the element that it starts with: zero bytes, except that int8 starts at its zero point."""
    shape = [size if isinstance(size, int) else 0 for size in slot.shape or ()]
    if slot.dtype is DType.INT8 and slot.quantization is not None and slot.quantization.is_per_tensor:
        return shape, np.int64(slot.quantization.zero_point.flat[0]).astype(np.int8).item()
    return shape, b"" if slot.dtype is DType.STRING else 0


def initializers(model: Model) -> tuple[list[Graph], list[str]]:
    """The subgraphs of CALL_ONCE, and the problems: they may run beforehand only if nothing touches state earlier."""
    entry_points = {signature.graph for signature in model.signatures.values()}
    found: list[Graph] = []
    problems = []
    for graph in model.graphs:
        touched: set[Value] = set()
        start = 0
        for position, node in enumerate(graph.nodes):
            if node.op != "CALL_ONCE":
                continue
            earlier = Graph(nodes=graph.nodes[start:position], variables=graph.variables)
            touched.update(read_slots([earlier]), written_slots([earlier]))
            start = position + 1
            if graph not in entry_points or not touched.isdisjoint(written_slots(node.graphs)):
                problems.append(f"{node.place}: it runs inside control flow, or after its state is used")
            found += node.graphs
    return list(dict.fromkeys(found)), problems
