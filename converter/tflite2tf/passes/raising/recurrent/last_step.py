"""A layer of which only the last step is used returns no sequence.

>>> model = parse('''
... x = input float32[1,5,2]
... steps = UNIDIRECTIONAL_SEQUENCE_RNN(x, [[1.0, 2.0]], [[3.0]], [4.0], [[0.0]], time_major=False)
... y = STRIDED_SLICE(steps, [0, -1, 0], [0, 0, 0], [1, 1, 1], begin_mask=5, end_mask=5, shrink_axis_mask=2)
... ''')
>>> operators(absorb_last_steps(raise_fused_layers(expose_recurrent_state(model))))
['SimpleRnn']
"""

from tflite2tf.ir import Graph, Model, Node, Value
from tflite2tf.ops.recurrent_layers import STATE_COUNTS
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
    for graph in graphs:
        _read_states_for_last_steps(model, graph)
    remove_dead_nodes(model)
    for graph in graphs:
        _drop_unread_sequences(graph)
    return infer_types(model)


def _read_states_for_last_steps(model: Model, graph: Graph) -> None:
    """The last step is the layer's result if that is no sequence, and in any case its first state."""
    used = {*graph.consumers(), *graph.outputs}
    aliases: dict[Value, Value] = {}
    kept: list[Node] = []
    for node in graph.nodes:
        is_candidate = len(node.outputs) == 1 and node.output.referent is None
        layer = _layer_ending_in(node.output) if is_candidate else None
        if layer is None:
            kept.append(node)
            continue
        index = int(layer.options.return_sequences)
        old = layer.outputs[index]
        if old.referent or (old in used and old.origin):
            aliases[node.output] = old
        else:
            aliases[old] = node.output
            redefine_output(layer, node.output, index)
            used.add(node.output)
    graph.nodes = kept
    replace_uses(model, graph, aliases)


def _layer_ending_in(value: Value) -> Node | None:
    """The layer whose last step the value is, as [batch, units]."""
    if value.shape is None or len(value.shape) != 2:
        return None
    source = _before_reshapes_and_whole_slices(value)
    layer = layer_giving(source)
    if layer is None or layer.options.return_sequences:
        layer = _layer_sliced_for(source)
    return layer if layer and layer.input(2).shape and layer.input(2).shape[:1] == value.shape[1:] else None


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


def _drop_unread_sequences(graph: Graph) -> None:
    """The first state takes the result's place, and a state that is stored gets a new value to be stored from."""
    used = {*graph.consumers(), *graph.outputs}
    for layer in graph.nodes:
        if layer.op in STATE_COUNTS and layer.output not in used and layer.output.referent is None:
            layer.options = layer.options._replace(return_sequences=False)
            state = layer.outputs[1]
            redefine_output(layer, state, 0)
            redefine_output(layer, Value(f"{state.name}/state", state.dtype, referent=state.referent), 1)
            state.referent = None
