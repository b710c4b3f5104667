"""The rule for loops and branches. Each call gets copies of its subgraphs, since callers may differ in their rows."""

from collections.abc import Sequence

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Graph, Node
from tflite2tf.ir.copying import copy_graph
from tflite2tf.ir.origins import BatchPosition
from tflite2tf.passes.rebatching.rules import rule
from tflite2tf.passes.rebatching.tracker import Tracker, mixes_rows, shape_of
from tflite2tf.passes.rebatching.widening import follow_or_widen
from tflite2tf.text.quoting import quoted

Positions = Sequence[BatchPosition | None]  # None for a value that all rows share


@rule("WHILE", "IF", "STABLEHLO_CASE", "STABLEHLO_COMPOSITE")
def _call(tracker: Tracker, node: Node) -> None:
    positions = _loop(tracker, node) if node.op == "WHILE" else _branches(tracker, node)
    tracker.nodes.append(node)
    tracker.positions.update((value, p) for value, p in zip(node.outputs, positions) if p is not None)


def _followed(tracker: Tracker, graph: Graph, positions: Positions) -> Tracker:
    copy = copy_graph(graph)
    inner = tracker.inside(copy, {value: p for value, p in zip(copy.inputs, positions) if p is not None})
    for node in copy.nodes:
        try:
            follow_or_widen(inner, node)
        except UnsupportedError as error:
            raise type(error)(f"in {node.place}: {error}") from error
    return inner


def _finished(inner: Tracker, positions: Positions) -> Graph:
    """The subgraph, with the rows of its results at these positions."""
    graph = inner.graph
    graph.outputs = [v if p is None else inner.placed(v, shape_of(v), p) for v, p in zip(graph.outputs, positions)]
    graph.nodes = list(inner.nodes)
    return graph


def _branches(tracker: Tracker, node: Node) -> Positions:
    passed = node.operands[len(node.operands) - len(node.graphs[0].inputs) :]
    if len(passed) < len(node.operands) and node.input(0) in tracker.positions:
        raise mixes_rows(f"each takes its own branch, by {quoted(node.input(0).name)}")
    branches = [_followed(tracker, graph, [tracker.positions.get(value) for value in passed]) for graph in node.graphs]
    by_branch = [[branch.positions.get(value) for value in branch.graph.outputs] for branch in branches]
    positions = [next(filter(None, found), None) for found in zip(*by_branch)]
    node.graphs = tuple(_finished(branch, positions) for branch in branches)
    return positions


def _loop(tracker: Tracker, node: Node) -> Positions:
    body, positions = _settled_body(tracker, node)
    condition = _followed(tracker, node.graphs[0], positions)
    if condition.graph.outputs[0] in condition.positions:
        raise mixes_rows("each takes its own number of turns")
    node.graphs = (_finished(condition, [None]), _finished(body, positions))
    node.inputs = [v if p is None else tracker.placed(v, shape_of(v), p) for v, p in zip(node.operands, positions)]
    return positions


def _settled_body(tracker: Tracker, node: Node) -> tuple[Tracker, Positions]:
    """Finds positions that hold on every turn. A state that starts as shared zeros has rows after the first."""
    positions = [tracker.positions.get(value) for value in node.operands]
    movable = {index for index, value in enumerate(node.operands) if value in tracker.positions}
    movable = {index for index in movable if tracker.can_move(node.input(index))}
    while True:
        body, before = _followed(tracker, node.graphs[1], positions), list(positions)
        for index, (first, last) in enumerate(zip(body.graph.inputs, body.graph.outputs)):
            if positions[index] is None:
                positions[index] = body.positions.get(last)
            elif index in movable and first is last and first in body.first_moves:
                # A sequence is better moved once, before the loop, than on every turn.
                positions[index] = body.first_moves[first]
                movable.remove(index)
        if positions == before:
            return body, positions
