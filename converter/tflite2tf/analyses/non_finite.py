"""Where infinities and NaNs are to be expected.

LiteRT clamps float arithmetic to the finite range, and orders NaNs in its own way. Matching that everywhere would
slow every model down, so lowerings do it only for tensors that can hold such values without an overflow.
"""

import numpy as np

from tflite2tf.ir import DType, Graph, Model, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Axes, NonFinite, Parameters

_HALF_OF_LARGEST = float(np.finfo(np.float32).max) / 2


class NonFiniteValues:
    """The float tensors that may hold them: the inputs, and what they reach before an operator clamps it."""

    def __init__(self, model: Model, state_is_fed: bool) -> None:
        self._found: set[Value] = set()
        self._near_limit: set[Value] = set()
        for graph in dict.fromkeys(signature.graph for signature in model.signatures.values()):
            fed = (*graph.inputs, *graph.variables) if state_is_fed else graph.inputs
            self._found.update(value for value in fed if value.quantization is None)
            self._visit(graph)

    def __contains__(self, value: Value) -> bool:
        if value.dtype is None or not value.dtype.is_float:
            return False
        return value in self._found if value.constant is None else not np.isfinite(value.constant.numpy()).all()

    def is_near_limit(self, value: Value) -> bool:
        """Whether it may hold about the largest float, as a mask or a clamped `log(0)` does, and so overflow."""
        if value.dtype is not DType.FLOAT32:
            return False
        return value in self._near_limit if value.constant is None else exceeds(value, _HALF_OF_LARGEST)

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
            if node.op != "Const" and self._nears_limit(node):
                self._near_limit.update(node.outputs)

    def _nears_limit(self, node: Node) -> bool:
        traits = traits_of(node)
        if traits.non_finite is NonFinite.MADE_AT_ZERO:
            return not avoids_zero(node.input(0))
        carries = traits.non_finite is NonFinite.PASSED_ON or traits.axes is Axes.BROADCASTING
        has_weights = traits.product or traits.lookup or traits.parameters is Parameters.WEIGHTS
        return carries and not has_weights and any(map(self.is_near_limit, node.operands))

    def _gives_them(self, node: Node) -> bool:
        kind = traits_of(node).non_finite
        if kind is NonFinite.PASSED_ON:
            return any(value in self for value in node.operands)
        return kind is NonFinite.MADE or (kind is NonFinite.MADE_AT_ZERO and not avoids_zero(node.input(0)))


def exceeds(value: Value, size: float) -> bool:
    """Whether an entry may be larger than that; of a computed tensor, any may."""
    return value.constant is None or bool(np.abs(value.constant.numpy()).max(initial=0) > size)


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
