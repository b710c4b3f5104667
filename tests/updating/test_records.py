"""An export's record takes its tuned weights back, whatever the generator has become. A bad record takes none."""

import base64
import json
import os
import re
import runpy
import subprocess
import sys
import zipfile
import zlib

import keras
import numpy as np
import pytest
import tensorflow as tf

import tflite2tf
from tests.support.models import build, feed, op, random, result
from tests.support.networks import cnn, integer_cnn
from tests.support.recurrent import lstm, lstm_parameters
from tests.support.recurrent_loops import layer, simple_cell
from tests.support.runtimes import assert_same
from tests.support.tuning import keras_weights, read_weights, tuned_source, updated
from tflite2tf.backends.keras import KerasBackend, layer_names
from tflite2tf.backends.source import preparation
from tflite2tf.backends.tensorflow import program
from tflite2tf.errors import UnsupportedError, UsageError, ValidationError
from tflite2tf.exports import open_export
from tflite2tf.options import KERAS_BACKENDS
from tflite2tf.record.format import MOST_RECORD_BYTES, RECORD_NAME, Record, record_in_names
from tflite2tf.updating import update as updating


def dense(x, bias=None, name="", **options):
    bias = random(4) if bias is None else bias
    return op("FULLY_CONNECTED", x, random(4, 4), bias, out=result(name=name), table="FullyConnectedOptions", **options)


def normalized(x):
    centered = op("SUB", x, op("MEAN", x, [1], keep_dims=True))
    variance = op("MEAN", op("MUL", centered, centered), [1], keep_dims=True)
    unit = op("MUL", centered, op("RSQRT", op("ADD", variance, np.float32(1e-3))))
    return op("ADD", op("MUL", unit, random(4, low=0.5)), random(4))


def network(activation="TANH"):
    """Its kernels have one shape, so nothing but the record tells them apart. The export ends at `features`."""
    hidden = dense(op(activation, dense(feed(1, 4, name="x"))))
    return build(dense(dense(normalized(hidden), name="features"))).data


MODEL, INTEGER = network(), build(integer_cnn()).data
ROW = np.float32([[0.5, -1, 0.25, 2]])


def plant_another_generator(monkeypatch):
    """It raises no layers, and gives each layer the name that the one before it has today."""
    name_of, assign_names = layer_names.LayerNames.of, program.assign_names

    def earlier_name(self, *arguments):
        names = self.__dict__.setdefault("planted", ["first"])
        names.append(name_of(self, *arguments))
        return names[-2]

    def other_node_names(nodes):
        assign_names(nodes)
        variables = [node for node in nodes if node.op == "VarHandleOp"]
        for node, name in zip(variables, [node.name for node in reversed(variables)]):
            node.name = name

    monkeypatch.setattr(layer_names.LayerNames, "of", earlier_name)
    monkeypatch.setattr(preparation, "raise_layers", lambda model, *_, **__: model)
    monkeypatch.setattr(program, "assign_names", other_node_names)


def fitted(model, path):
    model.compile(keras.optimizers.SGD(0.05), "mean_squared_error", run_eagerly=True)
    model.fit(ROW, np.ones((1, 4)), verbose=0)
    model.name = "mine--outputs-x"
    model.save(path)
    return path, model(ROW).numpy()


def built(source):
    return runpy.run_path(str(source))["build_model"]()


def keras_file(folder):
    export = tflite2tf.convert(MODEL, folder / "m.keras", outputs="features").destination
    return fitted(keras.saving.load_model(export, safe_mode=True), folder / "tuned.keras")


def built_and_saved(folder):
    return fitted(built(tflite2tf.convert(MODEL, folder / "m.py", outputs="features").destination), folder / "t.keras")


def cloned_with_dropout(folder):
    def call(each, *arguments, **keywords):
        return keras.layers.Dropout(0.1)(each(*arguments, **keywords))

    model = built(tflite2tf.convert(MODEL, folder / "m.py", outputs="features").destination)
    clone = keras.models.clone_model(model, clone_function=lambda each: each, call_function=call)
    return fitted(keras.Model(clone.input, clone.output, name="another"), folder / "tuned.keras")


