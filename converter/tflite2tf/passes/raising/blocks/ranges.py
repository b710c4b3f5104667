"""Tells the clamps that only mark a calibrated range from the activations that they were merged with.

>>> model = parse('''
... x = input int8[4] scale=0.1 zero_point=0
... y = ADD(x, x, fused_activation_function=RELU6) int8 scale=0.01 zero_point=-128
... ''')
>>> from tflite2tf.passes.dequantization import dequantize
>>> from tflite2tf.passes.raising.clips import raise_clips
>>> add, clip = separate_ranges(raise_clips(dequantize(model))).graphs[0].nodes
>>> add.options.fused_activation_function, clip.marks_range, clip.options.low, round(clip.options.high, 2)
('RELU6', True, -inf, 2.55)

A range that begins at zero counts as a ReLU, since converters leave out an activation that the range implies.
"""

import math
from collections.abc import Hashable

from tflite2tf.ir import DType, Graph, Model, Node
from tflite2tf.ops import traits_of
from tflite2tf.ops.raised.activations import ClipOptions
from tflite2tf.passes.rewriting.matching import activation_of, is_private
from tflite2tf.passes.rewriting.nodes import NodeList, detach_output, entry_graphs

_SIX = 6


def separate_ranges(model: Model) -> Model:
    """Leaves each clamp that `marks_range` with nothing that the model needs once it is calibrated again."""
    for graph in entry_graphs(model):
        has_relu6 = any("RELU6" in (node.op, activation_of(node), _activation_in_file(node)) for node in graph.nodes)
        nodes = NodeList()
        for node in graph.nodes:
            if node.marks_range and node.op == "Clip" and node.options.low == 0:
                _split_off_relu(nodes, node, has_relu6)
            nodes.append(node)
        graph.nodes = list(nodes)
    return model


def _activation_in_file(node: Node | None) -> str:
    return getattr(node and node.imported_options, "fused_activation_function", "NONE")


def _split_off_relu(nodes: NodeList, clip: Node, has_relu6: bool) -> None:
    source = clip.input(0)
    layer = source.producer
    is_layer = layer is not None and (traits_of(layer).product is not None or layer.op == "ADD")
    is_relu6 = is_layer and has_relu6 and clip.options.high <= _SIX and _activation_in_file(layer) != "RELU"
    activation = "RELU6" if is_relu6 or _activation_in_file(layer) == "RELU6" else "RELU"
    clip.options = ClipOptions(high=clip.options.high)
    is_hidden = source.origin is None or source.origin.subgraph < 0  # the validator does not compare it
    if (
        layer
        and traits_of(layer).fuses_clamp
        and activation_of(layer) == "NONE"
        and is_private([layer], clip)
        and is_hidden
    ):
        layer.options = layer.options._replace(fused_activation_function=activation)
        return
    result = nodes.op(activation, source)
    result.name, result.shape = clip.output.name, source.shape
    clip.inputs = [result]


def add_placeholders(graph: Graph) -> None:
    """Gives a range without bounds to each node whose like in another use of its block has a range."""
    ranged = {_place(node) for node in graph.nodes if node.use and _has_range(node)}
    nodes = NodeList()
    for node in graph.nodes:
        nodes.append(node)
        is_float = [value.dtype for value in node.outputs] == [DType.FLOAT32]
        if node.use and is_float and not node.marks_range and _place(node) in ranged and not _has_range(node):
            result = detach_output(node)
            node.output.name = result.name
            nodes.op("Clip", node.output, options=ClipOptions(-math.inf, math.inf), into=result)
            nodes[-1].marks_range = True
            nodes[-1].use = node.use
    graph.nodes = list(nodes)


def _place(node: Node) -> Hashable:
    return node.use and node.use.block, node.op, node.role, activation_of(node)


def _has_range(node: Node) -> bool:
    reader = node.output.only_reader if len(node.outputs) == 1 else None
    return reader is not None and reader.marks_range
