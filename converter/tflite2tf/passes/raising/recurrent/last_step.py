"""A layer of which only the last step is used returns no sequence.

>>> model = parse('''
... x = input float32[1,5,2]
... steps = UNIDIRECTIONAL_SEQUENCE_RNN(x, [[1.0, 2.0]], [[3.0]], [4.0], [[0.0]], time_major=False)
... y = STRIDED_SLICE(steps, [0, -1, 0], [0, 0, 0], [1, 1, 1], begin_mask=5, end_mask=5, shrink_axis_mask=2)
... ''')
>>> operators(absorb_last_steps(raise_fused_layers(expose_recurrent_state(model))))
['SimpleRnn']
"""

from dataclasses import replace
from functools import partial

from tflite2tf.ir import DType, Model, Node, Value
from tflite2tf.ops.conversion import CastOptions
from tflite2tf.ops.rules import ranked
from tflite2tf.passes.raising.recurrent.layers import LAYERS, has_layers, layer_giving
from tflite2tf.passes.raising.recurrent.views import view_of
from tflite2tf.passes.rewriting.declining import attempt, present, require
from tflite2tf.passes.rewriting.matching import is_used
from tflite2tf.passes.rewriting.reshapes import copied_from
from tflite2tf.passes.rewriting.rules import Editor, apply_rule
from tflite2tf.passes.rewriting.slices import WHOLE, part_of
from tflite2tf.passes.rewriting.walks import end_of_trail

_TIME = 1


def absorb_last_steps(model: Model) -> Model:
    if not has_layers(model):
        return model
    # The last step is the layer's first state. Once it is copied from there, the sequence may have no reader left.
    layers = {node: layer for node in model.nodes() if (layer := attempt(_layer_ending_in, node))}
    copies: set[Node] = set()

    def copy_state(editor: Editor, node: Node) -> None:
        state = present(layers.get(node)).outputs[1]
        with editor.replacing(node) as new:
            new.op("CAST", state, options=CastOptions(DType.FLOAT32), into=node.output)
        copies.update(new)

    return apply_rule(apply_rule(model, copy_state), partial(_give_last_step, copies), *LAYERS)


def _layer_ending_in(node: Node) -> Node:
    """Returns the layer whose last step the node gives, as [batch, units]."""
    require(len(node.outputs) == 1 and node.output.referent is None and node.output.rank == 2)
    source = end_of_trail(node.output, _copied_or_sliced_whole)
    layer = layer_giving(source)
    if layer is None or layer.options.return_sequences:
        layer = _layer_sliced_for(source)
    require(ranked(layer.outputs[1], 2, "state")[1] == present(node.output.shape)[1])
    return layer


def _copied_or_sliced_whole(value: Value) -> Value | None:
    part = part_of(value)
    return part.source if part and all(span == WHOLE for span in part.spans) else copied_from(value)


def _layer_sliced_for(value: Value) -> Node:
    """Returns the layer of whose sequence the value is the last step. A sequence of one step needs no slice."""
    part = part_of(value)
    sequence = part.source if part else value
    spans = part.spans if part else [WHOLE] * 3
    require(sequence.rank == 3)
    source, order, reversed_axes = view_of(sequence)
    require(reversed_axes <= {_TIME} and order.index(0) < order.index(2))
    time = present(source.shape)[_TIME]
    if time == 1:
        last = WHOLE
    elif reversed_axes:
        last = slice(0, 1)
    else:
        last = slice(time - 1, time) if isinstance(time, int) else slice(-1, None)
    require(spans == [last if axis == _TIME else WHOLE for axis in order])
    return present(layer_giving(source))


def _give_last_step(copies: set[Node], editor: Editor, layer: Node) -> None:
    """Has the layer define its last step itself, in the place of a result that nothing uses, and drops the copies."""
    result, state = layer.outputs[:2]
    own_copies = sorted(copies.intersection(state.readers), key=editor.places.__getitem__)
    if not is_used(result):
        last_step = own_copies[0].output if own_copies else Value(f"{result.name}/last", result.dtype)
        options = layer.options._replace(return_sequences=False)
        with editor.replacing(layer, *own_copies[:1]) as new:
            new.append(replace(layer, outputs=[last_step, *layer.outputs[1:]], options=options))
        [layer] = new
        own_copies = own_copies[1:]
    for copy in own_copies:
        editor.drop_copy(copy, state if layer.options.return_sequences else layer.output)
