"""The calls between subgraphs. An export holds a copy of a subgraph for each call, so they must end, and soon."""

from tflite2tf.errors import InvalidModelError, LimitError
from tflite2tf.ir import Graph, Node, Signature
from tflite2tf.limits import MOST_NESTING, MOST_REPEATED_OPERATORS

_VALUES_PER_OPERATOR = 8  # an operator with many operands costs as much as several


def check_calls(graphs: list[Graph], signatures: list[Signature]) -> None:
    own = {graph: _own_size(graph) for graph in graphs}
    sizes: dict[Graph, int] = {}
    most = sum(own.values()) + MOST_REPEATED_OPERATORS
    too_many = f"repeated calls of subgraphs expand to over {MOST_REPEATED_OPERATORS:,} operators, which is the limit"
    for graph in _callees_first(graphs):
        sizes[graph] = own[graph]
        for node in (node for node in graph.nodes if node.graphs):
            sizes[graph] += sum(sizes[callee] for callee in _copied(node))
            if sizes[graph] > most:
                raise LimitError(f"{node.place}: {too_many}")
    if sum(sizes[signature.graph] for signature in signatures) > most:
        raise LimitError(f"its signatures' {too_many}")


def _own_size(graph: Graph) -> int:
    counts = [len(node.inputs) + len(node.outputs) for node in graph.nodes if node.op != "Const"]
    return 1 + len(counts) + (sum(counts) + len(graph.inputs) + len(graph.outputs)) // _VALUES_PER_OPERATOR


def _copied(node: Node) -> tuple[Graph, ...]:
    """A loop's condition is lowered twice if it writes state."""
    return (*node.graphs, node.graphs[0]) if node.op == "WHILE" else node.graphs


def _callees_first(graphs: list[Graph]) -> list[Graph]:
    """Peels off the graphs that call nothing, level by level. What never comes off is recursive."""
    callers = {graph: [node for node in graph.nodes if node.graphs] for graph in graphs}
    order: list[Graph] = []
    for _ in range(MOST_NESTING + 1):
        pending = {
            graph: [node for node in nodes if any(callee in callers for callee in node.graphs)]
            for graph, nodes in callers.items()
        }
        order += [graph for graph, nodes in pending.items() if not nodes]
        callers = {graph: nodes for graph, nodes in pending.items() if nodes}
    if callers:
        first = next(iter(callers.values()))[0]
        raise InvalidModelError(f"{first.place}: its subgraphs call themselves, or nest over {MOST_NESTING} deep")
    return order
