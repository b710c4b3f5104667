import ml_dtypes
import numpy as np
import pytest

import tflite2tf
from tests.lowering.plain.test_control_flow import add, loop
from tests.support.models import build, feed, op, random
from tests.support.recurrent import lstm, lstm_parameters
from tests.support.runtimes import (
    assert_same_results,
    calls_of,
    exported,
    read_graph_def,
    run_graph_def,
    run_litert,
    run_saved_model,
)
from tflite2tf.errors import UsageError

NARROW = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
each_type = pytest.mark.parametrize("dtype", NARROW)


def dense(x, weights):
    return op("FULLY_CONNECTED", x, weights, random(weights.shape[0]), table="FullyConnectedOptions")


WEIGHTS = random(150, 150, low=-0.1, high=0.1)
MODELS = {
    "dense": dense(feed(2, 150), WEIGHTS),
    "loop": loop(2, lambda x: op("TANH", dense(x, WEIGHTS)), feed(2, 150)),
    "lstm": lstm(lstm_parameters(lambda *shape: random(*shape, low=-0.1, high=0.1), cells=120), time_major=False),
    "signatures": {
        "a": dense(feed(2, 150), WEIGHTS),
        "b": op("GATHER", WEIGHTS, feed(3, dtype="int32", low=0, high=9)),
    },
}


def written_size(data, suffix, **options):
    with exported(data, suffix, **options) as conversion:
        path = conversion.destination
        return (path / "saved_model.pb" if path.is_dir() else path).stat().st_size


@each_type
@pytest.mark.parametrize("suffix", ["", ".pb"])
@pytest.mark.parametrize("name", MODELS)
def test_it_halves_the_file(name, suffix, dtype):
    data = build(MODELS[name]).data
    assert written_size(data, suffix, weights_dtype=dtype) < 0.55 * written_size(data, suffix)


@each_type
def test_only_the_weights_are_rounded(dtype):
    def rounded(tensor):
        return tensor.but(data=tensor.data.astype(NARROW[dtype]).astype("f4")) if tensor.role == "constant" else tensor

    built = build(MODELS["dense"])
    for run in (run_saved_model, run_graph_def):
        wants = run_litert(build(MODELS["dense"], rounded))
        assert_same_results(wants, run(built.data, calls_of(built), weights_dtype=dtype))


@each_type
@pytest.mark.parametrize("name", MODELS)
def test_it_validates(name, dtype):
    result = tflite2tf.validate(build(MODELS[name]).data, weights_dtype=dtype)
    assert result.passed, result.reason


def test_what_float16_cannot_hold_stays_float32():
    huge = op("BATCH_MATMUL", feed(2, 3), random(3, 4, low=1e5, high=1e6), adj_x=False)
    built = build([huge, add(feed(2, 4), np.float32([0, 0, -1e9, -1e9]))])
    assert_same_results(run_litert(built), run_graph_def(built.data, calls_of(built), weights_dtype="float16"))


def test_trainable_weights_are_not_narrowed(tmp_path):
    with pytest.raises(UsageError, match="trainable weights are float32"):
        tflite2tf.convert(build(MODELS["dense"]).data, tmp_path / "model", trainable=True, weights_dtype="float16")


@pytest.mark.parametrize("tiny", [np.s_[:], np.s_[1], np.s_[:, 2]], ids=["all", "one row", "one column"])
def test_weights_that_float16_would_flush_stay_float32(tiny, tmp_path):
    weights = random(3, 4, name="small")
    weights.data[tiny] *= 1e-9
    hidden = op("FULLY_CONNECTED", feed(1, 4), weights, None, table="FullyConnectedOptions")
    source = build(op("FULLY_CONNECTED", hidden, random(2, 3, name="plain"), None, table="FullyConnectedOptions")).data
    conversion = tflite2tf.convert(source, tmp_path / "m.pb", weights_dtype="float16")
    assert [node.name for node in read_graph_def(conversion).node if node.name.endswith("float16")] == ["plain/float16"]
    assert conversion.notes == ['Weights too large or too small for float16 stay float32: 1, from "small".']


def test_flushed_weights_do_not_validate(tmp_path, monkeypatch):
    weights = random(3, 4, low=-1e-9, high=1e-9)
    source = build(op("FULLY_CONNECTED", feed(1, 4), weights, None, table="FullyConnectedOptions")).data
    monkeypatch.setattr("tflite2tf.backends.tensorflow.weights.survives", lambda *_: True)
    assert tflite2tf.validate(source, weights_dtype="float16").verdict == "differs"
