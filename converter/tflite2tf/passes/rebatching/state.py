"""State in a batch: each row has its own, along the first axis."""

from tflite2tf.analyses.state_slots import read_slots, written_slots
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Model, Node, Value, dims
from tflite2tf.ir.origins import BatchPosition
from tflite2tf.ops import definition_of
from tflite2tf.ops.traits import Axes
from tflite2tf.passes.rebatching.rules import rule
from tflite2tf.passes.rebatching.tracker import FIRST, Tracker, lost, shape_of
from tflite2tf.passes.rewriting.nodes import entry_graphs
from tflite2tf.text.quoting import quoted

_WAY_OUT = "; or pass --state reset, or write ONNX or Keras, whose state is passed in and out with any batch"


def rebatch_state(model: Model, trackers: list[Tracker], resets_state: bool) -> None:
    """Sizes the variable tensors, and the initial values of the resource variables that calls change."""
    for tracker in trackers:
        for variable in list(tracker.graph.variables):
            _rebatch_variable_tensor(model, tracker, variable, resets_state)
    graphs = [tracker.graph for tracker in trackers]
    assigned: set[Value | None] = {
        slot for slot in written_slots(graphs) if not any(slot in g.variables for g in graphs)
    }
    for node in (node for graph in graphs for node in graph.nodes if node.graphs and node.op != "CALL_ONCE"):
        if not assigned.isdisjoint([*read_slots(node.graphs), *written_slots(node.graphs)]):
            raise UnsupportedError(f"{node.place}: a batch cannot be followed to a variable inside control flow")
    others = [graph for graph in entry_graphs(model) if graph not in graphs]
    if not assigned.isdisjoint([*read_slots(others), *written_slots(others)]):
        raise UnsupportedError("the rows need a copy each of variables that they share in another signature")
    if assigned and trackers[0].size is None:
        way_out = "" if resets_state else _WAY_OUT
        raise UnsupportedError(f"each row has its own copy of the variables, which needs a fixed batch size{way_out}")
    for tracker in trackers:
        tracker.batched_variables = assigned
    for graph in dict.fromkeys(node.graphs[0] for node in model.nodes() if node.op == "CALL_ONCE" and assigned):
        initializer = Tracker(graph, trackers[0].rows, trackers[0].size, {})
        for node in graph.nodes:
            if node.op == "ASSIGN_VARIABLE" and node.input(0).referent in assigned:
                node.inputs[1] = initializer.placed(node.input(1), _state_shape(node.input(1)), FIRST)
            initializer.nodes.append(node)
        graph.nodes = list(initializer.nodes)


def _state_shape(value: Value) -> tuple[int, ...]:
    if not dims.is_static(value.shape) or not value.shape:
        raise UnsupportedError(f"the state {quoted(value.name)} has no first axis of a fixed size for the rows")
    return value.shape


def _rebatch_variable_tensor(model: Model, tracker: Tracker, variable: Value, resets_state: bool) -> None:
    shape = _state_shape(variable)
    if shape[0] % tracker.rows:
        raise UnsupportedError(f"the state {quoted(variable.name)} does not have a row for each of the input's")
    if tracker.size is not None:
        variable.shape = (shape[0] // tracker.rows * tracker.size, *shape[1:])
        tracker.positions[variable] = FIRST
        return
    if not resets_state:
        raise UnsupportedError(f"state that is kept between calls needs a fixed batch size{_WAY_OUT}")
    dtype, quantization = variable.dtype or DType.FLOAT32, variable.quantization
    start = quantization.zero_point.flat[0] if quantization and dtype is DType.INT8 else 0
    blank = Value(variable.name, dtype, shape, quantization)
    tracker.nodes.op("FILL", tracker.batched_sizes(shape, 0), tracker.nodes.constant(start, dtype, "blank"), into=blank)
    tracker.positions[blank] = FIRST
    tracker.graph.variables.remove(variable)
    tracker.graph.replace(variable, blank)
    for value in tracker.graph.values():
        if value.referent is variable:
            value.referent = None


@rule("READ_VARIABLE")
def _read(tracker: Tracker, node: Node) -> None:
    tracker.nodes.append(node)
    if node.input(0).referent in tracker.batched_variables:
        shape, value = _state_shape(node.output), node.output
        assert tracker.size is not None
        tracker.positions[value] = FIRST
        # Its declared shape is the one that a read has.
        value.origin = value.origin and value.origin._replace(
            shape=(shape[0] // tracker.rows * tracker.size, *shape[1:])
        )


@rule("ASSIGN_VARIABLE")
def _assign(tracker: Tracker, node: Node) -> BatchPosition:
    node.inputs[1] = tracker.placed(node.input(1), _state_shape(node.input(1)), FIRST)
    return FIRST


@rule(Axes.RECURRENT)
def _recurrent(tracker: Tracker, node: Node) -> None:
    definition, source = definition_of(node), node.input(0)
    assert definition is not None
    position = BatchPosition(1 if getattr(node.options, "time_major", False) else 0)
    if node.op == "BIDIRECTIONAL_SEQUENCE_LSTM" and node.options.merge_outputs and not position.axis:
        raise lost("with merge_outputs, its kernel takes one row")
    for index, value in enumerate(node.inputs):
        if value is not None and index in definition.initial_states:
            node.inputs[index] = tracker.placed(value, shape_of(value), FIRST)
        elif value is not None and index and (value in tracker.positions) != (index in definition.updates):
            raise lost(f"through its operand {quoted(value.name)}")
    if shape_of(source)[position.axis] != tracker.rows:
        raise lost("the operator's own batch is not the model's")
    node.inputs[0] = tracker.placed(source, shape_of(source), position)
    tracker.nodes.append(node)
    tracker.positions.update(dict.fromkeys(node.outputs, position))
    if definition.initial_states:  # a state has no time axis to come before its rows
        tracker.positions.update(dict.fromkeys(node.outputs[-len(definition.initial_states) :], FIRST))