def edited_archive(folder):
    archive = tflite2tf.convert(MODEL, folder / "m.py", outputs="features").destination.with_suffix(".weights.npz")
    np.savez(archive, **{name: array * 0.5 + 0.125 for name, array in np.load(archive).items()})
    return archive, built(folder / "m.py")(ROW).numpy()


def source_with_edited_archive(folder):
    return folder / "m.py", edited_archive(folder)[1]


def archive_alone(folder):
    archive, answer = edited_archive(folder)
    return archive.rename(folder / "alone.npz"), answer


def saved_model(folder):
    tflite2tf.convert(MODEL, folder / "m", trainable=True, outputs="features")
    loaded = tf.saved_model.load(str(folder / "m"))
    for number, variable in enumerate(loaded.trainable_variables):
        variable.assign(variable * 0.5 + number / 8)
    tf.saved_model.save(loaded, str(folder / "tuned"), loaded.signatures)
    return folder / "tuned", loaded.signatures["serving_default"](x=ROW)["features"].numpy()


def features(model, folder):
    cut = tflite2tf.convert(model, folder / "cut.tflite", outputs="features", force=True).destination
    return tflite2tf.run(cut, ROW).outputs["features"]


def test_the_planted_generator_gives_other_layers(monkeypatch):
    today = keras_weights(MODEL)
    plant_another_generator(monkeypatch)
    planted = keras_weights(MODEL)
    assert any("gamma" in name for name in today) and not any("gamma" in name for name in planted)
    shared = [name for name in planted.keys() & today.keys() if planted[name].shape == today[name].shape]
    assert shared and not any(np.array_equal(planted[name], today[name]) for name in shared)


@pytest.mark.parametrize(
    "tune",
    [
        keras_file,
        built_and_saved,
        cloned_with_dropout,
        edited_archive,
        source_with_edited_archive,
        archive_alone,
        saved_model,
    ],
)
def test_a_tuned_model_outlives_its_generator(tune, tmp_path, monkeypatch):
    tuned, answer = tune(tmp_path)
    plant_another_generator(monkeypatch)
    outcome = tflite2tf.update(MODEL, tuned, tmp_path / "new.tflite")
    assert len(outcome.changed) == 8 and not outcome.warnings
    assert_same(answer, features(outcome.destination, tmp_path))
    assert np.abs(answer - features(MODEL, tmp_path)).max() > 0.01


@pytest.mark.parametrize("data", [MODEL, INTEGER], ids=["float", "int8"])
def test_its_batch_may_be_fixed_where_todays_is_free(data, tmp_path, monkeypatch):
    restructure = KerasBackend.restructure

    def without_freeing(self, model, options, format):
        return restructure(self, model, options._replace(batch=1), format)

    with monkeypatch.context() as earlier:
        earlier.setattr(KerasBackend, "restructure", without_freeing)
        source = tuned_source(data, tmp_path, lambda _, weight: weight * np.float32(0.95))
    assert "batch_shape=(1," in source.read_text()
    built(source).save(tmp_path / "tuned.keras")
    outcome = tflite2tf.update(data, tmp_path / "tuned.keras", tmp_path / "new.tflite")
    assert outcome.changed and outcome.outputs and not outcome.warnings


def test_weights_alone_are_not_converted_again(tmp_path, monkeypatch):
    tuned, _ = edited_archive(tmp_path)
    monkeypatch.delattr(updating, "prepare")
    assert tflite2tf.update(MODEL, tuned, tmp_path / "new.tflite").changed


