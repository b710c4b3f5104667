"""Looks for inputs that exercise what the first ones did not. Only LiteRT runs here."""

from collections.abc import Mapping
from itertools import islice

import numpy as np

from tflite2tf.analyses.state_slots import written_slots
from tflite2tf.comparison.side_by_side import Run
from tflite2tf.ir import Graph, dims
from tflite2tf.runtimes.session import Mode, Way
from tflite2tf.runtimes.worker import RuntimeFailure, RuntimeUnavailable
from tflite2tf.validator.coverage import Coverage
from tflite2tf.validator.hints import trial_ranges
from tflite2tf.validator.reference import Reference
from tflite2tf.validator.sampling import samples

_TRIAL_CALLS = 2  # the least that can show a result to vary
_MOST_TRIALS = 80
_LEAST_TRIALS = 8
_TRIALS_FOR_CLAMPS = 2
_MOST_ELEMENTS = 2 * 10**8  # computed in all trials
_TRIAL_SECONDS = 60  # an input may set the length of a loop


def note_taken_branches(reference: Reference, coverage: Coverage, run: Run) -> None:
    """Tells the coverage, which has observed the run, which branches that took.

    LiteRT does not say what it ran, so each branch in turn is made to fail.
    """
    for node, branch in list(coverage.untaken):
        if node not in coverage.without_numbers and _enters(reference, branch, run):
            coverage.untaken.remove((node, branch))
    coverage.without_numbers.clear()


def _enters(reference: Reference, branch: Graph, run: Run) -> bool:
    probe = reference.original.failing_in(branch, reference.session.kernels)
    try:
        for call in run:
            for part, feeds in enumerate(call.parts):
                probe.call(call.key, feeds, way=Way(part=part))
    except RuntimeFailure:
        return True
    return False


def further_runs(reference: Reference, coverage: Mapping[str, Coverage], seed: int) -> list[Run]:
    """Returns the runs, among those tried, that exercised something new."""
    rng = np.random.default_rng([seed, 1])
    model = reference.original.model
    runs = []
    for key, plans in reference.plans.items():
        if not plans:
            continue
        goals, graph = coverage[key], model.signatures[key].graph
        stuck = goals.stuck_nodes()
        trials = trial_ranges(model, graph, (node for node in graph.nodes if node in stuck))
        for tried, ranges in enumerate(islice(trials, _most_trials(graph))):
            only_clamps_are_left = not goals.unvaried and not goals.untaken
            if not goals.open_goals or (only_clamps_are_left and tried >= _TRIALS_FOR_CLAMPS):
                break
            plan = plans[0]._replace(ranges=ranges)
            run = [reference.batching.call(key, 0, samples(graph, plan, rng, call)) for call in range(_TRIAL_CALLS)]
            if _exercises_more(reference, key, goals, run):
                runs.append(run)
    return runs


def computed_elements(graph: Graph) -> int:
    """Returns how many elements one call computes, in the tensors whose sizes are known."""
    sizes = (dims.product(value.shape or ()) for value in graph.values() if value.constant is None)
    return sum(size for size in sizes if isinstance(size, int))


def _most_trials(graph: Graph) -> int:
    elements = _TRIAL_CALLS * computed_elements(graph)
    return int(np.clip(_MOST_ELEMENTS // max(elements, 1), _LEAST_TRIALS, _MOST_TRIALS))


def _exercises_more(reference: Reference, key: str, goals: Coverage, run: Run) -> bool:
    """Returns whether the run reaches a goal, and if so adds it to the coverage."""
    session = reference.session
    if written_slots([session.model.signatures[key].graph]):
        session.reset()
    try:
        with session.time_limit(_TRIAL_SECONDS):
            seen = [
                session.call(key, feeds, goals.watched, way=Way(Mode.INNER, part)).tensors | feeds
                for call in run
                for part, feeds in enumerate(call.parts)
            ]
    except (RuntimeFailure, RuntimeUnavailable):
        session.reset()
        return False
    trial = goals.snapshot()  # a run that is not kept is never compared, and so must leave no trace
    trial.observe(seen)
    note_taken_branches(reference, trial, run)
    if trial.open_goals == goals.open_goals:
        return False
    goals.adopt(trial)
    return True
