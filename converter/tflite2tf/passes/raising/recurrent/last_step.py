"""A layer of which only the last step is used returns no sequence.

>>> model = parse('''
... x = input float32[1,5,2]
... steps = UNIDIRECTIONAL_SEQUENCE_RNN(x, [[1.0, 2.0]], [[3.0]], [4.0], [[0.0]], time_major=False)
... y = STRIDED_SLICE(steps, [0, -1, 0], [0, 0, 0], [1, 1, 1], begin_mask=5, end_mask=5, shrink_axis_mask=2)
... ''')
>>> operators(absorb_last_steps(raise_fused_layers(expose_recurrent_state(model))))
['SimpleRnn']
"""

from itertools import compress

from tflite2tf.ir import DType, Graph, Model, Node, Value
from tflite2tf.ops.conversion import CastOptions
from tflite2tf.ops.raised.recurrent_layers import STATE_COUNTS
from tflite2tf.ops.rules import ranked
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.pipeline import infer_types
from tflite2tf.passes.raising.recurrent.layers import layer_giving, redefine_output
from tflite2tf.passes.raising.recurrent.reading import LONGEST_CHAIN, WHOLE, before_reshapes, part_of
from tflite2tf.passes.raising.recurrent.views import view_of
from tflite2tf.passes.rewiring import replace_uses

_TIME = 1


def absorb_last_steps(model: Model) -> Model:
    graphs = [graph for graph in model.graphs if any(node.op in STATE_COUNTS for node in graph.nodes)]
    if not graphs:
        return model
    copies = {copy for graph in graphs for copy in _copy_states_for_last_steps(graph)}
    remove_dead_nodes(model)
    for graph in graphs:
        _give_last_steps(model, graph, copies)
    return infer_types(model)


def _copy_states_for_last_steps(graph: Graph) -> list[Node]:
    """The last step is the layer's first state. Once it is copied from there, the sequence may have no reader left."""
    is_plain = [len(node.outputs) == 1 and node.output.referent is None for node in graph.nodes]
    layers = {node: layer for node in compress(graph.nodes, is_plain) if (layer := _layer_ending_in(node.output))}
    copies = {
        node: Node("CAST", [layer.outputs[1]], node.outputs, CastOptions(DType.FLOAT32))
        for node, layer in layers.items()
    }
    graph.nodes = [copies.get(node, node) for node in graph.nodes]
    return list(copies.values())


def _layer_ending_in(value: Value) -> Node | None:
    """The layer whose last step the value is, as [batch, units]."""
    if value.shape is None or len(value.shape) != 2:
        return None
    source = _before_reshapes_and_whole_slices(value)
    layer = layer_giving(source)
    if layer is None or layer.options.return_sequences:
        layer = _layer_sliced_for(source)
    return layer if layer and ranked(layer.outputs[1], 2, "state")[1] == value.shape[1] else None


def _before_reshapes_and_whole_slices(value: Value) -> Value:
    for _ in range(LONGEST_CHAIN):
        value = before_reshapes(value)
        part = part_of(value)
        if part is None or any(span != WHOLE for span in part.spans):
            break
        value = part.source
    return value


def _layer_sliced_for(value: Value) -> Node | None:
    sequence, spans = part_of(value) or (value, [WHOLE] * 3)
    if sequence.rank != 3:
        return None
    source, order, reversed_axes = view_of(sequence)
    if source.shape is None or reversed_axes - {_TIME} or order.index(0) > order.index(2):
        return None
    time = source.shape[_TIME]
    last = slice(time - 1, time) if isinstance(time, int) else slice(-1, None)
    wanted = WHOLE if time == 1 else slice(0, 1) if reversed_axes else last
    return layer_giving(source) if spans == [wanted if axis == _TIME else WHOLE for axis in order] else None


def _give_last_steps(model: Model, graph: Graph, copies: set[Node]) -> None:
    """Has each layer define its last step itself, in the place of a result that nothing reads."""
    readers, outputs = graph.consumers(), set(graph.outputs)
    aliases: dict[Value, Value] = {}
    for layer in (node for node in graph.nodes if node.op in STATE_COUNTS):
        result, state = layer.outputs[:2]
        last_steps = [reader.output for reader in readers.get(state, ()) if reader in copies]
        if result not in readers and result not in outputs and result.referent is None:
            layer.options = layer.options._replace(return_sequences=False)
            redefine_output(layer, last_steps[0] if last_steps else Value(f"{result.name}/last", result.dtype))
        aliases.update(dict.fromkeys(last_steps, state if layer.options.return_sequences else layer.output))
    graph.nodes = [node for node in graph.nodes if node not in copies]
    replace_uses(model, graph, aliases)
