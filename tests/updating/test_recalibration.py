"""With data, the ranges that tuning has outgrown are calibrated again, in the original's own tensors."""

import numpy as np
import pytest

import tflite2tf
from tests.support.changed_models import IMAGES, ends, error, operators, outputs, saved
from tests.support.networks import integer_cnn
from tests.support.tuning import keras_weights, only, tuned_source
from tflite2tf.backends.keras.tuned import KerasReader
from tflite2tf.ir import Constant
from tflite2tf.runtimes.tuning import Clamps

DATA = IMAGES * 4


def tensors(path):
    return {value.name: value for value in tflite2tf.load(path).graphs[0].values()}


def grown(original, folder):
    """The weights of an export whose second layer now goes far beyond its range, and whose last makes up for it."""
    kernels = [name for name in keras_weights(original.read_bytes()) if "kernel" in name]
    factors = {name: {"deep": 5, "logits": 0.2}.get(name.split("/")[0], 1) for name in kernels}
    source = tuned_source(original, folder, lambda name, weight: weight * np.float32(factors.get(name, 1)))
    return source.with_suffix(".weights.npz")


def without_clamps(path, folder):
    """The outputs of the file's weights in floats, with no clamp after the second layer."""
    model = tflite2tf.load(tflite2tf.convert(path, folder / "float.tflite", quantization="float").destination)
    for node in model.nodes():
        if node.op == "Const" and node.output.name.startswith("deep/m"):
            node.options = Constant.of(node.options.numpy() * np.float32(1000))
    return outputs(tflite2tf.convert(model, folder / "unclamped.tflite").destination, DATA)[0]


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_weights_that_were_trained_without_clamps(dtype, tmp_path, monkeypatch):
    read = KerasReader.read
    monkeypatch.setattr(KerasReader, "read", lambda *arguments: read(*arguments)._replace(clamps=Clamps.DROPPED))
    original = saved(integer_cnn(dtype), tmp_path, "original.tflite")
    tuned = grown(original, tmp_path)
    new = tflite2tf.update(original, tuned, tmp_path / "new.tflite", data=DATA)
    assert "deep" in new.recalibrated and "stem" not in new.recalibrated  # its range is its ReLU6
    assert ends(new.destination) == ends(original) and operators(new.destination) == operators(original)

    monkeypatch.undo()
    narrow = tflite2tf.update(original, tuned, tmp_path / "narrow.tflite").destination
    wanted = without_clamps(narrow, tmp_path)
    assert error(outputs(new.destination, DATA)[0], wanted) < 0.1 < error(outputs(narrow, DATA)[0], wanted)


def test_such_weights_without_data_are_warned_of(tmp_path, monkeypatch):
    read = KerasReader.read
    monkeypatch.setattr(KerasReader, "read", lambda *arguments: read(*arguments)._replace(clamps=Clamps.DROPPED))
    original = saved(integer_cnn(), tmp_path, "original.tflite")
    source = tuned_source(original, tmp_path, only("logits/bias", lambda bias: bias + 0.1))
    new = tflite2tf.update(original, source.with_suffix(".weights.npz"), tmp_path / "new.tflite")
    assert "pass --data to calibrate" in new.warnings[0]


def test_a_model_that_relies_on_its_clamps_keeps_them(tmp_path):
    original = saved(integer_cnn(), tmp_path, "original.tflite")
    tuned = grown(original, tmp_path)
    new = tflite2tf.update(original, tuned, tmp_path / "new.tflite", data=DATA)
    assert not new.recalibrated and any("clamps there too" in note for note in new.notes)
    plain = tflite2tf.update(original, tuned, tmp_path / "plain.tflite")
    assert new.destination.read_bytes() == plain.destination.read_bytes()


def test_one_that_does_not_gets_wider_ranges(tmp_path):
    """A score far below the others is as good as one at the end of its range."""
    original = saved(integer_cnn(), tmp_path, "original.tflite")
    source = tuned_source(original, tmp_path, only("logits/bias", lambda bias: bias - [40, 0, 0, 0, 0]))
    new = tflite2tf.update(original, source.with_suffix(".weights.npz"), tmp_path / "new.tflite", data=IMAGES)
    assert new.recalibrated == ["logits"]


def test_only_what_an_edit_has_outgrown_changes(tmp_path):
    original = tflite2tf.convert(saved(integer_cnn(), tmp_path), tmp_path / "original.tflite", outputs="logits")
    original = original.destination
    bias = tensors(original)["logits"].producer.input(2)
    np.savez(tmp_path / "edited.npz", **{bias.name: bias.quantization.dequantize(bias.constant.numpy()) + 40})
    new = tflite2tf.update(original, tmp_path / "edited.npz", tmp_path / "new.tflite", data=DATA)
    assert new.recalibrated == ["logits"] and 'the output "logits" now has the scale' in new.warnings[0]
    assert error(outputs(new.destination, DATA)[0], outputs(original, DATA)[0] + 40) < 0.01
    for name, value in tensors(new.destination).items():
        before = tensors(original)[name]
        assert name == "logits" or str(value.quantization) == str(before.quantization)
        if value.constant is not None and name != bias.name:
            np.testing.assert_array_equal(value.constant.numpy(), before.constant.numpy())
