"""Finds the filters that prepare a signal for a logarithm or a normalization, such as those of a spectrogram.

What follows them magnifies the quiet parts of the signal, and with those any noise that rounding has added.
"""

import math
from collections.abc import Collection

from tflite2tf.analyses.stored_values import stored_source
from tflite2tf.ir import DType, Model, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.activation import fused_bounds
from tflite2tf.ops.traits import Values
from tflite2tf.passes.rewriting.nodes import entry_graphs

_SUMS = ("ADD", "SUB", "MEAN", "SUM")
_UNBOUNDED = (-math.inf, math.inf)


def front_ends(model: Model, delicate: Collection[Value]) -> set[Node]:
    """Returns the operators that filter an input linearly, where the result meets a delicate tensor.

    It meets one by being squared into it, or divided by it, or multiplied by its inverse root.
    """
    readers = [node for value in delicate for node in value.readers]
    next_readers = [each for node in readers if node.op == "RSQRT" for each in node.output.readers]
    makers = [value.producer for value in delicate if value.producer]
    signals = _signals(model)
    pending = [node for node in (*makers, *readers, *next_readers) if not signals.isdisjoint(node.operands)]
    found: set[Node] = set()
    while pending:
        node = pending.pop()
        if node not in found:
            found.add(node)
            pending += [value.producer for value in node.operands if value in signals and value.producer]
    return found


def _signals(model: Model) -> set[Value]:
    """Returns the float inputs, and what follows from them by linear steps alone."""
    found: set[Value] = set()
    for graph in entry_graphs(model):
        found.update(value for value in graph.inputs if value.dtype is DType.FLOAT32)
        for node in graph.nodes:
            computed = [value for value in node.operands if value.holds_reals and not stored_source(value)]
            if computed and found.issuperset(computed) and _is_linear(node, len(computed)):
                found.update(node.outputs)
    return found


def _is_linear(node: Node, computed_operands: int) -> bool:
    traits = traits_of(node)
    if traits.bounds != _UNBOUNDED or fused_bounds(node) != _UNBOUNDED:
        return False
    if traits.product is not None or node.op == "MUL":
        return computed_operands == 1
    return traits.values is Values.COPIED or node.op in _SUMS
