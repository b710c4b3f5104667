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

from tflite2tf.ir import Model, Node, Value
from tflite2tf.ops.raised.recurrent_layers import BidirectionalOptions
from tflite2tf.passes.raising.recurrent.layers import layer_giving
from tflite2tf.passes.rewriting.constants import scaled_operand
from tflite2tf.passes.rewriting.declining import attempt, present, require
from tflite2tf.passes.rewriting.matching import activation_of, axes_in, leaves_graph, made_by, readers_of
from tflite2tf.passes.rewriting.new_nodes import NewNodes
from tflite2tf.passes.rewriting.rules import Editor, apply_rule

_MERGE_MODES = {"CONCATENATION": "concat", "ADD": "sum", "MUL": "mul"}
_OPERANDS_OF_A_DIRECTION = 5


class _Pair(NamedTuple):
    forward: Node
    backward: Node
    merge_mode: str
    merging: list[Node]  # from the layers' results to the merged one


def join_directions(model: Model) -> Model:
    return apply_rule(model, _join, *_MERGE_MODES)


def _join(editor: Editor, merge: Node) -> None:
    require(len(merge.inputs) == 2 and _has_known_activation(merge))
    first, second = merge.operands
    if merge.op == "CONCATENATION":
        require(merge.options.axis in (-1, (merge.output.rank or 0) - 1))
        pair = _pair(merge, first, second)
    else:
        pair = attempt(_pair, merge, first, second) or _pair(merge, second, first)
    # The joined layer runs in the place of the later one, so nothing before that may need the earlier one's states.
    places = editor.places
    earlier, later = sorted((pair.forward, pair.backward), key=places.__getitem__)
    require(all(places[reader] > places[later] for reader in readers_of(earlier) if reader not in pair.merging))
    with editor.replacing(later, earlier, *pair.merging) as new:
        _append_joined(new, pair)


def _pair(merge: Node, ahead: Value, behind: Value) -> _Pair:
    """Reads the merge's operands as the results of a forward and a backward layer."""
    reversal = made_by(behind, "REVERSE_V2")
    forward = present(layer_giving(ahead))
    backward = present(layer_giving(reversal.input(0) if reversal else behind))
    _require_opposite(forward, backward, reversal)
    require(all(map(_only_user, (ahead, behind, backward.output))))
    has_equal_units = forward.input(2).shape == backward.input(2).shape
    require(has_equal_units or merge.op == "CONCATENATION")
    merging = [reversal, merge] if reversal else [merge]
    halving = _only_user(merge.output)
    if made_by(merge.output, "ADD") and halving and _halves(halving, merge.output):
        return _Pair(forward, backward, "ave", [*merging, halving])
    return _Pair(forward, backward, _MERGE_MODES[merge.op], merging)


def _only_user(value: Value) -> Node | None:
    return None if leaves_graph(value) else value.only_reader


def _require_opposite(forward: Node, backward: Node, reversal: Node | None) -> None:
    """Declines unless the layers go opposite ways over one sequence, and their results are aligned step by step."""
    x = forward.input(0)
    returns_sequences = forward.options.return_sequences
    require(forward.op == backward.op and x is backward.input(0))
    require(returns_sequences == backward.options.return_sequences)
    if reversal:
        require(returns_sequences and axes_in(reversal.input(1), 3) == [1])
    if x.shape is not None and x.shape[1] == 1:
        return  # one step has no direction
    require(reversal or not returns_sequences)
    require(backward.options.go_backwards and not forward.options.go_backwards)


def _has_known_activation(node: Node) -> bool:
    activation = activation_of(node)
    return activation == "NONE" or (activation in ("RELU", "RELU6") and node.op != "CONCATENATION")


def _halves(node: Node, value: Value) -> bool:
    return scaled_operand(node) == (value, 0.5) and _has_known_activation(node) and node.output.rank == value.rank


def _scope(pair: _Pair) -> str:
    """Returns the layer's path. Keras 2 names no directions, but names the merge like "model/bidirectional/concat"."""
    shared = posixpath.commonpath([layer.options.name.lstrip("/") for layer in (pair.forward, pair.backward)])
    return shared or posixpath.dirname(pair.merging[0].output.name.split(";")[0])


def _append_joined(new: NewNodes, pair: _Pair) -> None:
    forward, backward, merge_mode, merging = pair
    options = BidirectionalOptions(
        forward.options._replace(go_backwards=False),
        backward.options._replace(go_backwards=True),
        merge_mode,
        _scope(pair),
    )
    inputs: list[Value | None] = [forward.input(0)]
    for layer in (forward, backward):
        inputs += [layer.optional_input(1 + index) for index in range(_OPERANDS_OF_A_DIRECTION)]
    result = Value()
    outputs = [result, *forward.outputs[1:], *backward.outputs[1:]]
    new.append(Node("Bidirectional", inputs, outputs, options, position=forward.position))
    new.finish(result, merging[-1])
