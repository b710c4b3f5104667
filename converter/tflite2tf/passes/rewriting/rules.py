"""Runs a rule over a model, and puts new nodes in the place of old ones."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeAlias, TypeVar, cast

from tflite2tf.analyses.effects import has_effects
from tflite2tf.analyses.parameters import parameters
from tflite2tf.ir import Constant, Graph, Model, Node, Value
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.pipeline import infer_types
from tflite2tf.passes.rewriting.declining import Declined, attempt
from tflite2tf.passes.rewriting.matching import is_used
from tflite2tf.passes.rewriting.new_nodes import NewNodes, hand_over
from tflite2tf.passes.rewriting.sizes import name_unknown_sizes
from tflite2tf.passes.shape_inference import infer_shapes

# Sorts nodes in the order of running. What replaces the node at (7,) is at (7, 0), (7, 1) and so on.
Place: TypeAlias = tuple[int, ...]
Rule: TypeAlias = Callable[["Editor", Node], None]
_Made = TypeVar("_Made")


def apply_rule(model: Model, rule: Rule, *kinds: str, names_sizes: bool = False) -> Model:
    """Gives the rule each node of these kinds in turn, or each operator if no kind is named.

    The rule sees what it has changed so far, but is not started from the nodes that it has made. Their new values have
    no shapes until the pass ends, unless it gives them some. With `names_sizes`, unknown sizes have symbols meanwhile.
    """
    starts = [node for node in model.nodes() if (node.kind in kinds if kinds else node.op != "Const")]
    has_named = bool(starts) and names_sizes and name_unknown_sizes(model)
    if Editor(model).run(rule, starts):
        return infer_types(remove_dead_nodes(model))
    return infer_shapes(model) if has_named else model


class Editor:
    """What a rule changes the model with.

    Edges are right after each change, but `Graph.nodes` is put in order only at the end, since that takes linear time.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self._changed: set[Graph] = set()
        self._released: list[Value] = []  # the operands of the nodes that have just left
        self._rearranged: dict[Hashable, Constant] = {}
        self._effects: dict[Graph, bool] = {}
        self._made_once: dict[Hashable, tuple[Any, Place]] = {}
        self._place: Place = ()  # of the node that is being replaced

    @cached_property
    def parameters(self) -> set[Value]:
        """The constants that training has made."""
        return parameters(self.model)

    @cached_property
    def places(self) -> dict[Node, Place]:
        return {node: (number,) for number, node in enumerate(self.model.nodes())}

    def is_ready(self, value: Value, *, at: Node) -> bool:
        """Tells whether the value is computed before the node, so that what replaces the node may read it."""
        return value.producer is None or self.places[value.producer] < self.places[at]

    @contextmanager
    def replacing(self, node: Node, *others: Node) -> Iterator[NewNodes]:
        """Puts the nodes that the block builds where `node` is, and removes that and the `others`.

        The block must define each of their outputs that is used, or replace it by `Graph.replace`. Any earlier nodes
        that only served these go by themselves. Building moves outputs to the new nodes, so it is too late to decline.
        """
        graph = node.graph
        assert graph is not None
        place = self._place = self.places[node]
        new = NewNodes(self._rearranged)
        try:
            yield new
        except Declined as error:
            raise AssertionError(f"a rule declined while it was replacing {node.place}") from error
        for old in (node, *others):
            del self.places[old]
            self._release(old)
        self.places.update({successor: (*place, number) for number, successor in enumerate(new)})
        graph.nodes.extend(new)
        self._changed.add(graph)

    def once(self, key: Hashable, make: Callable[[], _Made]) -> _Made:
        """Returns what `make` appends in a `replacing` block, or what it has appended earlier in the graph for the key.

        So layers that shared a mask or a table also share what it is turned into.
        """
        if key not in self._made_once or self._made_once[key][1] > self._place:
            self._made_once[key] = make(), self._place
        return cast(_Made, self._made_once[key][0])

    def drop_copy(self, node: Node, original: Value, *, keeps_copy: bool = False) -> None:
        """Removes a node whose result equals `original`. Of the two values, the original stays, or else the copy."""
        graph = node.graph
        assert graph is not None
        with self.replacing(node):
            if keeps_copy:
                hand_over(original, node.output)
                graph.replace(original, node.output)
            else:
                graph.replace(node.output, original)

    def run(self, rule: Rule, starts: list[Node]) -> bool:
        """Applies the rule, and tells whether that has changed anything."""
        for node in starts:
            if node.graph is not None:
                attempt(rule, self, node)
                self._release_unused()
        for graph in self._changed:
            graph.nodes = sorted({node for node in graph.nodes if node in self.places}, key=self.places.__getitem__)
        return bool(self._changed)

    def _release(self, node: Node) -> None:
        node.leave_graph()
        self._released += node.operands

    def _release_unused(self) -> None:
        """Stops dead nodes from counting as readers, so that they do not stand in the next chain's way.

        They keep their places until the pass ends, in case a later replacement reads one of them after all.
        """
        while self._released:
            node = self._released.pop().producer
            if node and node.graph and not any(map(is_used, node.outputs)) and not has_effects(node, self._effects):
                self._release(node)
