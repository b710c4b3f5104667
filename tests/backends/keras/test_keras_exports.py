"""Keras exports with their options, on disk, and in the validator."""

import json
import runpy
import zipfile

import keras
import numpy as np
import pytest

import tflite2tf
from tests.support import recurrent_loops as loops
from tests.support import state_models
from tests.support.keras_runtime import run_keras
from tests.support.model_parts import Subgraph
from tests.support.models import build, constant, feed, op, random, result
from tests.support.networks import cnn, integer_cnn
from tests.support.onnx_runtime import run_onnx
from tests.support.recurrent import BATCH, CELLS, STEPS, WIDTH
from tests.support.runtimes import assert_same, assert_same_results, calls_of, exported, run_litert, run_saved_model
from tests.support.tuning import only, tuned_source
from tflite2tf.errors import UnsupportedError, UsageError
from tflite2tf.options import KERAS_BACKENDS

FLOAT, INTEGER = build(cnn()).data, build(integer_cnn()).data


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("suffix", [".py", ".keras"])
@pytest.mark.parametrize(
    ("data", "options"),
    [
        (FLOAT, {}),
        (FLOAT, {"inputs": "stem", "outputs": "logits", "batch": 3}),
        (FLOAT, {"outputs": "deep", "input_shape": {"image": (1, None, None, 3)}, "channels_first": True}),
        (INTEGER, {}),
        (INTEGER, {"quantization": "fake-quant"}),
        (build(state_models.accumulator()).data, {}),
    ],
    ids=["float", "cut", "any size", "int8", "fake-quant", "state"],
)
def test_it_validates_with_its_inner_tensors(data, options, suffix):
    with exported(data, suffix, **options) as conversion:
        result = tflite2tf.validate(data, conversion.destination, backend="torch", per_op=True)
    assert result.passed, result.reason
    assert "matched" in {operator.status for operator in result.operators}


def test_a_back_end_alone_validates_a_temporary_keras_export():
    assert tflite2tf.validate(INTEGER, backend="torch").changed_by == ["--quantization float"]


@pytest.mark.parametrize("backend", KERAS_BACKENDS)
@pytest.mark.parametrize("suffix", [".py", ".keras"])
def test_fake_quant_rounds_as_the_saved_model_does(backend, suffix):
    calls = [("serving_default", calls_of(build(cnn()))[0][1])]
    options = {"quantization": "fake-quant", "outputs": "logits"}
    [want], [got] = run_saved_model(INTEGER, calls, **options), run_keras(INTEGER, calls, backend, suffix, **options)
    assert_same(want["logits"], got["logits"])


@pytest.mark.parametrize("suffix", [".py", ".keras"])
def test_a_planted_fault_is_located(suffix, tmp_path):
    export = tuned_source(FLOAT, tmp_path, only("deep/kernel", lambda kernel: kernel * 1.01))
    if suffix == ".keras":
        runpy.run_path(str(export))["build_model"]().save(export := tmp_path / "model.keras")
    result = tflite2tf.validate(FLOAT, export, backend="torch")
    assert (result.verdict, result.first_difference.tensor) == ("differs", "deep")


@pytest.mark.parametrize("quantization", ["float", "fake-quant"])
def test_a_keras_file_has_stock_layers_and_trains_on_any_batch(quantization):
    with exported(INTEGER, ".keras", quantization=quantization, outputs="logits") as conversion:
        model = keras.saving.load_model(conversion.destination, safe_mode=True)
        layers = json.loads(zipfile.ZipFile(conversion.destination).read("config.json"))["config"]["layers"]
    assert all(layer["module"].startswith("keras.") and layer["class_name"] != "Lambda" for layer in layers)
    before = model.get_weights()
    model.compile("sgd", "mean_squared_error")
    model.fit(np.random.default_rng(0).random((5, 6, 8, 3)), np.ones((5, 5)), batch_size=3, verbose=0)
    assert len(model.trainable_weights) == len(before) == 6
    assert all((old != new).any() for old, new in zip(before, model.get_weights()))


def test_explicit_state_carries_on_as_litert_does(tmp_path):
    built = build(state_models.accumulator())
    module = runpy.run_path(str(tflite2tf.convert(built.data, tmp_path / "model.py").destination))
    model, state, calls = module["build_model"](), module["initial_state"](), calls_of(built, 3)
    for (_, feeds), want in zip(calls, run_litert(built, calls)):
        results = model.predict_on_batch([*feeds.values(), *state])
        outputs, state = results[: len(want)], results[len(want) :]
        assert_same_results([want], [dict(zip(want, outputs))])


def test_a_quantized_variable_has_its_first_value_under_fake_quant(tmp_path):
    first, resource = constant([2, -4, 6], "int8", scale=0.5), state_models.handle()
    start = state_models.call_once(state_models.initializer(first))
    before = op("READ_VARIABLE", resource, out=result("int8", (3,), scale=0.5))
    store = state_models.assign(resource, feed(3, dtype="int8", scale=0.5))
    data = build(Subgraph([op("DEQUANTIZE", before, out="float32")], effects=[start, store])).data
    source = tflite2tf.convert(data, tmp_path / "model.py", quantization="fake-quant").destination
    np.testing.assert_array_equal(runpy.run_path(str(source))["initial_state"](), [[1, -2, 3]])


