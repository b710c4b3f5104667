"""Finding a chain of operators by walking back from its last one, and putting others in its place."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from tflite2tf.ir import Array, Graph, Model, Node, Value
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.pipeline import infer_types
from tflite2tf.passes.rewiring import NodeList


class Site:
    """The graph that a rule is looking at. What the rule appends to `nodes` takes the place of the chain."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes = NodeList()
        self.readers = graph.consumers()
        self._outputs = set(graph.outputs)

    def is_private(self, inner: Iterable[Node], last: Node) -> bool:
        """Whether only the chain itself reads what its `inner` nodes compute, so that they can go."""
        chain = {*inner, last}
        results = (value for node in chain - {last} for value in node.outputs)
        return all(
            value not in self._outputs and value.referent is None and chain.issuperset(self.readers.get(value, ()))
            for value in results
        )


# Gets each node in turn. If a chain ends there, it appends nodes that define the same outputs, and returns True.
Rule: TypeAlias = Callable[[Site, Node], bool]


def apply_rule(model: Model, rule: Rule) -> Model:
    has_changed = False
    for graph in model.graphs:
        site = Site(graph)
        for node in graph.nodes:
            start = len(site.nodes)
            if node.op == "Const" or not rule(site, node):
                site.nodes.append(node)
                continue
            has_changed = True
            for new in site.nodes[start:]:
                for value in new.operands:
                    site.readers.setdefault(value, []).append(new)
            for value in node.operands:
                site.readers[value].remove(node)
        graph.nodes = list(site.nodes)
    return infer_types(remove_dead_nodes(model)) if has_changed else model


def made_by(value: Value, *ops: str) -> Node | None:
    """The value's producer, if it is one of these operators and has no fused activation."""
    node = value.producer
    is_plain = node is not None and getattr(node.options, "fused_activation_function", "NONE") == "NONE"
    return node if node is not None and node.op in ops and is_plain else None


def either_order(node: Node) -> Iterator[tuple[Value, Value]]:
    """The two operands of a commutative operator, both ways round."""
    yield node.input(0), node.input(1)
    yield node.input(1), node.input(0)


def lone_number(value: Value) -> float | None:
    """What a constant of one element holds."""
    data: Array | None = value.constant.numpy() if value.constant and value.constant.size == 1 else None
    return None if data is None else float(data.flat[0])
