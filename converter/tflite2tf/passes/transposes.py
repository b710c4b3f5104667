"""Merges each transpose with the one before it, also across elementwise operators, and drops those that cancel.

>>> model = parse('''
... x = input float32[2,3,4]
... a = TRANSPOSE(x, [2, 0, 1])
... b = TANH(a)
... c = TRANSPOSE(b, [1, 2, 0])
... y = NEG(c)
... ''')
>>> operators(remove_dead_nodes(cancel_transposes(model)))
['TANH', 'NEG']
"""

from collections import Counter

import numpy as np

from tflite2tf.ir import Constant, DType, Graph, Model, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.rules import integers, same_quantization
from tflite2tf.ops.traits import Axes
from tflite2tf.passes.rewriting.nodes import NodeList, uncompared


def cancel_transposes(model: Model) -> Model:
    """The shapes of the values that it lays out anew must be inferred afterward."""
    for graph in model.graphs:
        _cancel_in(graph)
    return model


def _order(node: Node | None) -> list[int] | None:
    """None also for one that changes the scale, which it does by keeping the codes."""
    if node is None or node.op != "TRANSPOSE" or not same_quantization(node.input(0), node.output):
        return None
    order = integers(node.input(1))
    return order and [axis % len(order) for axis in order]


def _cancel_in(graph: Graph) -> None:
    uses = Counter(value for node in graph.nodes for value in node.inputs) + Counter(graph.outputs)
    constants, nodes = NodeList(), []
    aliases: dict[Value, Value] = {}
    for node in graph.nodes:
        node.inputs = [value and aliases.get(value, value) for value in node.inputs]
        nodes.append(node)
        if not (second := _order(node)):
            continue
        chain, start = _chain(node.input(0), uses)
        if not (first := _order(start.producer)) or start.producer is None:
            continue
        source = start.producer.input(0)
        uses[source] += 1
        for link in chain:
            _lay_out(link, np.argsort(first).tolist(), start, source, constants)
        merged = [first[axis] for axis in second]
        node.inputs = [node.input(0) if chain else source, constants.constant(merged, DType.INT32, "permutation")]
        if merged != sorted(merged):
            continue
        if chain:  # its last operator now gives the very result
            chain[0].outputs[0] = node.output
            nodes.pop()
        elif node.output not in graph.outputs:
            aliases[node.output] = source
            uses[source] += uses[node.output]
            nodes.pop()
        elif (producer := source.producer) and uses[source] == 2 and uses[start] == 1 and producer.op != "Const":
            start.producer.inputs[0] = node.output  # dead now, but it must stay well formed until it is removed
            producer.outputs[producer.outputs.index(source)] = node.output
            nodes.pop()
    graph.nodes = [*constants, *nodes]


def _pads(node: Node) -> bool:
    """With a constant, and not with a mirror image."""
    return traits_of(node).axes is Axes.PADDING and not hasattr(node.options, "mode")


def _chain(value: Value, uses: Counter[Value | None]) -> tuple[list[Node], Value]:
    """The operators behind a value that work in any layout and serve nothing else, and the value before them."""
    chain = []
    while (node := value.producer) and uses[value] == 1 and (traits_of(node).is_layout_free or _pads(node)):
        computed = [operand for operand in node.operands if operand.constant is None]
        per_channel = any(v.quantization and not v.quantization.is_per_tensor for v in (*node.operands, value))
        if (
            len(computed) != 1
            or computed[0].rank != value.rank
            or per_channel
            or (_pads(node) and computed[0] is not node.inputs[0])
        ):
            break
        chain.append(node)
        value = computed[0]
    return chain, value


def _lay_out(node: Node, order: list[int], old_start: Value, new_start: Value, constants: NodeList) -> None:
    """Has an operator of a chain work on the tensor as it was before the first transpose."""
    for index, value in enumerate(node.inputs):
        if value is old_start:
            node.inputs[index] = new_start
        elif value is not None and value.constant is not None and value.constant.size > 1:
            data = Constant.of(value.constant.numpy()[order]) if _pads(node) else _transposed(value.constant, order)
            moved = constants.constant(data, value.constant.dtype, value.name)
            moved.origin = None if _pads(node) else value.origin  # by which tuned weights find their way back
            node.inputs[index], moved.quantization = moved, value.quantization
    node.output.origin = uncompared(node.output.origin)


def _transposed(constant: Constant, order: list[int]) -> Constant:
    """Of an operand that is broadcast, and so may lack leading axes."""
    padded = (1,) * (len(order) - len(constant.shape)) + constant.shape
    shape = tuple(padded[axis] for axis in order)
    return Constant.derived(constant.dtype, shape, lambda data: data.reshape(padded).transpose(order), constant)
