"""Tells whether equal tensors of two signatures are one weight.

A converter stores equal tensors in one buffer, so a shared buffer proves nothing. Many different numbers are not equal
by chance, and a tensor of those is *distinctive*. Any other, such as a tensor of ones, is known only by its place among
the distinctive kernels, which serve as *landmarks*.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from enum import Enum
from typing import NamedTuple, TypeAlias

import numpy as np

from tflite2tf.analyses.operands import hands_on
from tflite2tf.ir import Constant, Graph, Model, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Axes

_SAMPLE_SIZE = 4096
_LEAST_SIZE = 4
_LEAST_DIFFERENT_NUMBERS = 3

_Landmarks: TypeAlias = frozenset[Hashable]


class Use(NamedTuple):
    """One operator's reading of a constant."""

    operator: str
    position: int | None  # None where the operands may come in either order
    history: int  # equal numbers stand for equal computations, from the landmarks before it to this operator
    before: _Landmarks  # the nearest on each way from the inputs
    after: _Landmarks  # the nearest on each way to the outputs

    @property
    def marks(self) -> set[Hashable]:
        """Two uses that have one of these in common are the same place in the model."""
        sides = {"before": self.before, "after": self.after}
        return {(self.operator, self.position, self.history, side, each) for side in sides for each in sides[side]}


class Relation(Enum):
    SAME = "same"
    UNRELATED = "unrelated"
    UNCLEAR = "unclear"


def is_distinctive(constant: Constant) -> bool:
    """Returns whether it has so many different numbers that an equal tensor must be the same weight."""
    if constant.size < _LEAST_SIZE:
        return False
    stride = constant.size // _SAMPLE_SIZE | 1
    return len(np.unique(constant.numpy().ravel()[::stride])) >= _LEAST_DIFFERENT_NUMBERS


def signatures_reaching(model: Model) -> dict[Graph, frozenset[str]]:
    """Returns the keys of the signatures that run each graph."""
    keys: dict[Graph, frozenset[str]] = dict.fromkeys(model.graphs, frozenset())
    for key, signature in model.signatures.items():
        for graph in signature.graph.reachable():
            keys[graph] |= {key}
    return keys


def relation(uses: Collection[Use], others: Collection[Use]) -> Relation:
    """Decides whether the constant with these `uses` is the equal one that has the `others`."""
    found = set()
    for use in uses:
        relations = {_relation(use, other) for other in others}
        found.add(next((each for each in (Relation.SAME, Relation.UNCLEAR) if each in relations), Relation.UNRELATED))
    if len(found) > 1:
        return Relation.UNCLEAR
    return found.pop() if found else Relation.UNRELATED


def _relation(use: Use, other: Use) -> Relation:
    if (use.operator, use.position) != (other.operator, other.position):
        return Relation.UNRELATED
    if use.marks & other.marks:
        return Relation.SAME
    is_alike = use.history == other.history or use.before & other.before or use.after & other.after
    return Relation.UNCLEAR if is_alike else Relation.UNRELATED


def weight_uses(model: Model, landmarks: Mapping[Value, Hashable]) -> dict[Value, set[Use]]:
    """Returns the uses of each constant. `landmarks` gives equal keys to the kernels that are one weight."""
    uses: dict[Value, set[Use]] = defaultdict(set)
    histories: dict[Hashable, int] = {}
    for graph in model.graphs:
        _GraphUses(graph, landmarks, histories).add_to(uses)
    return uses


class _GraphUses:
    def __init__(self, graph: Graph, landmarks: Mapping[Value, Hashable], histories: dict[Hashable, int]) -> None:
        self._landmarks, self._histories = landmarks, histories
        self._stored: dict[Value, Value] = {}  # for each unpacked or rearranged form of a constant, that constant
        self._computing: list[Node] = []
        for node in graph.nodes:
            if node.op == "Const":
                self._stored[node.output] = node.output
            elif node.operands and hands_on(node) and all(value in self._stored for value in node.operands):
                self._stored.update(dict.fromkeys(node.outputs, self._stored[node.operands[0]]))
            else:
                self._computing.append(node)

    def add_to(self, uses: dict[Value, set[Use]]) -> None:
        after = self._landmarks_after()
        known: dict[Value, tuple[int, _Landmarks]] = {}
        for node in self._computing:
            is_symmetric = traits_of(node).axes is Axes.BROADCASTING
            for position, value in enumerate(node.inputs):
                if value is not None and value in self._stored:
                    constant = self._stored[value]
                    history, before = self._past(node, known, constant)
                    uses[constant].add(Use(node.kind, None if is_symmetric else position, history, before, after[node]))
            known.update(dict.fromkeys(node.outputs, self._past(node, known)))

    def _own_landmarks(self, node: Node, left_out: Value | None = None) -> _Landmarks:
        constants = (self._stored[value] for value in node.operands if value in self._stored)
        return frozenset(self._landmarks[v] for v in constants if v in self._landmarks and v is not left_out)

    def _past(
        self, node: Node, known: Mapping[Value, tuple[int, _Landmarks]], left_out: Value | None = None
    ) -> tuple[int, _Landmarks]:
        """Returns the history of the operator's result, and the landmarks that it starts from."""
        if own := self._own_landmarks(node, left_out):
            return self._number(own), own
        fed = (self._number("input"), frozenset[Hashable]())
        operands = [known.get(v, fed) for v in node.operands if v not in self._stored and v.holds_reals]
        if len(set(operands)) == 1 and hands_on(node):  # signatures differ in how they reshape and quantize
            return operands[0]
        history = self._number((node.kind, frozenset(history for history, _ in operands)))
        return history, frozenset[Hashable]().union(*(before for _, before in operands))

    def _number(self, computation: Hashable) -> int:
        return self._histories.setdefault(computation, len(self._histories))

    def _landmarks_after(self) -> dict[Node, _Landmarks]:
        after: dict[Node, _Landmarks] = defaultdict(frozenset)
        for node in reversed(self._computing):
            nearest = self._own_landmarks(node) or after[node]
            for value in node.operands:
                if value.producer is not None:
                    after[value.producer] |= nearest
        return after
