"""Where the inputs of an entry graph may have their batch."""

from collections.abc import Iterator
from typing import NamedTuple

from tflite2tf.errors import InvalidModelError, LimitError
from tflite2tf.ir import Dim, Model, Signature, Value
from tflite2tf.ir.copying import copy_model
from tflite2tf.passes.pipeline import infer_types
from tflite2tf.passes.rebatching.walk import Loops

TRIAL_SIZES = (2, 3)


class Plan(NamedTuple):
    """How one entry graph is batched. Inputs go by their position, so that a plan can be tried on a copy."""

    axes: tuple[int | None, ...]  # the batch axis of each input; None if all rows share the input
    rows: int = 1  # the batch size that the file was made for
    gaining: frozenset[int] = frozenset()  # the inputs that get an axis in front
    outputs_gain: bool = False
    rows_first: bool = False  # see `rebatch`
    is_one_example: bool = False  # see `Tracker`
    was_mixed: bool = False  # the file takes any batch, but its rows then affect each other
    loops: Loops = Loops.NONE


def used_inputs(signature: Signature) -> list[Value]:
    """Without those that carry state."""
    graph, state = signature.graph, set(signature.state_inputs.values())
    used = {*graph.outputs, *(value for node in graph.nodes for value in node.operands)}
    return [value for value in graph.inputs if value in used and value not in state]


def _length(value: Value, axis: int) -> Dim:
    """A dynamic batch is followed as a batch of one."""
    if value.shape is None or len(value.shape) <= axis:
        return None
    return value.shape[axis] if isinstance(value.shape[axis], int) else 1


def natural_plans(signature: Signature) -> Iterator[Plan]:
    """The plans that give no input of the file a new axis, the likeliest first."""
    inputs, used = signature.graph.inputs, used_inputs(signature)
    plans = []
    candidates = [value for value in used or inputs if (value.rank or 0) > 1 or _length(value, 0) == 1]
    leading = [size for value in candidates if isinstance(size := _length(value, 0), int) and size]
    if leading:
        rows = 1 if 1 in leading else leading[0]
        plans.append(Plan(tuple(0 if _length(value, 0) == rows else None for value in inputs), rows))
    elif not used:
        plans.append(Plan((None,) * len(inputs)))
    sequence = next(filter(_may_be_time_major, used), None)
    if sequence is not None and isinstance(rows_of_sequence := _length(sequence, 1), int):
        time_major = Plan(tuple(_axis_beside_sequence(value, rows_of_sequence) for value in inputs), rows_of_sequence)
        # Otherwise a mask or a state of one row would get the batch, and all rows would share the sequence.
        is_likelier = rows_of_sequence == 1 and bool(plans) and plans[0].axes[inputs.index(sequence)] is None
        plans.insert(0 if is_likelier else len(plans), time_major)
    for plan in plans:
        yield from _with_state(signature, plan)


def _may_be_time_major(value: Value) -> bool:
    """As [time, batch, features], which is PyTorch's default for sequences."""
    if value.shape is None or len(value.shape) < 3 or value.shape[0] == 1 or 0 in value.shape:
        return False
    return isinstance(value.shape[0], int) or value.shape[1] == 1


def _axis_beside_sequence(value: Value, rows: int) -> int | None:
    """A mask is [batch, time] even where the sequence is time-major."""
    axes = (1, 0) if (value.rank or 0) > 2 else (0, 1)
    return next((axis for axis in axes if _length(value, axis) == rows), None)


def _with_state(signature: Signature, plan: Plan) -> Iterator[Plan]:
    """State without a batch axis may be the same for all rows, as a count of calls is. If not, it needs an axis."""
    yield plan
    state = set(signature.state_inputs.values())
    lacking = {i for i, value in enumerate(signature.graph.inputs) if value in state and plan.axes[i] is None}
    if lacking and plan.rows == 1:
        axes = tuple(0 if index in lacking else axis for index, axis in enumerate(plan.axes))
        yield plan._replace(axes=axes, gaining=frozenset(lacking))


def front_axis_plan(signature: Signature) -> Plan:
    count = len(signature.graph.inputs)
    return Plan((0,) * count, gaining=frozenset(range(count)), outputs_gain=True, is_one_example=True)


def free_inputs(signature: Signature) -> list[Value]:
    return [value for value in signature.graph.inputs if value.shape and not isinstance(value.shape[0], int)]


def at_trial_sizes(part: Model) -> list[Model]:
    """Copies of a model of one entry graph at several batch sizes, if it takes any. Many only say that they do."""
    signature = next(iter(part.signatures.values()))
    if set(free_inputs(signature)).isdisjoint(used_inputs(signature)):
        return []
    trials = []
    for size in TRIAL_SIZES:
        trial = copy_model(part)
        for value in free_inputs(next(iter(trial.signatures.values()))):
            value.shape = (size, *(value.shape or ())[1:])
        try:
            trials.append(infer_types(trial))
        except LimitError:
            raise
        except InvalidModelError:
            return []
    return trials
