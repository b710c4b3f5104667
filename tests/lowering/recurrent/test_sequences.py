"""What users do with a converted recurrent layer: train it, convert it back, and change its sizes."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.models import build, feed, op, variable
from tests.support.recurrent import CELLS, WIDTH, each_gate, floats, lstm, lstm_parameters, lstm_states, sequence
from tests.support.runtimes import assert_same, calls_of, exported, run_litert, run_saved_model

PARAMETERS = lstm_parameters(peephole=floats, projected=4)
NORMS = each_gate(floats, CELLS)


def layer(x, states=None):
    return lstm(PARAMETERS, x, states=states, norms=NORMS, time_major=False, cell_clip=10.0)


def only(tensors):
    [tensor] = tensors.values()
    return tensor


def keyed(output):
    return build({"serving_default": output})


def rnn_both_ways(x):
    layers = [[floats(n, WIDTH), floats(n, n), floats(n), variable(2, n)] for n in (4, 5)]
    options = {"fused_activation_function": "TANH", "merge_outputs": True}
    return op("BIDIRECTIONAL_SEQUENCE_RNN", x, *layers[0], *layers[1], None, None, None, **options)


def svdf(x):
    return op("SVDF", x, floats(6, WIDTH), floats(6, 4), floats(3), variable(2, 24), rank=2)


MODELS = pytest.mark.parametrize(
    "built",
    [keyed(layer(sequence(False))), keyed(rnn_both_ways(sequence(False))), keyed(svdf(feed(2, WIDTH)))],
    ids=["lstm", "rnn", "svdf"],
)


@MODELS
@pytest.mark.parametrize("state", ["keep", "reset"])
def test_gradients_match_differences_in_litert(built, state):
    [(key, feeds)] = calls_of(built)
    [(name, x)] = feeds.items()
    with exported(built.data, state=state) as conversion:
        loaded = tf.saved_model.load(str(conversion.destination))
    with tf.GradientTape() as tape:
        tape.watch(watched := tf.constant(x))
        total = tf.reduce_sum(only(loaded.signatures[key](**{name: watched})))
    step = np.random.default_rng(1).normal(0, 1e-3, x.shape).astype(np.float32)
    ahead, behind = (only(run_litert(built, [(key, {name: x + s})])[0]).sum(dtype=float) for s in (step, -step))
    assert np.sum(tape.gradient(total, watched) * step) == pytest.approx((ahead - behind) / 2, rel=0.01)


@MODELS
def test_it_converts_back_to_builtins(built):
    with exported(built.data) as conversion:
        converter = tf.lite.TFLiteConverter.from_saved_model(str(conversion.destination), ["serving_default"])
        runner = tf.lite.Interpreter(model_content=converter.convert()).get_signature_runner()
    calls = calls_of(built, 3)
    for (_, feeds), want in zip(calls, run_litert(built, calls)):
        assert_same(only(want), only(runner(**feeds)))


def assert_runs_at_size(output, x, calls, **options):
    """Against LiteRT on the same layer, built for that size."""
    fixed = keyed(layer(x, lstm_states(PARAMETERS, x.shape[0])))
    feeds = calls_of(fixed, calls)
    for want, got in zip(run_litert(fixed, feeds), run_saved_model(keyed(output).data, feeds, **options)):
        assert_same(only(want), only(got))


@pytest.mark.parametrize("steps", [0, 1, 7])
def test_a_dynamic_length(steps):
    assert_runs_at_size(layer(sequence(False, dynamic=(1,))), sequence(False, steps=steps), calls=2)


@pytest.mark.parametrize(("state", "calls"), [("keep", 3), ("reset", 1)])
def test_a_dynamic_state_takes_the_batch_size_of_the_first_call(state, calls):
    output = layer(sequence(False, dynamic=(0, 1)), lstm_states(PARAMETERS, dynamic=(0,)))
    assert_runs_at_size(output, sequence(False, batch=3), calls, state=state)


def test_a_fixed_state_does_not_broadcast_over_another_batch_size():
    output = layer(sequence(False, batch=1, dynamic=(0,)), lstm_states(PARAMETERS, 1))
    with pytest.raises(tf.errors.InvalidArgumentError, match="reshape"):
        assert_runs_at_size(output, sequence(False, batch=3), calls=1)
