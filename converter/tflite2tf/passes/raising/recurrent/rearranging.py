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

from tflite2tf.ir import DType, Graph, Model, Node, Value
from tflite2tf.ops.raised.recurrent_layers import STATE_COUNTS
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.pipeline import infer_types
from tflite2tf.passes.raising.matching import Site, apply_rule
from tflite2tf.passes.raising.recurrent.layers import layer_giving, redefine_output
from tflite2tf.passes.raising.recurrent.reading import before_reshapes
from tflite2tf.passes.raising.recurrent.views import SAME_ORDER, View, append_view, ignores_shape, view_of
from tflite2tf.passes.rewiring import NodeList, replace_uses


def shorten_output_rearranging(model: Model) -> Model:
    graphs = [graph for graph in model.graphs if any(node.op in STATE_COUNTS for node in graph.nodes)]
    for graph in graphs:
        _shorten(model, graph)
    return infer_types(remove_dead_nodes(model)) if graphs else model


def _view_of_layer(value: Value) -> View | None:
    view = view_of(value) if value.rank == 3 and value.referent is None else None
    return view if view and view.source is not value and layer_giving(view.source) else None


def _shorten(model: Model, graph: Graph) -> None:
    views = {value: view for value in graph.values() if (view := _view_of_layer(value))}
    nodes = NodeList()
    copies: dict[Value, list[Value]] = {}
    for node in graph.nodes:
        view = views.get(node.output) if len(node.outputs) == 1 else None
        if view and view == View(view.source):
            copies.setdefault(view.source, []).append(node.output)
        elif view:
            append_view(nodes, view, into=node.output)
        else:
            operand = views.get(node.input(0)) if ignores_shape(node) else None
            if operand and operand.transposes_nothing:
                node.inputs[0] = append_view(nodes, operand._replace(order=SAME_ORDER))
            nodes.append(node)
    graph.nodes = list(nodes)

    aliases: dict[Value, Value] = {}
    for result, values in copies.items():
        # The layer defines a tensor of the file, so that the validator can compare it.
        kept = next((value for value in (result, *values) if value.origin), result)
        assert result.producer is not None
        redefine_output(result.producer, kept)
        aliases.update(dict.fromkeys([result, *values], kept))
    replace_uses(model, graph, aliases)


def absorb_input_rearranging(model: Model) -> Model:
    inputs: dict[View, Value] = {}  # so that the two directions of a layer go on reading one value

    def absorb(site: Site, node: Node) -> bool:
        if node.op not in STATE_COUNTS:
            return False
        view = view_of(node.input(0))
        if view.source is node.input(0):
            return False
        time_axis = view.order[1]
        if time_axis in view.reversed_axes:
            node.options = node.options._replace(go_backwards=not node.options.go_backwards)
        view = view._replace(reversed_axes=view.reversed_axes - {time_axis})
        if view not in inputs:
            inputs[view] = _append_input(site.nodes, view)
        operands = [inputs[view], *node.inputs[1:]]
        site.nodes.append(Node(node.op, operands, node.outputs, node.options, position=node.position))
        return True

    return apply_rule(model, absorb)


def _append_input(nodes: NodeList, view: View) -> Value:
    """The converter merges a transpose of one row with the reshape before it, and so does this with its inverse."""
    earlier, shape = before_reshapes(view.source), view.source.shape
    if shape and earlier is not view.source and view.order != SAME_ORDER and not view.reversed_axes:
        sizes = [size if isinstance(size := shape[axis], int) else -1 for axis in view.order]
        if view.transposes_nothing and sizes.count(-1) <= 1:
            return nodes.op("RESHAPE", earlier, nodes.constant(sizes, DType.INT32, "shape"))
    return append_view(nodes, view)
