"""Two layers that read one sequence in opposite directions, and whose results are merged, become one.

>>> model = parse('''
... x = input float32[1,5,1]
... ahead = UNIDIRECTIONAL_SEQUENCE_RNN(x, [[1.0]], [[2.0]], [3.0], [[0.0]], time_major=False)
... turned = REVERSE_V2(x, [1])
... behind = UNIDIRECTIONAL_SEQUENCE_RNN(turned, [[4.0]], [[5.0]], [6.0], [[0.0]], time_major=False)
... aligned = REVERSE_V2(behind, [1])
... y = CONCATENATION(ahead, aligned, axis=2)
... ''')
>>> model = absorb_input_rearranging(raise_fused_layers(expose_recurrent_state(model)))
>>> operators(join_directions(model))
['Bidirectional']
"""

import posixpath
from typing import NamedTuple

from tflite2tf.ir import Graph, Model, Node, Value
from tflite2tf.ops.raised.recurrent_layers import STATE_COUNTS, BidirectionalOptions
from tflite2tf.ops.rules import integers
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.pipeline import infer_types
from tflite2tf.passes.raising.matching import either_order, lone_number, made_by
from tflite2tf.passes.raising.recurrent.layers import layer_giving
from tflite2tf.passes.rewiring import detach_output

_MERGE_MODES = {"CONCATENATION": "concat", "ADD": "sum", "MUL": "mul"}
_OPERANDS_OF_A_DIRECTION = 5


class _Pair(NamedTuple):
    forward: Node
    backward: Node
    merge_mode: str
    merging: list[Node]  # from the layers' results to the merged one


def join_directions(model: Model) -> Model:
    graphs = [graph for graph in model.graphs if any(node.op in STATE_COUNTS for node in graph.nodes)]
    for graph in graphs:
        _Joiner(graph).run()
    return infer_types(remove_dead_nodes(model)) if graphs else model


class _Joiner:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._readers, self._outputs = graph, graph.consumers(), set(graph.outputs)
        self._places = {node: place for place, node in enumerate(graph.nodes)}

    def run(self) -> None:
        successors: dict[Node, list[Node]] = {}
        for pair in [pair for node in self._graph.nodes if (pair := self._pair_merged_by(node))]:
            earlier, later = sorted(pair[:2], key=self._places.__getitem__)
            readers = {reader for value in earlier.outputs for reader in self._readers.get(value, ())}
            if all(self._places[reader] > self._places[later] for reader in readers.difference(pair.merging)):
                successors.update({node: [] for node in (earlier, *pair.merging)})
                successors[later] = _joined(pair)
        self._graph.nodes = [new for node in self._graph.nodes for new in successors.get(node, [node])]

    def _only_reader(self, value: Value) -> Node | None:
        readers = self._readers.get(value, [])
        return readers[0] if len(readers) == 1 and value not in self._outputs and value.referent is None else None

    def _pair_merged_by(self, merge: Node) -> _Pair | None:
        if merge.op not in _MERGE_MODES or len(merge.inputs) != 2 or not _has_known_activation(merge):
            return None
        if merge.op == "CONCATENATION" and merge.options.axis not in (-1, (merge.output.rank or 0) - 1):
            return None
        orders = list(either_order(merge))
        for first, second in orders[:1] if merge.op == "CONCATENATION" else orders:
            turning = made_by(second, "REVERSE_V2")
            forward, backward = layer_giving(first), layer_giving(turning.input(0) if turning else second)
            if not forward or not backward or not _are_opposite(forward, backward, turning):
                continue
            has_equal_units = forward.input(2).shape == backward.input(2).shape
            is_private = all(map(self._only_reader, (first, second, backward.output)))
            if is_private and (merge.op == "CONCATENATION" or has_equal_units):
                merging = [turning, merge] if turning else [merge]
                halving = self._only_reader(merge.output)
                if made_by(merge.output, "ADD") and halving and _halves(halving, merge.output):
                    return _Pair(forward, backward, "ave", [*merging, halving])
                return _Pair(forward, backward, _MERGE_MODES[merge.op], merging)
        return None


def _are_opposite(forward: Node, backward: Node, turning: Node | None) -> bool:
    """`turning` reverses the backward layer's result. A sequence of one step has no direction, and needs none."""
    x, returns_sequences = forward.input(0), forward.options.return_sequences
    if (
        forward.op != backward.op
        or x is not backward.input(0)
        or returns_sequences != backward.options.return_sequences
    ):
        return False
    if turning and not (returns_sequences and integers(turning.input(1)) in ([1], [-2])):
        return False
    is_aligned = turning is not None or not returns_sequences
    is_one_step = x.shape is not None and x.shape[1] == 1
    return is_one_step or (is_aligned and backward.options.go_backwards and not forward.options.go_backwards)


def _has_known_activation(node: Node) -> bool:
    activation = node.options.fused_activation_function
    return activation == "NONE" or (activation in ("RELU", "RELU6") and node.op != "CONCATENATION")


def _halves(node: Node, value: Value) -> bool:
    if node.op not in ("MUL", "DIV") or not _has_known_activation(node) or node.output.rank != value.rank:
        return False
    if node.op == "DIV":
        return lone_number(node.input(1)) == 2
    return any(lone_number(operand) == 0.5 for operand in node.operands)


def _scope(pair: _Pair) -> str:
    """Keras 2 gives the directions no names, but the merge has one such as "model/bidirectional/concat"."""
    shared = posixpath.commonpath([layer.options.name.lstrip("/") for layer in pair[:2]])
    return shared or posixpath.dirname(pair.merging[0].output.name.split(";")[0])


def _joined(pair: _Pair) -> list[Node]:
    """An activation that the converter has fused into the merge is an operator again."""
    forward, backward = pair.forward, pair.backward
    options = BidirectionalOptions(
        forward.options._replace(go_backwards=False),
        backward.options._replace(go_backwards=True),
        pair.merge_mode,
        _scope(pair),
    )
    operands = [layer.optional_input(1 + index) for layer in pair[:2] for index in range(_OPERANDS_OF_A_DIRECTION)]
    outputs = [pair.merging[-1].output, *forward.outputs[1:], *backward.outputs[1:]]
    layer = Node("Bidirectional", [forward.input(0), *operands], outputs, options, position=forward.position)
    activation = pair.merging[-1].options.fused_activation_function
    if activation == "NONE":
        return [layer]
    result = detach_output(layer)
    return [layer, Node(activation, [layer.output], [result], position=pair.merging[-1].position)]