@pytest.mark.parametrize(
    ("data", "old", "new"),
    [(MODEL, '"tanh"', '"sigmoid"'), (INTEGER, 'padding="same"', 'padding="same", dilation_rate=2')],
    ids=["float", "int8"],
)
def test_an_edit_is_caught_although_the_generator_has_changed(data, old, new, tmp_path, monkeypatch):
    source = tuned_source(data, tmp_path, lambda _, weight: weight * np.float32(0.95))
    plant_another_generator(monkeypatch)
    source.write_text(source.read_text() + "# Only a comment is new.\n")
    assert not tflite2tf.update(data, source, tmp_path / "fine.tflite").warnings
    assert old in source.read_text()
    source.write_text(source.read_text().replace(old, new, 1))
    with pytest.raises(ValidationError, match="differs by more than its weights"):
        tflite2tf.update(data, source, tmp_path / "new.tflite")
    assert not (tmp_path / "new.tflite").exists()


def test_a_new_layer_is_noticed_although_the_generator_has_changed(tmp_path, monkeypatch):
    model = built(tflite2tf.convert(MODEL, tmp_path / "m.py").destination)
    keras.Model(model.input, keras.layers.Dense(4, name="head")(model.output)).save(tmp_path / "tuned.keras")
    plant_another_generator(monkeypatch)
    outcome = tflite2tf.update(MODEL, tmp_path / "tuned.keras", tmp_path / "new.tflite")
    assert outcome.quantized_as == "float32" and 'the original has no weight "head/kernel"' in outcome.notes[0]


TRAINING = """
import keras, numpy as np, runpy
x = np.ones((1, 4), "float32")
for name, model in ("a", keras.saving.load_model("m.keras")), ("b", runpy.run_path("m.py")["build_model"]()):
    model.compile("sgd", "mean_squared_error")
    model.fit(x, x, verbose=0)
    model.save(f"{name}.keras")
"""


@pytest.mark.parametrize("backend", KERAS_BACKENDS[1:])
def test_the_record_survives_training_on_the_other_back_ends(backend, tmp_path):
    for name in ("m.keras", "m.py"):
        tflite2tf.convert(MODEL, tmp_path / name, outputs="features")
    subprocess.run(
        [sys.executable, "-c", TRAINING], cwd=tmp_path, env=os.environ | {"KERAS_BACKEND": backend}, check=True
    )
    for export, tuned in (("m.keras", "a.keras"), ("m.py", "b.keras")):
        assert open_export(tmp_path / tuned).origins == open_export(tmp_path / export).origins is not None


@pytest.mark.parametrize(
    ("case", "options"),
    [(lstm(lstm_parameters(), time_major=False, cell_clip=0.5), {}), (integer_cnn(), {"quantization": "fake-quant"})],
    ids=["ClippedLSTM", "RoundedKernel"],
)
def test_a_class_of_the_source_keeps_the_record_too(case, options, tmp_path):
    source = tuned_source(data := build(case).data, tmp_path, **options)
    built(source).save(tmp_path / "tuned.keras")
    assert "class " in source.read_text()
    assert open_export(tmp_path / "tuned.keras").origins == open_export(source).origins
    assert tflite2tf.update(data, tmp_path / "tuned.keras", tmp_path / "new.tflite").changed


def test_a_generated_class_leaves_the_record_to_a_stock_layer(tmp_path):
    """Keras could not save it again, once it had been loaded with a policy map."""
    unusual = layer(lambda x, state: [op("SIN", each) for each in simple_cell(x, state)])
    source = tflite2tf.convert(build(op("SOFTMAX", unusual, beta=1.0)).data, tmp_path / "m.py").destination
    assert "self.add_weight(" in source.read_text()
    built(source).save(tmp_path / "once.keras")
    keras.saving.load_model(tmp_path / "once.keras").save(tmp_path / "twice.keras")
    assert open_export(tmp_path / "twice.keras").origins == open_export(source).origins


def test_the_record_changes_neither_the_summary_nor_training(tmp_path):
    source = tflite2tf.convert(MODEL, tmp_path / "m.py", outputs="features").destination
    np.savez(tmp_path / "bare.npz", **read_weights(source))
    build_model = runpy.run_path(str(source))["build_model"]
    models = build_model(), build_model(tmp_path / "bare.npz")
    summaries = [[], []]
    for model, summary in zip(models, summaries):
        model.summary(print_fn=lambda text, summary=summary, **_: summary.append(text))
    assert summaries[0] == summaries[1] and "--" not in models[0].name
    np.testing.assert_array_equal(*(fitted(model, tmp_path / "tuned.keras")[1] for model in models))


