"""The calls of a validation: at which sizes LiteRT accepts random inputs, and how they make up batches and runs."""

import math
from collections.abc import Collection, Iterator, Mapping
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from tflite2tf.comparison.side_by_side import Call, Run
from tflite2tf.errors import LimitError
from tflite2tf.inputs import UserCalls
from tflite2tf.ir import Graph, Model, Shape, Value
from tflite2tf.limits import SAMPLED_ELEMENTS
from tflite2tf.runtimes.litert import LiteRTSession
from tflite2tf.runtimes.session import INNER, Tensors
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.validator.inputs import INTEGER_STYLES, Feeds, InputPlan, by_index, sample, trial_shapes
from tflite2tf.validator.large_batches import most_different_rows
from tflite2tf.validator.pairing import batch_size

_CALLS = 3  # in a run
_SIZES = 3
_DYNAMIC_BATCH_SIZES = (2, 1, 3)

Plans = Mapping[str, list[InputPlan]]  # by signature


class Trials:
    """Finds out which inputs LiteRT accepts."""

    def __init__(self) -> None:
        self.refusal = ""  # why it first said no

    def accepts(self, reference: LiteRTSession, key: str, feeds: Tensors) -> bool:
        try:
            reference.call(key, feeds, way=INNER)
        except RuntimeFailure as failure:
            self.refusal = self.refusal or str(failure)
            reference.reset()
            return False
        return True

    def plans(self, reference: LiteRTSession, key: str, shapes: Mapping[Value, Shape], seed: int) -> list[InputPlan]:
        """Returns a few sizes at which LiteRT runs the signature."""
        graph = reference.model.signatures[key].graph
        has_integers = any(value.dtype and value.dtype.is_integer for value in shapes)
        styles = INTEGER_STYLES if has_integers else INTEGER_STYLES[:1]
        calls = range(_CALLS if has_integers else 1)

        def is_accepted(plan: InputPlan) -> bool:
            rng = np.random.default_rng(seed)
            return all(self.accepts(reference, key, by_index(sample(graph, plan, rng, call))) for call in calls)

        affordable = (sizes for sizes in trial_shapes(shapes) if self._is_affordable(reference.model, graph, sizes))
        accepted = (next(filter(is_accepted, (InputPlan(sizes, s) for s in styles)), None) for sizes in affordable)
        return list(islice(filter(None, accepted), _SIZES))

    def _is_affordable(self, model: Model, graph: Graph, shapes: Mapping[Value, tuple[int, ...]]) -> bool:
        state = [value.origin.default_shape for value in graph.variables if value.origin]
        try:
            SAMPLED_ELEMENTS.budget(model.file_bytes).spend(sum(map(math.prod, (*shapes.values(), *state))))
        except LimitError as error:
            self.refusal = self.refusal or f"it was not asked to, as {error}; pass your own inputs with --data"
            return False
        return True


class Batching(NamedTuple):
    """The batch sizes to try, and the rows that the original takes in one call."""

    sizes: tuple[int, ...]
    original_rows: Mapping[str, int]
    shared: Collection[tuple[str, int]]  # the input tensors that all rows have in common

    @staticmethod
    def of(exported: Model) -> "Batching":
        """Goes by the inputs, and not by the options: a back end may free the batch unasked."""
        sizes = []
        original_rows = {}
        shared = set()
        for key, signature in exported.signatures.items():
            for value in signature.inputs.values():
                if value.origin and value.origin.batch:
                    sizes.append(batch_size(value))
                    original_rows[key] = value.origin.batch.original_rows
                elif value.origin:
                    shared.add((key, value.tensor_index))
        if not sizes:
            return Batching((), original_rows, shared)
        return Batching((sizes[0],) if isinstance(sizes[0], int) else _DYNAMIC_BATCH_SIZES, original_rows, shared)

    def call(self, key: str, run: int, supply: Iterator[Feeds]) -> Call:
        """Returns a call with the batch size of that run, whose parts are the next of the supply."""
        if key not in self.original_rows:
            return Call(key, [by_index(next(supply))])
        rows = self.sizes[run % len(self.sizes)]
        different = min(rows, most_different_rows(self.original_rows[key]))
        parts = [by_index(feeds) for feeds in islice(supply, math.ceil(different / self.original_rows[key]))]
        common = {index: data for index, data in parts[0].items() if (key, index) in self.shared}
        return Call(key, [part | common for part in parts], different, rows if rows > different else None)


def samples(graph: Graph, plan: InputPlan, rng: np.random.Generator, call: int) -> Iterator[Feeds]:
    while True:
        yield sample(graph, plan, rng, call)


def sampled_runs(original: Model, plans: Plans, batching: Batching, seed: int) -> list[Run]:
    """Returns a run for each size, which calls every signature in turn, several times."""
    rng = np.random.default_rng(seed)

    def call(key: str, run: int, position: int) -> Call:
        plan = plans[key][run % len(plans[key])]
        return batching.call(key, run, samples(original.signatures[key].graph, plan, rng, position))

    keys = [key for key in plans if plans[key]]
    count = max(len(batching.sizes), *map(len, plans.values()))
    return [[call(key, run, position) for position in range(_CALLS) for key in keys] for run in range(count)]


def user_run(original: Model, batching: Batching, data: UserCalls) -> Run:
    """Returns a call for each of the user's. The other rows of its batch are the calls that follow."""
    calls = []
    for key, named in data.calls.items():
        inputs = original.signatures[key].inputs
        series = [{value: call[name] for name, value in inputs.items()} for call in named]
        calls += [batching.call(key, 0, cycle(series[start:] + series[:start])) for start in range(len(series))]
    return calls
