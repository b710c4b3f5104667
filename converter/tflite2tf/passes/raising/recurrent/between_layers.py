"""Between two loops the converter keeps time first. What it computes there for each step needs no such order.

>>> model = parse('''
... x = input float32[2,5,1]
... steps = UNIDIRECTIONAL_SEQUENCE_RNN(x, [[1.0]], [[2.0]], [3.0], [[0.0], [0.0]], time_major=False)
... by_time = TRANSPOSE(steps, [1, 0, 2])
... scaled = MUL(by_time, [4.0])
... y = TRANSPOSE(scaled, [1, 0, 2])
... ''')
>>> operators(keep_batch_first(raise_fused_layers(expose_recurrent_state(model))))
['SimpleRnn', 'MUL']
"""

from dataclasses import replace

from tflite2tf.ir import Model, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.raised.recurrent_layers import STATE_COUNTS
from tflite2tf.ops.traits import Axes
from tflite2tf.passes.raising.matching import Site, apply_rule
from tflite2tf.passes.raising.recurrent.reading import LONGEST_CHAIN
from tflite2tf.passes.raising.recurrent.views import SAME_ORDER, SWAPPED, append_view, ignores_shape, view_of
from tflite2tf.passes.rewiring import uncompared


def keep_batch_first(model: Model) -> Model:
    return apply_rule(model, _cancel) if any(node.op in STATE_COUNTS for node in model.nodes()) else model


def _cancel(site: Site, node: Node) -> bool:
    """For a node that swaps time and batch back, or that flattens the steps of one row."""
    if node.op not in ("TRANSPOSE", "RESHAPE", "FULLY_CONNECTED") or node.input(0).rank != 3:
        return False
    source = node.input(0)
    swaps_back = node.output.rank == 3 and view_of(node.output) == (source, SWAPPED, frozenset())
    flattens = ignores_shape(node) and source.shape is not None and source.shape[1] == 1
    chain = _stepwise_chain(source) if swaps_back or flattens else []
    if not chain or not site.is_private(chain, node):
        return False

    swapped: dict[Value, Value] = {}
    for link in chain:
        for value in filter(_is_sequence, link.operands):
            if value not in swapped:
                swapped[value] = append_view(site.nodes, view_of(value)._replace(order=SAME_ORDER))
        old = link.output
        new = node.output if swaps_back and old is source else replace(old, origin=uncompared(old.origin))
        site.nodes.append(replace(link, inputs=[v and swapped.get(v, v) for v in link.inputs], outputs=[new]))
        swapped[old] = new
    if not swaps_back:
        site.nodes.append(replace(node, inputs=[swapped[source], *node.inputs[1:]]))
    return True


def _is_sequence(value: Value) -> bool:
    """As against a scale, a bias or weights, which are the same for all steps and rows."""
    return not (value.constant and (len(value.constant.shape) < 3 or value.constant.shape[:-1] == (1, 1)))


def _is_stepwise(node: Node) -> bool:
    if node.op == "FULLY_CONNECTED":
        return bool(node.options.keep_num_dims) and not any(map(_is_sequence, node.operands[1:]))
    traits = traits_of(node)
    others = [value for value in node.operands if not _is_sequence(value)]
    varies_by_row = any(value.shape and any(size != 1 for size in value.shape[:-1]) for value in others)
    return (traits.is_layout_free or traits.axes is Axes.LAST_AXIS) and not varies_by_row


def _stepwise_chain(last: Value) -> list[Node]:
    """In order, the nodes that compute the value step by step from swapped sequences. Empty if it has other sources."""
    chain: dict[Node, None] = {}

    def collect(value: Value, depth: int) -> bool:
        node = value.producer
        if value.rank != 3 or node is None or not depth or len(chain) > LONGEST_CHAIN:
            return False
        if node in chain or view_of(value).order == SWAPPED:
            return True
        if len(node.outputs) != 1 or not _is_stepwise(node):
            return False
        is_found = all(collect(operand, depth - 1) for operand in filter(_is_sequence, node.operands))
        chain[node] = None
        return is_found

    return list(chain) if collect(last, LONGEST_CHAIN) else []
