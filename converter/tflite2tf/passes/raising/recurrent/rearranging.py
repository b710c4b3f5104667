"""Cancels the transposes around a raised layer. A layer that reads its sequence reversed goes backwards instead.

>>> model = parse('''
... x = input float32[2,5,1]
... by_time = TRANSPOSE(x, [1, 0, 2])
... backwards = REVERSE_V2(by_time, [0])
... steps = UNIDIRECTIONAL_SEQUENCE_RNN(backwards, [[1.0]], [[2.0]], [3.0], [[0.0], [0.0]], time_major=True)
... y = TRANSPOSE(steps, [1, 0, 2])
... ''')
>>> model = raise_fused_layers(expose_recurrent_state(model))
>>> operators(absorb_input_rearranging(shorten_output_rearranging(model)))
['SimpleRnn']
>>> model.graphs[0].nodes[-1].options.go_backwards
True
"""

from dataclasses import replace
from functools import partial

from tflite2tf.ir import Model, Node, Value
from tflite2tf.passes.raising.recurrent.layers import LAYERS, has_layers, layer_giving
from tflite2tf.passes.raising.recurrent.views import SAME_ORDER, View, append_view, ignores_shape, view_of
from tflite2tf.passes.rewriting.declining import present, require
from tflite2tf.passes.rewriting.new_nodes import NewNodes
from tflite2tf.passes.rewriting.reshapes import before_copies, reshape_target
from tflite2tf.passes.rewriting.rules import Editor, apply_rule


def shorten_output_rearranging(model: Model) -> Model:
    """Makes each view of a layer's result directly from that result."""
    if not has_layers(model):
        return model
    # The views are all read first, since reading one takes the shapes that new values lack.
    views = {}
    for value in (value for node in model.nodes() for value in node.outputs):
        view = view_of(value) if value.rank == 3 and value.referent is None else View(value)
        if view.source is not value and (layer := layer_giving(view.source)):
            views[value] = (layer, view)
    return apply_rule(model, partial(_shorten, views))


def _shorten(views: dict[Value, tuple[Node, View]], editor: Editor, node: Node) -> None:
    def current_view(value: Value) -> View:
        layer, view = present(views.get(value))
        return view._replace(source=layer.output)

    if len(node.outputs) == 1 and node.output in views:
        view = current_view(node.output)
        if view == View(view.source):
            # The layer should define a tensor of the file, so that the validator can compare it.
            editor.drop_copy(node, view.source, keeps_copy=node.output.origin is not None and not view.source.origin)
            return
        with editor.replacing(node) as new:
            append_view(new, view, into=node.output)
    elif ignores_shape(node):
        view = current_view(node.input(0))
        require(view.transposes_nothing)
        with editor.replacing(node) as new:
            x = append_view(new, view._replace(order=SAME_ORDER))
            new.append(replace(node, inputs=[x, *node.inputs[1:]]))


def absorb_input_rearranging(model: Model) -> Model:
    return apply_rule(model, partial(_absorb, {}), *LAYERS)


def _absorb(inputs: dict[View, Value], editor: Editor, layer: Node) -> None:
    """Has the layer read as early a value as it can. With `inputs`, two directions go on reading one value."""
    view = view_of(layer.input(0))
    require(view.source is not layer.input(0))
    options = layer.options
    time_axis = view.order[1]
    if time_axis in view.reversed_axes:
        options = options._replace(go_backwards=not options.go_backwards)
        view = view._replace(reversed_axes=view.reversed_axes - {time_axis})
    with editor.replacing(layer) as new:
        if view not in inputs:
            inputs[view] = _append_input(new, view)
        new.append(replace(layer, inputs=[inputs[view], *layer.inputs[1:]], options=options))


def _append_input(new: NewNodes, view: View) -> Value:
    """Appends the view. If that only transposes one row, it is merged with the reshape before it."""
    earlier = before_copies(view.source)
    is_reshape = view.order != SAME_ORDER and view.transposes_nothing and not view.reversed_axes
    if is_reshape and earlier is not view.source:
        shape = present(view.source.shape)
        if target := reshape_target(tuple(shape[axis] for axis in view.order)):
            return new.reshape(earlier, target)
    return append_view(new, view)
