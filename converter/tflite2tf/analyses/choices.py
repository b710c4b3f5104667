"""Where a model begins to choose: to pick a class, keep a box or round a position."""

from collections import Counter

from tflite2tf.analyses.dependence import data_dependent
from tflite2tf.ir import Graph, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Values


def names_before_choices(graph: Graph) -> tuple[str, ...]:
    """Returns the last tensors that no choice has touched; or none if it makes no choice, or a name is unclear."""
    varying, chosen = data_dependent(graph), set[Value]()
    last: list[Value] = []
    for node in graph.nodes:
        operands = [value for value in node.operands if value in varying and value.holds_reals]
        if (operands and _chooses(node)) or not chosen.isdisjoint(node.operands):
            last += [value for value in operands if value not in chosen and value.producer]
            chosen.update(node.outputs)
    if chosen.isdisjoint(graph.outputs):
        return ()
    names = dict.fromkeys(value.name for value in (*last, *graph.outputs) if value not in chosen)
    counts = Counter(value.name for value in graph.values())
    return tuple(names) if all(name and counts[name] == 1 for name in names) else ()


def _chooses(node: Node) -> bool:
    return traits_of(node).values is Values.DISCONTINUOUS and node.op not in ("QUANTIZE", "FAKE_QUANT")