def test_what_needs_a_class_is_refused_as_a_keras_file_with_the_way_out(tmp_path):
    data = build(op("WHERE", op("LESS", feed(4), 0.0, out=result("bool", name="below")), out="int64")).data
    with pytest.raises(UnsupportedError, match=r"WHERE.*write a \.py file.*--outputs .below"):
        tflite2tf.convert(data, tmp_path / "model.keras")
    assert files_in(tmp_path) == {}


def test_source_under_another_suffix_is_not_run(tmp_path):
    with pytest.raises(UsageError, match=r"ends in \.py"):
        tflite2tf.convert(FLOAT, tmp_path / "model.txt", format="python", validate=True)


def test_several_signatures_need_a_choice(tmp_path):
    data = build({"plus": op("ABS", feed(1, 2)), "minus": op("NEG", feed(1, 2))}).data
    with pytest.raises(UsageError, match=r'"minus".*"plus"|"plus".*"minus"'):
        tflite2tf.convert(data, tmp_path / "model.py")


@pytest.mark.parametrize("suffix", [".py", ".keras"])
def test_force_writes_the_same_bytes_again(suffix, tmp_path):
    tflite2tf.convert(INTEGER, tmp_path / f"model{suffix}")
    first = files_in(tmp_path)
    tflite2tf.convert(FLOAT, tmp_path / f"model{suffix}", force=True)
    tflite2tf.convert(INTEGER, tmp_path / f"model{suffix}", force=True)
    assert files_in(tmp_path) == first


@pytest.mark.parametrize("work", ["edited source", "tuned weights", "saved again", "weights alone"])
def test_force_keeps_the_users_work(work, tmp_path):
    path = tuned_source(FLOAT, tmp_path) if "weights" in work else tmp_path / "model.py"
    if work == "weights alone":
        path.unlink()
    elif work == "edited source":
        tflite2tf.convert(FLOAT, path)
        path.write_text(path.read_text() + "# mine\n")
    elif work == "saved again":
        tflite2tf.convert(FLOAT, path := tmp_path / "model.keras")
        keras.saving.load_model(path).save(path)
    before = files_in(tmp_path)
    with pytest.raises(UsageError):
        tflite2tf.convert(FLOAT, path, force=True)
    assert files_in(tmp_path) == before


def _stacked_and_swapped():
    """As an unrolled recurrent layer ends. The transpose changes nothing at a batch of one."""
    steps = op("PACK", op("TANH", feed(1, 4)), values_count=1, axis=0)
    return op("FULLY_CONNECTED", op("TRANSPOSE", steps, [1, 0, 2]), random(3, 4), None, keep_num_dims=True)


def _free_only_in_name():
    return op("TANH", op("RESHAPE", feed(1, 6, dynamic=(0,)), [1, -1, 3]))


@pytest.mark.parametrize("case", [_stacked_and_swapped, _free_only_in_name])
def test_the_rows_of_a_batch_come_out_on_the_first_axis(case):
    built = build(case())
    calls = calls_of(built, 3)
    batch = [(calls[0][0], {name: np.concatenate([feeds[name] for _, feeds in calls]) for name in calls[0][1]})]
    rows = run_litert(built, calls)
    want = [{name: np.concatenate([row[name] for row in rows]) for name in rows[0]}]
    assert_same_results(want, run_keras(built.data, batch))
    assert_same_results(want, run_keras(built.data, batch, batch="dynamic"))
    assert_same_results(want, run_onnx(built.data, batch, batch="dynamic"))


def unusual_cell(x, state):
    return [loops.mul(loops.tanh(loops.dense(x, bias=True)), loops.sigmoid(loops.add(loops.dense(state), 1.0)))]


def test_the_weights_inside_a_loop_that_is_no_stock_layer_are_trained(tmp_path):
    path = tflite2tf.convert(build(loops.layer(unusual_cell)).data, tmp_path / "model.py").destination
    model = runpy.run_path(str(path))["build_model"]()
    before = model.get_weights()
    model.compile("sgd", "mean_squared_error", run_eagerly=True)
    x = np.random.default_rng(0).random((BATCH, STEPS, WIDTH))
    model.train_on_batch(x, np.ones((BATCH, STEPS, CELLS)))
    assert sorted(weight.shape for weight in before) == sorted([(CELLS,), (CELLS, CELLS), (CELLS, WIDTH)])
    assert all((old != new).any() for old, new in zip(before, model.get_weights()))


def test_the_results_of_a_loop_that_nothing_reads_are_not_compared(tmp_path):
    """LiteRT leaves some of them stale."""
    data = build(loops.layer(unusual_cell)).data
    result = tflite2tf.validate(data, tflite2tf.convert(data, tmp_path / "model.py").destination)
    assert result.verdict == "match"
    assert [check.operator for check in result.operators].count("WHILE") == 1
