import numpy as np
import pytest

import tflite2tf
from tests.lowering.plain.test_slice_indexing import scatter
from tests.support import state_models as models
from tests.support.cases import table
from tests.support.models import Subgraph, build, feed, given, op, random, variable
from tests.support.runtimes import assert_same_results, calls_of, run_graph_def, run_litert
from tflite2tf.analyses.parameters import parameters
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import verify
from tflite2tf.passes.explicit_state import make_state_explicit


def rnn():
    return op("RNN", feed(1, 2), random(3, 2), random(3, 3), random(3), variable(1, 3), table="RNNOptions")


def scattered_after_a_loop():
    """A scatter has a subgraph too, but that one takes no state."""
    looped = models.accumulated_in_a_loop()
    looped.outputs.append(scatter("ADD", feed(4), given([[1], [3]]), [2], [], [0], [0], 1))
    return looped


stateful = table(
    [
        models.accumulator(),
        models.delay_line(),
        models.growing(),
        models.accumulated_in_a_loop(),
        scattered_after_a_loop(),
        models.assigned_in_a_branch(),
        models.overwritten_variable_tensor(),
        rnn(),
    ]
)


def explicit(built, resets):
    model = make_state_explicit(tflite2tf.load(built.data), resets=resets)
    verify(model)
    assert not any(graph.variables for graph in model.graphs)
    assert not any("VAR" in node.op or node.op == "CALL_ONCE" for node in model.nodes())
    return model


@stateful
def test_a_caller_that_carries_the_state_gets_what_litert_gives(case):
    built = build(case)
    model, calls = explicit(built, resets=False), calls_of(built, 3)
    signature = model.signatures["serving_default"]
    state = {carried.name: carried.initial.numpy() for carried in signature.state}
    assert state
    signature.inputs |= signature.state_inputs
    signature.outputs |= signature.state_outputs
    signature.state, results = (), []
    for key, feeds in calls:
        results += run_graph_def(model, [(key, feeds | state)])
        state = {name: results[-1].pop(name) for name in state}
    assert_same_results(run_litert(built, calls), results)


@stateful
def test_with_resets_every_call_is_a_first_one(case):
    built = build(case)
    assert_same_results(run_litert(built) * 2, run_graph_def(explicit(built, resets=True), calls_of(built) * 2))


def test_an_initial_state_is_no_parameter():
    assert not parameters(explicit(build(models.accumulator()), resets=True))
    assert len(parameters(explicit(build(rnn()), resets=True))) == 3


def test_a_variable_that_no_call_changes_is_a_weight():
    start = models.call_once(models.initializer(np.float32([1, 2, 3])))
    model = explicit(build(Subgraph([models.add(models.read(models.handle()), feed(3))], effects=[start])), False)
    assert not model.signatures["serving_default"].state
    assert [value.constant.numpy().tolist() for value in parameters(model)] == [[1, 2, 3]]


def test_a_condition_that_changes_a_variable_is_refused():
    with pytest.raises(UnsupportedError, match="WHILE: its condition changes a variable"):
        explicit(build(models.counted_by_the_condition()), resets=False)
