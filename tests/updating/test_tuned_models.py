"""Each form that a tuned model can have, and what `update` says of it."""

import json
import re
import runpy

import keras
import numpy as np
import pytest
import tensorflow as tf

import tflite2tf
from tests.support.models import build
from tests.support.networks import cnn, integer_cnn
from tests.support.runtimes import assert_same, calls_of, run_litert
from tests.support.tuning import keras_weights, only, tuned_source, updated
from tflite2tf.cli import main
from tflite2tf.errors import UsageError, ValidationError
from tflite2tf.updating import update as updating

FLOAT, INTEGER = build(cnn()), build(integer_cnn())
IMAGE = calls_of(FLOAT)[0][1]["image"]


def in_litert(path):
    return tflite2tf.run(path, IMAGE).outputs["scores"]


def trained(data, folder, loss="mean_squared_error", **options):
    model = runpy.run_path(str(tflite2tf.convert(data, folder / "model.py", **options).destination))["build_model"]()
    model.compile(keras.optimizers.SGD(0.01), loss, run_eagerly=True)
    model.train_on_batch(IMAGE, np.ones((1, *model.output.shape[1:])))
    model.save(folder / "tuned.keras")
    return model


def test_a_trained_keras_file(tmp_path):
    model = trained(FLOAT.data, tmp_path, "categorical_crossentropy")
    outcome = tflite2tf.update(FLOAT.data, tmp_path / "tuned.keras", tmp_path / "new.tflite")
    assert_same(model(IMAGE).numpy(), in_litert(outcome.destination))
    assert np.abs(in_litert(outcome.destination) - run_litert(FLOAT)[0]["scores"]).max() > 1e-3
    assert [output.difference.is_within_tolerance for output in outcome.outputs] == [True]


def test_one_that_was_cut_updates_its_own_part(tmp_path):
    trained(FLOAT.data, tmp_path, outputs="stem")
    outcome = tflite2tf.update(FLOAT.data, tmp_path / "tuned.keras", tmp_path / "new.tflite")
    assert {tensor.name for tensor in outcome.changed} == {"stem/filter", "stem/bias"}
    assert in_litert(outcome.destination).shape == (1, 5)


def test_a_fake_quant_export_comes_back_within_a_step(tmp_path):
    trained(INTEGER.data, tmp_path, quantization="fake-quant", outputs="logits")
    outcome = tflite2tf.update(INTEGER.data, tmp_path / "tuned.keras", tmp_path / "new.tflite")
    assert outcome.changed and not any(tensor.widened_scales for tensor in outcome.changed)
    [output] = outcome.outputs
    assert output.difference.unit == "steps" and output.difference.is_within_tolerance


def test_a_trainable_saved_model(tmp_path):
    tflite2tf.convert(FLOAT.data, tmp_path / "model", trainable=True)
    loaded = tf.saved_model.load(str(tmp_path / "model"))
    for variable in loaded.trainable_variables:
        variable.assign(variable * 0.5)
    tf.saved_model.save(loaded, str(tmp_path / "tuned"), loaded.signatures)
    outcome = tflite2tf.update(FLOAT.data, tmp_path / "tuned", tmp_path / "new.tflite")
    assert len(outcome.changed) == 6
    assert_same(loaded.signatures["serving_default"](image=IMAGE)["scores"].numpy(), in_litert(outcome.destination))


def test_an_edited_archive_of_some_weights(tmp_path):
    np.savez(tmp_path / "edited.npz", **{"head/bias": np.float32([0, 0, 0, 50, 0])})
    outcome = tflite2tf.update(FLOAT.data, tmp_path / "edited.npz", tmp_path / "new.tflite")
    assert [tensor.name for tensor in outcome.changed] == ["head/bias"]
    assert in_litert(outcome.destination)[0, 3] > 0.999


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ('activation="relu6"', 'activation="tanh"', 'layer "stem" .* has activation'),
        ("layers.Flatten(", "layers.Reshape((192,), activity_regularizer=None, ", 'not have the layer "features"'),
    ],
)
def test_a_changed_architecture_is_known_by_its_first_layer(old, new, reason, tmp_path):
    source = tuned_source(FLOAT.data, tmp_path)
    assert old in source.read_text()
    source.write_text(source.read_text().replace(old, new))
    outcome = tflite2tf.update(FLOAT.data, source, tmp_path / "new.tflite")
    assert re.search(reason, outcome.notes[0])
    assert_same(runpy.run_path(str(source))["build_model"]()(IMAGE).numpy(), in_litert(outcome.destination))


def test_weights_beside_an_edited_source_are_held_against_that_source(tmp_path):
    source = tuned_source(FLOAT.data, tmp_path)
    weights, text = source.with_suffix(".weights.npz"), source.read_text()
    source.write_text(text.replace('activation="relu6"', 'activation="tanh"'))
    with pytest.raises(ValidationError, match=r'model\.py has another architecture .* layer "stem" .* has activation'):
        tflite2tf.update(FLOAT.data, weights, tmp_path / "new.tflite")
    assert not (tmp_path / "new.tflite").exists()
    source.write_text(text + "# Only a comment is new.\n")
    assert tflite2tf.update(FLOAT.data, weights, tmp_path / "new.tflite").changed


def test_the_comparison_catches_a_weight_that_is_stored_wrongly(tmp_path, monkeypatch):
    rounded = updating.rounded

    def reversed_rows(*arguments):
        return {slot: stored._replace(data=stored.data[::-1].copy()) for slot, stored in rounded(*arguments).items()}

    monkeypatch.setattr(updating, "rounded", reversed_rows)
    with pytest.raises(ValidationError, match="nothing was written"):
        updated(FLOAT.data, tmp_path)
    assert not (tmp_path / "new.tflite").exists()


@pytest.mark.parametrize("destination", ["original.tflite", "missing/../original.tflite", "model.py", "notes.txt"])
def test_force_replaces_neither_the_inputs_nor_other_files(destination, tmp_path):
    (original := tmp_path / "original.tflite").write_bytes(FLOAT.data)
    (tmp_path / "notes.txt").write_text("mine")
    source = tuned_source(FLOAT.data, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(UsageError):
        tflite2tf.update(original, source, tmp_path / destination, force=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("name", ["missing.keras", "text.keras", "text.npz", "model.weights.h5", "folder"])
def test_what_is_no_tuned_model_is_named(name, tmp_path):
    (tmp_path / "folder").mkdir()
    for file in ("text.keras", "text.npz", "model.weights.h5"):
        (tmp_path / file).write_text("text")
    with pytest.raises(UsageError, match=name):
        tflite2tf.update(FLOAT.data, tmp_path / name, tmp_path / "new.tflite")


def test_the_command_reports_what_now_clips(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.tflite").write_bytes(INTEGER.data)
    np.save("image.npy", IMAGE)
    kernel = next(name for name in keras_weights(INTEGER.data) if name.startswith("deep") and "kernel" in name)
    tuned_source(INTEGER.data, tmp_path, only(kernel, lambda weight: weight * 20))
    command = ["update", "m.tflite", "model.weights.npz", "-o", "new.tflite", "--data", "image.npy", "--force"]
    assert main(command) == 0
    printed = capsys.readouterr()
    assert "4 scales widened" in printed.out and "against the tuned model" in printed.out
    assert "values anew" in printed.err
    assert main([*command, "--json"]) == 0
    clipping = {entry["tensor"]: entry for entry in json.loads(capsys.readouterr().out)["clipping"]}
    assert clipping["deep"]["after"] > clipping["deep"]["before"] + 0.2
    assert "stem" not in clipping  # its range is its ReLU6
