"""Carries out a plan for each entry graph. Shapes stay those of the original batch until the end."""

from collections.abc import Sequence

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Model, Signature, Symbol, Value
from tflite2tf.ir.origins import BatchPosition
from tflite2tf.ops.rules import replace_dim
from tflite2tf.passes.constant_folding import fold_constants
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.pipeline import infer_types
from tflite2tf.passes.rebatching import (  # noqa: F401
    attention_rules,
    control_flow_rules,
    lookup_rules,
    normalization_rules,
    product_rules,
    slicing_rules,
)
from tflite2tf.passes.rebatching.front_axis import add_front_axes
from tflite2tf.passes.rebatching.notes import describe
from tflite2tf.passes.rebatching.plans import Plan, free_inputs, used_inputs
from tflite2tf.passes.rebatching.state import rebatch_state
from tflite2tf.passes.rebatching.tracker import FIRST, Tracker, shape_of
from tflite2tf.passes.rebatching.walk import Walk
from tflite2tf.passes.rewriting.nodes import uncompared
from tflite2tf.text.quoting import quoted


def entry_signatures(model: Model) -> list[Signature]:
    """One for each entry graph."""
    return list({signature.graph: signature for signature in model.signatures.values()}.values())


def rewrite(
    model: Model, plans: Sequence[Plan | None], size: int | None, resets_state: bool, keeps_kernels: bool = False
) -> Model:
    """A graph without a plan takes any batch already. After an UnsupportedError, the model is of no use."""
    planned = [(signature, plan) for signature, plan in zip(entry_signatures(model), plans) if plan]
    left = [signature for signature, plan in zip(entry_signatures(model), plans) if not plan]
    for value in (value for signature in left for value in free_inputs(signature) if size):
        value.shape = replace_dim(shape_of(value), 0, size)
    for signature, plan in planned:
        _settle_inputs(model, signature, plan)
    infer_types(model)
    trackers = [_tracker(signature, plan, size) for signature, plan in planned]
    derived = [_derived_outputs(tracker) for tracker in trackers]  # folding cuts the ties that run through a shape
    remove_dead_nodes(fold_constants(model, weights=False))
    rebatch_state(model, trackers, resets_state)
    for (signature, plan), tracker, outputs in zip(planned, trackers, derived):
        walk = Walk(tracker, plan.loops, _leading_outputs(signature, plan), keeps_kernels)
        walk.run()
        _require_steady_state(signature, tracker)
        _repeat_shared_outputs(tracker, outputs)
        model.notes += describe(model, signature, plan, tracker, walk.refusals)
    for tracker in trackers:
        _record_positions(tracker)
    called = (graph for tracker in trackers for graph in tracker.graph.reachable())
    model.graphs = list(dict.fromkeys([*model.graphs, *called]))
    return infer_types(remove_dead_nodes(model))


def _settle_inputs(model: Model, signature: Signature, plan: Plan) -> None:
    """Gives the inputs the shapes of the original batch."""
    for index, (value, axis) in enumerate(zip(signature.graph.inputs, plan.axes)):
        if index in plan.gaining and value.shape is None:  # old files do not tell a scalar from an unknown rank
            value.shape = value.origin.default_shape if value.origin else ()
        elif index not in plan.gaining and axis is not None:
            value.shape = replace_dim(shape_of(value), axis, plan.rows)
    if plan.gaining:
        add_front_axes(infer_types(model), signature, plan)


def _tracker(signature: Signature, plan: Plan, size: int | None) -> Tracker:
    used = set(used_inputs(signature))
    # The batch size is read off the first, and a caller may feed an unused input anything.
    ordered = sorted(zip(signature.graph.inputs, plan.axes), key=lambda item: item[0] not in used)
    positions = {value: BatchPosition(axis) for value, axis in ordered if axis is not None}
    tracker = Tracker(signature.graph, plan.rows, size, positions)
    tracker.is_one_example = plan.is_one_example and plan.rows == 1
    return tracker


def _leading_outputs(signature: Signature, plan: Plan) -> set[Value]:
    if plan.outputs_gain:
        return set(signature.graph.outputs)
    axes = dict(zip(signature.graph.inputs, plan.axes))
    pairs = zip(signature.state_inputs.values(), signature.state_outputs.values())
    leading = {given for fed, given in pairs if axes[fed] == 0}
    if plan.rows_first and not any(plan.axes):
        leading.update(value for value in signature.outputs.values() if value.shape and value.shape[0] == 1)
    return leading


def _require_steady_state(signature: Signature, tracker: Tracker) -> None:
    for (name, fed), given in zip(signature.state_inputs.items(), signature.state_outputs.values()):
        if given in tracker.positions and tracker.positions[given] != tracker.positions.get(fed):
            raise UnsupportedError(f"the state {quoted(name)} does not have a row for each of the input's")


def _derived_outputs(tracker: Tracker) -> set[Value]:
    """The outputs that depend on an input with rows, if only on its shape."""
    graph, reached = tracker.graph, set(tracker.positions)
    for node in graph.nodes:
        if not reached.isdisjoint(node.inputs):
            reached.update(node.outputs)
    return reached.intersection(graph.outputs)


def _repeat_shared_outputs(tracker: Tracker, derived: set[Value]) -> None:
    """Each row gets its copy of an output that is the same for all, such as anchors, unless it has no batch axis."""
    graph = tracker.graph
    shared = [value for value in dict.fromkeys(graph.outputs) if tracker.positions and value not in tracker.positions]
    for value in shared:
        if value.shape != () and (value in derived or _has_one_row(tracker, value)):
            repeated = tracker.placed(value, shape_of(value), FIRST)
            repeated.name = value.name
            repeated.origin = value.origin
            value.name = f"{value.name}/row"
            value.origin = uncompared(value.origin)
            graph.replace_output(value, repeated)
    graph.nodes = list(tracker.nodes)


def _has_one_row(tracker: Tracker, value: Value) -> bool:
    return tracker.rows == 1 and value.shape is not None and value.shape[0] == 1


def _record_positions(tracker: Tracker) -> None:
    """Tells the validator where the rows lie, and gives the inputs the new batch size."""
    inputs = set(tracker.graph.inputs)
    for value, position in tracker.positions.items():
        if origin := value.origin:
            is_added = position.is_added or (origin.batch is not None and origin.batch.is_added)
            value.origin = origin._replace(batch=position._replace(original_rows=tracker.rows, is_added=is_added))
        if value in inputs:
            value.shape = replace_dim(shape_of(value), position.axis, tracker.size or Symbol.named("B"))
