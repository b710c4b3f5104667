"""Gives a model another batch size, so that a batch equals its rows run one by one.

>>> model = parse('''
... x = input float32[1,4,6]
... y = RESHAPE(x, [1, 24])
... ''')
>>> rebatch(model, None).graphs[0].outputs
[Value("y": float32[B,24])]

`rebatch` follows where the rows lie in every tensor, and refuses where it cannot. `give_any_batch` then goes further:
it adds a batch axis to a model that has none, and runs operators on one row at a time.

| Module | Job |
|---|---|
| `plans`, `choosing` | Which axis of each input is the batch, found by trying plans on copies |
| `rewrite`, `walk` | Carrying out a plan, operator by operator |
| `tracker`, `sizes` | Where the rows lie, and moving them |
| `rules`, `*_rules`, `state`, `widening` | How each operator carries them |
| `front_axis`, `row_loop`, `notes` | The ways out, and what the user is told of them |
"""

from tflite2tf.ir import Model
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.idle_counters import remove_idle_counters
from tflite2tf.passes.rebatching.choosing import Chooser, plans_for_any_batch
from tflite2tf.passes.rebatching.rewrite import entry_signatures, rewrite


def rebatch(model: Model, size: int | None, *, resets_state: bool = False, rows_first: bool = False) -> Model:
    """`size` None is dynamic. Raises UnsupportedError, with the operators, where rows mix or cannot be followed.

    With `rows_first`, an output of [1,1,8] becomes [B,1,8] even if its rows arrive on the second axis. A raised model
    needs that, since it has lost the transposes of axes of size 1 that would have put them back.
    """
    plans = [chooser.followed_plan() for chooser in _choosers(model, size, resets_state)]
    return rewrite(model, [plan and plan._replace(rows_first=rows_first) for plan in plans], size, resets_state)


def give_any_batch(
    model: Model, size: int | None, *, resets_state: bool = False, keeps_kernels: bool = False, rows_first: bool = False
) -> Model:
    """Refuses little but state that needs a fixed size. `keeps_kernels` is for a model that stays in TFLite."""
    plans = plans_for_any_batch(model, _choosers(model, size, resets_state, keeps_kernels))
    plans = [plan and plan._replace(rows_first=rows_first) for plan in plans]
    return rewrite(model, plans, size, resets_state, keeps_kernels)


def _choosers(model: Model, size: int | None, resets_state: bool, keeps_kernels: bool = False) -> list[Chooser]:
    remove_dead_nodes(remove_idle_counters(model))
    return [Chooser(model, signature, size, resets_state, keeps_kernels) for signature in entry_signatures(model)]
