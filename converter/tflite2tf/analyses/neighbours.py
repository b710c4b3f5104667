"""The operators of one graph that lie before or after some values."""

from collections.abc import Iterable

from tflite2tf.ir import Graph, Node, Value


def upstream(values: Iterable[Value], ends: Iterable[Value] = ()) -> list[Node]:
    """Returns the operators that the values need, back to the `ends`."""
    seen = set(ends)
    found: dict[Node, None] = {}
    pending = list(values)
    for value in pending:
        if value not in seen and value.producer is not None:
            found[value.producer] = None
            pending += value.producer.operands
        seen.add(value)
    return list(found)


def downstream(graph: Graph, values: list[Value]) -> dict[Node, None]:
    """Returns in their order the operators that depend on the values."""
    reached = set(values)
    found: dict[Node, None] = {}
    for node in graph.nodes:
        if not reached.isdisjoint(node.operands):
            found[node] = None
            reached.update(node.outputs)
    return found