def test_a_model_that_has_lost_its_record_is_given_its_options(tmp_path):
    np.savez(tmp_path / "bare.npz", **read_weights(tuned_source(MODEL, tmp_path, outputs="features")))
    with pytest.raises(UnsupportedError, match="pass the options"):
        tflite2tf.update(MODEL, tmp_path / "bare.npz", tmp_path / "new.tflite")
    assert tflite2tf.update(MODEL, tmp_path / "bare.npz", tmp_path / "new.tflite", outputs="features").changed


def test_a_file_that_update_wrote_is_a_fair_original(tmp_path, monkeypatch):
    """It has more tensors, since the layers no longer share their bias."""
    zeros = op("DEQUANTIZE", random(4, low=0, high=0, dtype="float16"), out=result(shape=(4,)))
    data = build(dense(dense(dense(feed(1, 4), zeros), zeros), zeros)).data
    first = updated(data, tmp_path, lambda name, weight: weight + len(name))[0].destination
    (later := tmp_path / "later").mkdir()
    source = tuned_source(data, later, lambda name, weight: weight - len(name) / 4)
    monkeypatch.delattr(updating, "prepare")
    for original in (first, first.read_bytes(), tflite2tf.load(first)):
        second = tflite2tf.update(original, source.with_suffix(".weights.npz"), later / "new.tflite", force=True)
        for name, weight in keras_weights(second.destination).items():
            np.testing.assert_allclose(weight, read_weights(source)[name], 1e-6)


@pytest.mark.parametrize("tune", [archive_alone, edited_archive])
def test_the_record_of_another_model_is_not_followed(tune, tmp_path):
    with pytest.raises((UnsupportedError, ValidationError), match="another architecture"):
        tflite2tf.update(network("LOGISTIC"), tune(tmp_path)[0], tmp_path / "new.tflite")
    assert not (tmp_path / "new.tflite").exists()


def test_the_source_of_another_model_is_a_changed_architecture(tmp_path):
    outcome = tflite2tf.update(network("LOGISTIC"), source_with_edited_archive(tmp_path)[0], tmp_path / "new.tflite")
    assert outcome.quantized_as == "float32" and not outcome.changed


def rewrite_record(archive, edit):
    """`edit` changes the record's JSON in place, or returns the bytes that are to be packed in its stead."""
    arrays = dict(np.load(archive))
    document = json.loads(record_in_names(arrays).to_json())
    found = edit(document)
    text = found if isinstance(found, bytes) else json.dumps(document).encode()
    pieces = re.findall(".{1,50000}", base64.urlsafe_b64encode(zlib.compress(text)).decode())
    holders = {f"{RECORD_NAME}_{number}_{piece}": np.zeros(1) for number, piece in enumerate(pieces)}
    np.savez(archive, **{name: array for name, array in arrays.items() if "/" in name}, **holders)


def steps(document):
    return document["origins"]["steps"]


def first_piece(document):
    return next(step for step in steps(document) if "pieces" in step)["pieces"][0]


def doubling_steps(document):
    for _ in range(60):
        steps(document).append({"operator": "add", "of": [len(steps(document)) - 1] * 2})


