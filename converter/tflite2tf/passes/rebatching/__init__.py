"""Gives a model another batch size, so that a batch equals its rows run one by one.

>>> model = parse('''
... x = input float32[1,4,6]
... y = RESHAPE(x, [1, 24])
... ''')
>>> rebatch(model, None).graphs[0].outputs
[Value("y": float32[B,24])]

The pass follows where the rows lie in every tensor. Shapes stay those of the original batch until it ends.
"""

from tflite2tf.errors import UnsupportedError, quoted
from tflite2tf.ir import Graph, Model, Node, Symbol, Value
from tflite2tf.ir.dims import format_shape
from tflite2tf.ops import traits_of
from tflite2tf.passes.constant_folding import fold_constants
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.pipeline import infer_types
from tflite2tf.passes.rebatching import (  # noqa: F401
    attention_rules,
    lookup_rules,
    normalization_rules,
    product_rules,
    slicing_rules,
)
from tflite2tf.passes.rebatching.rules import follow
from tflite2tf.passes.rebatching.state import rebatch_state
from tflite2tf.passes.rebatching.tracker import FIRST, Tracker, shape_of
from tflite2tf.passes.rewiring import detach_output, entry_graphs, replace_outputs, uncompared


def rebatch(model: Model, size: int | None, *, resets_state: bool = False) -> Model:
    """`size` None is dynamic. Raises UnsupportedError, with the operators, where rows mix or cannot be followed."""
    graphs = entry_graphs(model)
    for value in (value for graph in graphs for value in graph.inputs):
        if value.shape and not isinstance(value.shape[0], int):
            value.shape = (1, *value.shape[1:])
    infer_types(model)
    trackers = [Tracker(graph, _original_rows(graph), size) for graph in graphs]
    derived = [_derived_outputs(tracker) for tracker in trackers]  # folding cuts the ties that run through a shape
    remove_dead_nodes(fold_constants(model, weights=False))
    problems: list[str] = []
    rebatch_state(model, trackers, resets_state)
    for tracker in trackers:
        problems += _rebatch_graph(tracker)
    if problems:
        raise UnsupportedError(problems)
    for tracker, outputs in zip(trackers, derived):
        _repeat_shared_outputs(model, tracker, outputs)
        for value, position in tracker.positions.items():
            value.origin = value.origin and value.origin._replace(batch=position._replace(original_rows=tracker.rows))
            if value in tracker.graph.inputs and value.shape:
                value.shape = (size or Symbol.named("B"), *value.shape[1:])
    return infer_types(remove_dead_nodes(model))


def _original_rows(graph: Graph) -> int:
    """The first size of the inputs. One that has another first size is shared by all rows."""
    leading = [
        value.shape[0] for value in graph.inputs if value.shape and (len(value.shape) > 1 or value.shape[0] == 1)
    ]
    if not leading or 0 in leading:
        shapes = ", ".join(f"{quoted(value.name)} {format_shape(value.shape)}" for value in graph.inputs)
        raise UnsupportedError(f"no input has a batch axis: {shapes or 'there are none'}")
    return 1 if 1 in leading or not isinstance(leading[0], int) else leading[0]


def _derived_outputs(tracker: Tracker) -> set[Value]:
    """The outputs that depend on an input with rows, if only on its shape."""
    graph, reached = tracker.graph, set(tracker.positions)
    for node in graph.nodes:
        if not reached.isdisjoint(node.inputs):
            reached.update(node.outputs)
    return reached.intersection(graph.outputs)


def _repeat_shared_outputs(model: Model, tracker: Tracker, derived: set[Value]) -> None:
    """Each row gets its copy of an output that is the same for all, such as anchors, unless it has no batch axis."""
    graph, repeated = tracker.graph, {}
    for value in dict.fromkeys(graph.outputs):
        if value not in tracker.positions and value.shape != () and (value in derived or _has_one_row(tracker, value)):
            repeated[value] = tracker.placed(value, shape_of(value), FIRST)
            repeated[value].name, repeated[value].origin = value.name, value.origin
            value.name, value.origin = f"{value.name}/row", uncompared(value.origin)
    replace_outputs(model, graph, repeated)
    graph.nodes = list(tracker.nodes)


def _has_one_row(tracker: Tracker, value: Value) -> bool:
    return tracker.rows == 1 and value.shape is not None and value.shape[0] == 1


def _rebatch_graph(tracker: Tracker) -> list[str]:
    graph, problems, outputs = tracker.graph, [], set(tracker.graph.outputs)
    lost: set[Value | None] = set()  # behind a refused operator, nothing more can be said
    for node in graph.nodes:
        try:
            if lost.isdisjoint(node.inputs):
                follow(tracker, node)
                _put_rows_first(tracker, node, outputs)
                continue
        except UnsupportedError as error:
            problems.append(f"{node.place}: {error}")
        lost.update(node.outputs)
    graph.nodes = list(tracker.nodes)
    for value in graph.outputs:
        if value in tracker.positions and tracker.positions[value].outer != 1:
            place = value.producer.place if value.producer else ""
            problems.append(f"{place}: the rows of a batch would be interleaved in the output {quoted(value.name)}")
    return problems


def _put_rows_first(tracker: Tracker, node: Node, outputs: set[Value]) -> None:
    """A model's output has one row after another, unless the rows have an axis of their own."""
    for index, value in enumerate(node.outputs):
        position = tracker.positions.get(value, FIRST)
        if value in outputs and position != FIRST and tracker.rows == 1 and not tracker.has_own_axis(value):
            detach_output(node, index)
            tracker.positions[node.outputs[index]] = position
            last = tracker.placed(node.outputs[index], shape_of(value), FIRST).producer
            assert last is not None
            last.outputs, value.producer, tracker.positions[value] = [value], last, FIRST


def require_batch_kernels(model: Model) -> None:
    """For a model that stays in TFLite, where these operators' kernels take one row only."""
    problems = [
        f"{node.place}: its TFLite kernel takes no batch; write a SavedModel, or cut it off with --outputs"
        for node in model.nodes()
        if traits_of(node).takes_one_row and (node.input(0).shape or (1,))[0] != 1
    ]
    if problems:
        raise UnsupportedError(problems)
