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
from tflite2tf.ops.traits import Axes
from tflite2tf.passes.raising.recurrent.layers import has_layers
from tflite2tf.passes.raising.recurrent.views import SAME_ORDER, SWAPPED, View, append_view, ignores_shape, view_of
from tflite2tf.passes.rewriting.declining import present, require
from tflite2tf.passes.rewriting.matching import is_private
from tflite2tf.passes.rewriting.nodes import uncompared
from tflite2tf.passes.rewriting.rules import Editor, apply_rule
from tflite2tf.passes.rewriting.walks import MOST_STEPS, nearby


def keep_batch_first(model: Model) -> Model:
    return apply_rule(model, _cancel, "TRANSPOSE", "RESHAPE", "FULLY_CONNECTED") if has_layers(model) else model


def _cancel(editor: Editor, node: Node) -> None:
    """Has the batch stay first up to a node that swaps time and batch back, or that flattens the steps of one row."""
    source = node.input(0)
    require(source.rank == 3)
    swaps_back = node.output.rank == 3 and view_of(node.output) == View(source, SWAPPED)
    flattens = ignores_shape(node) and present(source.shape)[1] == 1
    require(swaps_back or flattens)
    chain = sorted(_stepwise_chain(source), key=editor.places.__getitem__)
    require(is_private(chain, node))

    swapped: dict[Value, Value] = {}
    with editor.replacing(node) as new:
        for link in chain:
            for value in _sequences_read_by(link):
                if value not in swapped:
                    swapped[value] = append_view(new, view_of(value)._replace(order=SAME_ORDER))
            old = link.output
            is_last = swaps_back and old is source
            swapped[old] = node.output if is_last else replace(old, origin=uncompared(old.origin))
            inputs = [value and swapped.get(value, value) for value in link.inputs]
            new.append(replace(link, inputs=inputs, outputs=[swapped[old]]))
        if not swaps_back:
            new.append(replace(node, inputs=[swapped[source], *node.inputs[1:]]))


def _stepwise_chain(last: Value) -> list[Node]:
    """Returns the nodes that compute the value step by step. Declines unless they read only swapped sequences."""

    def producers(values: list[Value]) -> list[Node]:
        require(all(value.rank == 3 for value in values))
        nodes = [present(value.producer) for value in values if view_of(value).order != SWAPPED]
        require(all(len(node.outputs) == 1 and _is_stepwise(node) for node in nodes))
        return nodes

    chain = nearby(producers([last]), lambda node: producers(_sequences_read_by(node)), most=MOST_STEPS)
    require(0 < len(chain) <= MOST_STEPS)
    return chain


def _sequences_read_by(node: Node) -> list[Value]:
    return [value for value in node.operands if _is_sequence(value)]


def _is_sequence(value: Value) -> bool:
    """Tells a sequence from a scale, a bias or weights, which are the same for all steps and rows."""
    constant = value.constant
    return constant is None or (len(constant.shape) >= 3 and constant.shape[:-1] != (1, 1))


def _is_stepwise(node: Node) -> bool:
    if node.op == "FULLY_CONNECTED":
        return bool(node.options.keep_num_dims) and not any(map(_is_sequence, node.operands[1:]))
    traits = traits_of(node)
    others = [value for value in node.operands if not _is_sequence(value)]
    varies_by_row = any(value.shape and any(size != 1 for size in value.shape[:-1]) for value in others)
    return (traits.is_layout_free or traits.axes is Axes.LAST_AXIS) and not varies_by_row
