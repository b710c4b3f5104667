"""Looks for inputs that exercise what the first ones did not. Only LiteRT runs here."""

from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np

from tflite2tf.analyses.state_slots import written_slots
from tflite2tf.ir import Graph, dims
from tflite2tf.runtimes.worker import TIMEOUT_SECONDS, RuntimeFailure, RuntimeUnavailable
from tflite2tf.validator.coverage import Coverage
from tflite2tf.validator.hints import trial_ranges
from tflite2tf.validator.inputs import Feeds, InputPlan, sample
from tflite2tf.validator.reference import Batching, Call, Reference, by_index

_TRIAL_CALLS = 2  # the least that can show a result to vary
_MOST_TRIALS, _LEAST_TRIALS, _TRIALS_FOR_CLAMPS = 80, 8, 2
_MOST_ELEMENTS = 2 * 10**8  # computed in all trials
_TRIAL_SECONDS = 60  # an input may set the length of a loop


def note_taken_branches(reference: Reference, coverage: Coverage, run: list[Call]) -> None:
    """After the coverage has observed the run. LiteRT does not say what it ran, so each branch is made to fail."""
    for node, branch in list(coverage.untaken):
        if node not in coverage.without_numbers and _enters(reference, branch, run):
            coverage.untaken.remove((node, branch))
    coverage.without_numbers.clear()


def _enters(reference: Reference, branch: Graph, run: list[Call]) -> bool:
    probe = reference.failing_in(reference.subgraph_of(branch))
    try:
        for call in run:
            for part, feeds in enumerate(call.parts):
                probe.invoke(reference.subgraphs[call.key], by_index(feeds), (), part)
    except RuntimeFailure:
        return True
    return False


def further_runs(
    reference: Reference,
    coverage: Mapping[str, Coverage],
    plans: Mapping[str, list[InputPlan]],
    batching: Batching,
    seed: int,
) -> list[list[Call]]:
    """The runs, among those tried, that exercised something new."""
    rng, runs = np.random.default_rng([seed, 1]), []

    def samples(key: str, plan: InputPlan, call: int) -> Iterator[Feeds]:
        while True:
            yield sample(reference.signatures[key].graph, plan, rng, call)

    for key, goals in coverage.items():
        graph = reference.signatures[key].graph
        stuck = {goals.nodes[index] for index in goals.unvaried} | {node for node, _ in goals.untaken}
        stuck = stuck or {goals.nodes[index] for index, _ in goals.unreached_clamps}
        trials = trial_ranges(reference.model, graph, (node for node in graph.nodes if node in stuck))
        for tried, ranges in enumerate(islice(trials, _most_trials(graph) if plans[key] else 0)):
            if not goals.open_goals or (tried >= _TRIALS_FOR_CLAMPS and not (goals.unvaried or goals.untaken)):
                break
            plan = plans[key][0]._replace(ranges=ranges)
            run = [batching.call(key, 0, samples(key, plan, call)) for call in range(_TRIAL_CALLS)]
            if _is_telling(reference, key, goals, run):
                runs.append(run)
    return runs


def computed_elements(graph: Graph) -> int:
    """Returns how many elements one call computes, in the tensors whose sizes are known."""
    sizes = (dims.product(value.shape or ()) for value in graph.values() if value.constant is None)
    return sum(size for size in sizes if isinstance(size, int))


def _most_trials(graph: Graph) -> int:
    elements = _TRIAL_CALLS * computed_elements(graph)
    return int(np.clip(_MOST_ELEMENTS // max(elements, 1), _LEAST_TRIALS, _MOST_TRIALS))


def _is_telling(reference: Reference, key: str, goals: Coverage, run: list[Call]) -> bool:
    if written_slots([reference.signatures[key].graph]):
        reference.reset()
    reference.interpreters.timeout = _TRIAL_SECONDS
    try:
        seen = [
            reference.call(key, feeds, part, goals.watched) for call in run for part, feeds in enumerate(call.parts)
        ]
    except (RuntimeFailure, RuntimeUnavailable):
        reference.reset()
        return False
    finally:
        reference.interpreters.timeout = TIMEOUT_SECONDS
    trial = goals.snapshot()  # a run that is not kept is never compared, and so must leave no trace
    for tensors in seen:
        trial.observe(tensors)
    note_taken_branches(reference, trial, run)
    if trial.open_goals == goals.open_goals:
        return False
    goals.adopt(trial)
    return True
