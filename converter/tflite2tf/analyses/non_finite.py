"""Where infinities and NaNs are to be expected.

LiteRT clamps float arithmetic to the finite range, and orders NaNs in its own way. Matching that everywhere would
slow every model down, so lowerings do it only for tensors that can hold such values without an overflow.
"""

import numpy as np

from tflite2tf.ir import Graph, Model, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import NonFinite


class NonFiniteValues:
    """The float tensors that may hold them: the inputs, and what they reach before an operator clamps it."""

    def __init__(self, model: Model, state_is_fed: bool) -> None:
        self._found: set[Value] = set()
        for graph in dict.fromkeys(signature.graph for signature in model.signatures.values()):
            fed = (*graph.inputs, *graph.variables) if state_is_fed else graph.inputs
            self._found.update(value for value in fed if value.quantization is None)
            self._visit(graph)

    def __contains__(self, value: Value) -> bool:
        if value.dtype is None or not value.dtype.is_float:
            return False
        return value in self._found if value.constant is None else not np.isfinite(value.constant.numpy()).all()

    def _visit(self, graph: Graph) -> None:
        for node in graph.nodes:
            for callee in node.graphs:
                # What a loop of the file carries counts as finite, to keep its body quick.
                if node.op != "WHILE" or node.position is None:
                    passed = zip(reversed(node.operands), reversed(callee.inputs))
                    self._found.update(inner for outer, inner in passed if outer in self)
                self._visit(callee)
            if node.op != "Const" and self._gives_them(node):
                self._found.update(node.outputs)

    def _gives_them(self, node: Node) -> bool:
        kind = traits_of(node).non_finite
        if kind is NonFinite.PASSED_ON:
            return any(value in self for value in node.operands)
        return kind is NonFinite.MADE or (kind is NonFinite.MADE_AT_ZERO and not avoids_zero(node.input(0)))


def avoids_zero(value: Value) -> bool:
    """Whether it is a nonzero constant, or has the guard that models put before a division: `sqrt(x + epsilon)`."""
    if value.constant is not None:
        return bool(value.constant.numpy().all())
    node = value.producer
    if node is not None and node.op == "SQRT":
        node = node.input(0).producer
    if node is None or node.op not in ("ADD", "MAXIMUM"):
        return False
    terms = (term.constant.numpy() for term in node.operands if term.constant is not None)
    return any(((term > 0) & ((term < 0.01) | (node.op == "MAXIMUM"))).all() for term in terms)
