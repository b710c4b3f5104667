"""Keras models that have been given other layers."""

import json

import keras
import numpy as np

import tflite2tf
from tests.support.changed_models import IMAGES, dense, ends, error, features, operators, outputs, saved
from tests.support.networks import integer_cnn
from tflite2tf.cli import main


def exported(original, **options):
    path = tflite2tf.convert(original, original.with_suffix(".keras"), **options).destination
    keras.utils.set_random_seed(0)
    return keras.saving.load_model(path)


def test_a_sequential_with_a_new_head_around_the_backbone(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    original = saved(integer_cnn(), tmp_path, "original.tflite")
    backbone = exported(original, outputs="deep")
    layers = keras.layers
    head = [layers.ReLU(max_value=0.8), layers.Flatten(), layers.Dropout(0.5), layers.Dense(2, activation="softmax")]
    model = keras.Sequential([keras.Input((6, 8, 3)), backbone, *head])
    model.save("tuned.keras")
    np.save("images.npy", IMAGES * 4)
    (tmp_path / "labels.txt").write_text("ant\nbee\n")
    command = "update original.tflite tuned.keras -o new.tflite --data images.npy --labels labels.txt --json"
    assert main(command.split()) == 0
    assert json.loads(capsys.readouterr().out)["quantized_as"] == "int8"
    assert ends("new.tflite") == ends(original)
    assert set(operators("new.tflite")) <= set(operators(original))
    assert error(outputs("new.tflite", IMAGES * 4)[0], model(IMAGES * 4).numpy()) < 0.03
    assert tflite2tf.load("new.tflite").packed_files["labels.txt"].numpy().tobytes() == b"ant\nbee\n"


def test_the_keys_of_a_dict_name_the_outputs(tmp_path):
    shared = features()
    original = saved([dense(shared, 5, 3, "mood"), dense(shared, 5, 4, "age")], tmp_path, "original.tflite")
    old = exported(original)
    heads = {name: keras.layers.Dense(5)(old.get_layer("features").output) for name in ("age", "mood")}
    model = keras.Model({"image": old.input}, heads)
    model.save(tmp_path / "tuned.keras")
    new = tflite2tf.update(original, tmp_path / "tuned.keras", tmp_path / "new.tflite").destination
    wanted = model({"image": IMAGES})
    assert max(map(error, outputs(new), [wanted["mood"].numpy(), wanted["age"].numpy()])) < 1e-5
