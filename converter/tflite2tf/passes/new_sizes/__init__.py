"""Rewrites the operators that have the inputs' sizes built in, so that a model means the same at other sizes.

>>> model = parse('''
... x = input float32[1,4,4,3]
... a = AVERAGE_POOL_2D(x, padding=VALID, stride_w=2, stride_h=2, filter_width=4, filter_height=4)
... b = RESIZE_BILINEAR(a, [4, 4])
... y = RESHAPE(b, [1, 16, 3])
... ''')
>>> graph = follow_new_sizes(model, {model.graphs[0].inputs[0]: (1, 5, 6, 3)}).graphs[0]
>>> [node.output.shape for node in graph.nodes if node.op != "Const"]
[(1, 1, 1, 3), (1, 5, 6, 3), (1, 30, 3)]

A rule compares an operand's old shape with its new one. It rewrites the operator where the old sizes show what was
meant, and raises ShapeError where they leave a doubt. It makes only builtin operators, so that LiteRT runs the result.
"""

from collections import Counter
from collections.abc import Callable, Mapping

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Graph, Model, Node, Value
from tflite2tf.ir.dims import Dims
from tflite2tf.ops import definition_of
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.new_sizes import counts, images, reshapes, slices
from tflite2tf.passes.new_sizes.site import History, Site
from tflite2tf.passes.shape_inference import ShapeInference

_FOLLOWING = "These operators had the old sizes built in, and follow the new ones"  # how the model's note begins

# A rule returns whether it has rewritten the operator.
_RULES: dict[str, Callable[[Site, Node], bool]] = {
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"), images.follow_pool),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), images.follow_resize),
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D"), images.check_convolution),
    "TRANSPOSE_CONV": images.follow_transposed_convolution,
    "RESHAPE": reshapes.follow_reshape,
    "FULLY_CONNECTED": reshapes.check_dense,
    "SLICE": slices.follow_slice,
    "STRIDED_SLICE": slices.follow_strided_slice,
    "GATHER": slices.check_gather,
    **dict.fromkeys(("MUL", "DIV"), counts.follow_average),
    **dict.fromkeys(("FLOOR_DIV", "FLOOR_MOD"), counts.check_coordinates),
}


def follow_new_sizes(model: Model, shapes: Mapping[Value, Dims]) -> Model:
    """Gives the inputs these shapes. The model's shapes must have been inferred, and are again afterward."""
    walk = _Walk(model)
    for value, shape in shapes.items():
        value.shape = shape
    walk.run()
    if walk.rewritten:
        found = ", ".join(f"{count} {op}" for op, count in walk.rewritten.items())
        model.notes.append(f"{_FOLLOWING}: {found}.")
        remove_dead_nodes(model)
    return model


def follows_new_sizes(model: Model) -> bool:
    """Tells whether `follow_new_sizes` has rewritten any of its operators."""
    return any(note.startswith(_FOLLOWING) for note in model.notes)


class _Walk(ShapeInference):
    """Infers shapes, and applies the rules when it first comes to a graph."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.rewritten: Counter[str] = Counter()
        self._history = History(model)
        self._waiting = set(model.graphs)

    def _visit(self, graph: Graph) -> None:
        if graph not in self._waiting:
            super()._visit(graph)
            return
        self._waiting.remove(graph)
        self._visited.add(graph)
        site = Site(self._history)
        for node in graph.nodes:
            first = len(site.nodes)
            self._apply_rule(site, node)
            super()._visit(Graph(nodes=site.nodes[first:]))
            site.note_maps(node)
        graph.nodes = list(site.nodes)

    def _apply_rule(self, site: Site, node: Node) -> None:
        op, place = node.op, node.place
        try:
            if op in _RULES and definition_of(node) and _RULES[op](site, node):
                self.rewritten[op] += 1
        except ShapeError as error:
            raise ShapeError(f"{place}: {error}") from error
        site.append(node)
