"""Picks the plan for each entry graph, by trying the likely ones on copies."""

from collections.abc import Sequence
from dataclasses import replace

from tflite2tf.analyses.state_slots import written_slots
from tflite2tf.errors import ShapeError, UnsupportedError
from tflite2tf.ir import DType, Model, Shape, Signature
from tflite2tf.ir.copying import copy_model
from tflite2tf.ir.dims import format_shape
from tflite2tf.passes.rebatching.notes import about
from tflite2tf.passes.rebatching.plans import (
    TRIAL_SIZES,
    Plan,
    at_trial_sizes,
    free_inputs,
    front_axis_plan,
    natural_plans,
    used_inputs,
)
from tflite2tf.passes.rebatching.rewrite import rewrite
from tflite2tf.passes.rebatching.tracker import MixedRows
from tflite2tf.passes.rebatching.walk import Loops
from tflite2tf.text.quoting import quoted


class Chooser:
    def __init__(
        self, model: Model, signature: Signature, size: int | None, resets_state: bool, keeps_kernels: bool
    ) -> None:
        self.signature, self._settings = signature, (size, resets_state, keeps_kernels)
        self._part = replace(model, graphs=signature.graph.reachable(), signatures={signature.key: signature})
        self._trials = at_trial_sizes(self._part)
        # In a model that does take any batch, an operator that works along that axis is meant to mix the rows.
        self._plans = [plan._replace(is_one_example=not self._trials) for plan in natural_plans(signature)]

    def _refusal(self, plan: Plan) -> UnsupportedError | None:
        try:
            rewrite(copy_model(self._part), [plan], *self._settings)
        except UnsupportedError as error:
            return error
        except ShapeError as error:
            return MixedRows(f"the first axis of the inputs is no batch: {error}")
        return None

    def followed_plan(self) -> Plan:
        """The first plan whose batch can be followed all the way. Raises the likeliest plan's refusal."""
        refusals = []
        for plan in self._plans:
            if (refusal := self._refusal(plan)) is None:
                return plan
            refusals.append(refusal)
        shapes = (f"{quoted(value.name)} {format_shape(value.shape)}" for value in used_inputs(self.signature))
        raise refusals[0] if refusals else UnsupportedError(f"no input has a batch axis: {', '.join(shapes)}")

    def any_plan(self) -> Plan | None:
        """None if the graph takes any batch as it is."""
        try:
            followed = self.followed_plan()
        except UnsupportedError as refusal:
            if self.trains() or (not isinstance(refusal, MixedRows) and self._gives_a_row_for_each()):
                return None
            is_mixed = self.is_free() and isinstance(refusal, MixedRows)
        else:
            return followed._replace(loops=Loops.WHERE_NEEDED)
        of_one_row = [plan for plan in self._plans if plan.rows == 1 and not self._takes_samples(plan)]
        plans = [plan._replace(is_one_example=True, was_mixed=is_mixed) for plan in of_one_row]
        plans.append(front_axis_plan(self.signature))
        options = [plan._replace(loops=loops) for plan in plans for loops in (Loops.WHERE_NEEDED, Loops.ALL)]
        return next((plan for plan in options if self._refusal(plan) is None), options[0])

    def _takes_samples(self, plan: Plan) -> bool:
        """Whether the plan mistakes vectors for a batch: a sound of any length, or a lone setting beside the data."""
        used, free = used_inputs(self.signature), free_inputs(self.signature)
        batched = [v for v, axis in zip(self.signature.graph.inputs, plan.axes) if axis is not None and v in used]
        is_series = any(value in free and value.dtype is not DType.STRING for value in used)
        shares_data = any(value.rank and value not in batched for value in used)
        return (is_series or shares_data) and all((value.rank or 0) <= 1 for value in batched)

    def is_free(self) -> bool:
        return bool(self._trials) and not any(graph.variables for graph in self._part.graphs)

    def trains(self) -> bool:
        """Whether it takes any batch, and stores variables that do not depend on its size, as a training step does."""
        stored = [_stored_shapes(trial) for trial in self._trials]
        return self.is_free() and bool(stored[0]) and stored[0] == stored[1]

    def _gives_a_row_for_each(self) -> bool:
        if not self.is_free() or written_slots([self.signature.graph]):
            return False
        if any((value.rank or 0) > 1 and (value.shape or ())[0] == 1 for value in used_inputs(self.signature)):
            return False
        hides_sizes = any(node.op == "CUSTOM" for node in self._part.nodes())  # as lists and other Flex ops do
        return all(
            value.shape is not None and (size in value.shape[:2] or (hides_sizes and value.shape[:1] == (None,)))
            for size, trial in zip(TRIAL_SIZES, self._trials)
            for value in trial.graphs[0].outputs
        )


def _stored_shapes(model: Model) -> list[Shape]:
    written = written_slots(model.graphs[:1])
    assignments = (node for node in model.nodes() if node.op == "ASSIGN_VARIABLE")
    return [node.input(1).shape for node in assignments if node.input(0).referent in written]


def plans_for_any_batch(model: Model, choosers: Sequence[Chooser]) -> list[Plan | None]:
    """Notes which graphs are left as they are. A model that trains is, wherever its batch is free."""
    plans = [chooser.any_plan() for chooser in choosers]
    if any(plan is None and chooser.trains() for chooser, plan in zip(choosers, plans)):
        model.notes.append(
            "The batch was free already, and the model trains on it: the rows share its variables, and what it sums"
            " over a batch, such as a loss, it still does."
        )
        return [None if chooser.is_free() else plan for chooser, plan in zip(choosers, plans)]
    left = (chooser.signature for chooser, plan in zip(choosers, plans) if plan is None)
    model.notes += [about(model, signature, "The batch was free already.") for signature in left]
    return plans