DAMAGE = {
    "no JSON": lambda document: b"{",
    "deep JSON": lambda document: b"[" * 10**5,
    "a bomb": lambda document: json.dumps(document).encode() + b" " * MOST_RECORD_BYTES,
    "no version": lambda document: document.pop("format"),
    "an unknown option": lambda document: document["options"].update(colour="red"),
    "a number for a name": lambda document: document["options"].update(outputs=[3]),
    "a list for a card": lambda document: document.update(card=[1]),
    "no steps": lambda document: document["origins"].pop("steps"),
    "no tables": lambda document: document["origins"].pop("tables"),
    "an unknown operand": lambda document: steps(document)[0].update(reads=[[99, 1]]),
    "an operand that is no weight": lambda document: steps(document)[0].update(reads=[[3, 1]]),
    "a step that reads itself": lambda document: first_piece(document).update(of=1),
    "a vast step": lambda document: steps(document)[1].update(size=2**40),
    "a vast piece": lambda document: first_piece(document).update(axes=[[2**40, 0, 0]]),
    "a piece beyond its source": lambda document: first_piece(document).update(starts=[0, 1]),
    "a piece before its target": lambda document: first_piece(document).update(starts=[-1, 0]),
    "a factor that is no number": lambda document: first_piece(document).update(factor=float("nan")),
    "code for an operator": lambda document: steps(document).append({"operator": "exec", "of": [0, 0]}),
    "steps that double the work": doubling_steps,
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_record_is_refused(name, tmp_path):
    archive = tuned_source(MODEL, tmp_path).with_suffix(".weights.npz").rename(tmp_path / "alone.npz")
    rewrite_record(archive, DAMAGE[name])
    with pytest.raises(UsageError, match="record of itself is damaged"):
        tflite2tf.update(MODEL, archive, tmp_path / "new.tflite")
    assert not (tmp_path / "new.tflite").exists()


def test_a_record_that_is_cut_short_is_refused(tmp_path):
    arrays = np.load(tuned_source(MODEL, tmp_path).with_suffix(".weights.npz"))
    np.savez(tmp_path / "short.npz", **{name[:200]: array for name, array in arrays.items()})
    with pytest.raises(UsageError, match="record of itself is damaged"):
        tflite2tf.update(MODEL, tmp_path / "short.npz", tmp_path / "new.tflite")


def test_a_record_that_swaps_two_weights_is_caught_by_the_model(tmp_path):
    def swap(document):
        weights = document["origins"]["weights"]
        first, second, *_ = (name for name in weights if name.endswith("kernel"))
        weights[first], weights[second] = weights[second], weights[first]

    rewrite_record(archive := tuned_source(MODEL, tmp_path).with_suffix(".weights.npz"), swap)
    with pytest.raises(ValidationError, match="nothing was written"):
        tflite2tf.update(MODEL, archive, tmp_path / "new.tflite")


@pytest.mark.parametrize("name", ["m", "m.pb", "m.pbtxt", "m.onnx", "m.tflite", "m.py"])
def test_a_later_version_is_refused(name, tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr("tflite2tf.record.format.FORMAT_VERSION", 4)
        tflite2tf.convert(MODEL, tmp_path / name, outputs="features")
    with pytest.raises(UsageError, match=r"format version 4, .* upgrade tflite2tf"):
        tflite2tf.validate(MODEL, tmp_path / name)


def test_a_long_record_takes_several_names(tmp_path):
    record = Record(open_export(tuned_source(MODEL, tmp_path)).options, {}, {"noise": os.urandom(10**5).hex()})
    np.savez(tmp_path / "long.npz", **dict.fromkeys(reversed(record.as_names()), 0))
    assert len(record.as_names()) > 1
    assert record_in_names(zipfile.ZipFile(tmp_path / "long.npz").namelist()) == record


def test_a_keras_file_without_weights_has_its_record(tmp_path):
    data = build(op("TANH", op("ABS", feed(1, 4), out=result(name="size")))).data
    assert open_export(tflite2tf.convert(data, tmp_path / "m.keras", outputs="size").destination).options.outputs


@pytest.mark.parametrize(
    "arguments", [(3, "m.py", "new.tflite"), (MODEL, b"PK", "new.tflite"), (MODEL, "m.py", None)], ids=range(3)
)
def test_a_wrong_kind_of_argument_is_a_usage_error(arguments):
    with pytest.raises(UsageError):
        tflite2tf.update(*arguments)


def test_the_result_says_what_has_changed(tmp_path):
    assert repr(updated(build(cnn()).data, tmp_path)[0]).endswith("new.tflite': 6 tensors changed, 0 warnings)")
