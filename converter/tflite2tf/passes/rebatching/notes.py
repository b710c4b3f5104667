"""What a user must be told of a batch that is not simply the first axis of every input."""

from collections.abc import Iterable, Sequence

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Model, Signature, dims
from tflite2tf.passes.rebatching.plans import Plan, used_inputs
from tflite2tf.passes.rebatching.tracker import Tracker
from tflite2tf.passes.rebatching.walk import Loops
from tflite2tf.text.quoting import quoted


def about(model: Model, signature: Signature, note: str) -> str:
    return f"Signature {quoted(signature.key)}: {note}" if len(model.signatures) > 1 else note


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(quoted, names))


def describe(
    model: Model, signature: Signature, plan: Plan, tracker: Tracker, refusals: Sequence[UnsupportedError]
) -> list[str]:
    notes, positions, used = [], tracker.positions, used_inputs(signature)
    inputs = {name: value for name, value in signature.inputs.items() if value in used}
    if shared := [name for name, value in inputs.items() if value not in positions]:
        notes.append(f"All rows of a batch share {_listed(shared)}, for want of a batch axis.")
    if time_major := [name for name, value in inputs.items() if value in positions and positions[value].axis]:
        notes.append(f"The batch is the second axis of {_listed(time_major)}.")
    if plan.outputs_gain:
        notes.append("The model had no batch axis, so its inputs and outputs have gained one in front.")
    if plan.was_mixed:
        notes.append("The file takes any batch, but mixes its rows. The export treats each row by itself.")
    if plan.loops is Loops.ALL:
        notes.append("The export runs the rows of a batch one at a time, as the batch axis cannot be followed.")
    elif refusals:
        others = f" The same goes for {len(refusals) - 1} more." if len(refusals) > 1 else ""
        notes.append(f"The export runs the rows of a batch one at a time from {refusals[0]}.{others}")
    outputs = signature.outputs.items() if refusals and all(dims.is_static(v.shape) for v in used) else ()
    if ragged := [name for name, value in outputs if value in positions and not dims.is_static(value.shape)]:
        notes.append(f"Each row may give another size of {_listed(ragged)}; they are joined along the first axis.")
    return [about(model, signature, note) for note in notes]
