"""How data flows through a graph: which nodes are layers, which path is the main one, and an order to read them in.

In that order the nodes of a block follow each other, and all uses of a block have theirs alike. The main path comes
first, and a side branch just before it is needed. What many layers share, such as a mask, comes before all layers.
"""

from collections.abc import Iterable

from tflite2tf.analyses.operands import unrounded
from tflite2tf.analyses.parameters import parameters
from tflite2tf.ir import Graph, Model, Node, Value
from tflite2tf.ops import traits_of

_MANY_READERS = 4


class Flow:
    def __init__(self, model: Model, graph: Graph) -> None:
        self.graph = graph
        self.weights = parameters(model)
        self.layers: set[Node] = set()  # they apply weights to what is computed
        self.fixed: set[Node] = set()  # they depend on no input, as the rounding of a weight does not
        self._layers_before: dict[Node, int] = {}  # the most on any path, with the node itself
        self._steps_before: dict[Node, int] = {}
        nodes = [node for node in graph.nodes if node.op != "Const"]
        for node in nodes:
            self._measure(node)
        self.order = self._ordered(nodes)

    def _measure(self, node: Node) -> None:
        if not self.computed_operands(node):
            self.fixed.add(node)
        elif (
            node.op != "PRELU"
            and not traits_of(node).is_layout_free
            and any(unrounded(value) in self.weights for value in node.operands)
        ):
            self.layers.add(node)
        sources = self.sources(node)
        self._layers_before[node] = max(map(self._layers_before.__getitem__, sources), default=0) + (
            node in self.layers
        )
        steps = 1 + max(map(self._steps_before.__getitem__, sources), default=0)
        self._steps_before[node] = 0 if node in self.fixed else steps

    def sources(self, node: Node) -> list[Node]:
        """Lists the nodes that compute its operands."""
        return [value.producer for value in node.operands if value.producer and value.constant is None]

    def computed_operands(self, node: Node) -> list[Value]:
        """Lists the operands that depend on an input, once each, and the one on the main path first."""
        values = [value for value in node.operands if value.constant is None and value.producer not in self.fixed]
        return sorted(dict.fromkeys(values), key=lambda value: self.depth(value.producer), reverse=True)

    def depth(self, node: Node | None) -> tuple[int, int]:
        """Returns the most layers and the most steps that lead to a node's result. An input has no node."""
        return (self._layers_before[node], self._steps_before[node]) if node else (0, 0)

    def _ordered(self, nodes: list[Node]) -> list[Node]:
        shared = [node for node in nodes if self._is_shared(node)]
        ends = [value.producer for value in self.graph.outputs if value.producer and value.constant is None]
        ends.sort(key=self.depth, reverse=True)
        ordered: dict[Node, None] = {}
        self._add_with_sources([*shared, *ends[:1]], ordered)
        trailing = self._trailing([node for node in nodes if node not in ordered])
        self._add_with_sources([*ends, *nodes], ordered)
        return self._with_trailing_moved_up(list(ordered), trailing)

    def _is_shared(self, node: Node) -> bool:
        """Tells whether it is prepared for several layers, as a mask or the embedding of positions is."""
        layers, readers = self._layers_before[node], len(_readers(node))
        return (layers == 0 and readers > 1) or (layers == 1 and readers > _MANY_READERS)

    def _add_with_sources(self, nodes: Iterable[Node], ordered: dict[Node, None]) -> None:
        pending = [(node, False) for node in reversed(list(nodes))]
        while pending:
            node, has_sources = pending.pop()
            if has_sources:
                ordered[node] = None
            elif node not in ordered:
                sources = sorted(self.sources(node), key=self._precedence)
                pending += [(node, True), *((source, False) for source in reversed(sources))]

    def _precedence(self, node: Node) -> tuple[int, bool]:
        return -self._layers_before[node], node in self.fixed

    def _trailing(self, nodes: list[Node]) -> set[Node]:
        """Returns those of these nodes that lead to no layer, such as the ones that give the next state."""
        trailing: set[Node] = set()
        for node in reversed(nodes):
            if node not in self.layers and node not in self.fixed and _readers(node) <= trailing:
                trailing.add(node)
        return trailing

    def _with_trailing_moved_up(self, order: list[Node], trailing: set[Node]) -> list[Node]:
        """Puts each trailing node behind the last of its sources."""
        places: dict[Node, tuple[int, int]] = {}
        for position, node in enumerate(order):
            anchor = position
            if node in trailing:
                anchor = max((places[source][0] for source in self.sources(node)), default=position)
            places[node] = anchor, position
        return sorted(order, key=places.__getitem__)


def _readers(node: Node) -> set[Node]:
    return {reader for value in node.outputs for reader in value.readers}
