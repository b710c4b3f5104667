"""Gives image inputs and outputs the NCHW layout, and cancels the transposes that then meet.

>>> model = parse('''
... x = input float32[1,8,6,3]
... planes = TRANSPOSE(x, [0, 3, 1, 2])
... y = MEAN(planes, [2, 3])
... ''')
>>> operators(channels_first(model)), model.graphs[0].inputs
(['MEAN'], [Value("x": float32[1,3,8,6])])
"""

from dataclasses import replace

from tflite2tf.ir import DType, Graph, Model, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.raised.decoders import WITH_HEADS
from tflite2tf.ops.rules import integers
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.pipeline import infer_types
from tflite2tf.passes.rewriting.nodes import NodeList, entry_graphs
from tflite2tf.passes.transposes import cancel_transposes

_TO_NCHW, _TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)
_COLOUR_CHANNELS = (1, 3, 4)


def channels_first(model: Model) -> Model:
    """An input or output that is NCHW already, as those of many models from PyTorch are, stays as it is."""
    for graph in entry_graphs(model):
        axes = _channel_axes(graph)
        state_count = max(len(signature.state) for signature in model.signatures.values())  # state keeps its layout
        inputs, outputs = (ends[: len(ends) - state_count] for ends in (graph.inputs, graph.outputs))
        results = {value: _permuted(value) for value in outputs if axes.get(value) == 3}
        nodes = NodeList()
        for value in [value for value in inputs if axes.get(value) == 3]:
            fed = _permuted(value)
            graph.replace_input(value, fed)
            value.name, value.origin = f"{value.name}/channels_last", None
            nodes.op("TRANSPOSE", fed, nodes.constant(_TO_NHWC, DType.INT32, "to_channels_last"), into=value)
        nodes += graph.nodes
        for value, result in results.items():
            value.name += "/channels_last"
            nodes.op("TRANSPOSE", value, nodes.constant(_TO_NCHW, DType.INT32, "to_channels_first"), into=result)
        graph.nodes = list(nodes)
        graph.outputs[: len(outputs)] = [results.get(value, value) for value in outputs]
        for signature in model.signatures.values():
            signature.outputs = {name: results.get(value, value) for name, value in signature.outputs.items()}
    return infer_types(remove_dead_nodes(cancel_transposes(model)))


def _permuted(value: Value) -> Value:
    quantization = value.quantization and value.quantization._replace(axis=_TO_NCHW.index(value.quantization.axis))
    shape = value.shape and tuple(value.shape[axis] for axis in _TO_NCHW)
    origin = value.origin and value.origin._replace(permutation=_TO_NCHW)
    return replace(value, shape=shape, quantization=quantization, origin=origin, producer=None, referent=None)


def _channel_axes(graph: Graph) -> dict[Value, int]:
    """Spreads what the image operators say of their layout, both ways, through those that keep or permute axes."""
    axes = {
        value: 3
        for node in graph.nodes
        if (images := traits_of(node).images)
        for value in (*(node.input(index) for index in images), *node.outputs)
        if value.rank == 4
    }
    for node in (*reversed(graph.nodes), *graph.nodes):
        _spread(node, axes)
    attends = any(node.op == "Attention" for node in graph.nodes)
    for value in graph.inputs:
        has_colours = value.shape is not None and len(value.shape) == 4 and value.shape[3] in _COLOUR_CHANNELS
        has_heads = any(reader.op in WITH_HEADS for reader in value.readers) or (attends and not value.readers)
        if has_colours and not has_heads:
            axes.setdefault(value, 3)
    for node in graph.nodes:
        _spread(node, axes)
    return axes


def _spread(node: Node, axes: dict[Value, int]) -> None:
    traits = traits_of(node)
    if node.op == "TRANSPOSE" and (order := integers(node.input(1))) and len(order) == 4:
        order = [axis % 4 for axis in order]
        if node.output in axes:
            axes.setdefault(node.input(0), order[axes[node.output]])
        if node.input(0) in axes:
            axes.setdefault(node.output, order.index(axes[node.input(0)]))
    elif (traits.is_layout_free or traits.carries_layout) and node.output.rank == 4:
        images = [value for value in (*node.outputs, *node.operands) if value.rank == 4 and value.constant is None]
        if (known := next((axes[value] for value in images if value in axes), None)) is not None:
            for value in images:
                axes.setdefault(value, known)
