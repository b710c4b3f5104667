"""`inspect` says of each format what `convert` then does."""

import pytest

import tflite2tf
from tests.support.models import build, feed, op
from tests.support.networks import cnn, integer_cnn
from tflite2tf.api import inspecting
from tflite2tf.backends import FORMATS
from tflite2tf.cli import main

MODELS = {
    "float": lambda: build(cnn()),
    "int8": lambda: build(integer_cnn()),
    "unknown op": lambda: build(op("Unknown", feed(2), custom_options=b"")),
    "complex": lambda: build(op("REAL", feed(2, dtype="complex64"), out="float32")),
}


@pytest.mark.parametrize("name", MODELS)
def test_it_agrees_with_converting(name, tmp_path):
    data = MODELS[name]().data
    found = tflite2tf.inspect(data).formats
    assert list(found) == list(FORMATS)
    for format, verdict in found.items():
        if format == "keras" and verdict.converts:
            continue  # saving one needs Keras, and its source is checked as "python"
        try:
            tflite2tf.convert(data, tmp_path / format, format=format)
            problems = []
        except tflite2tf.UnsupportedError as error:
            problems = error.problems
        assert (verdict.converts, verdict.problems) == (not problems, problems), format


def test_the_command_names_the_formats_that_refuse(tmp_path, capsys):
    (tmp_path / "m.tflite").write_bytes(MODELS["complex"]().data)
    assert main(["inspect", str(tmp_path / "m.tflite")]) == 0
    out = capsys.readouterr().out
    assert "Converts      to savedmodel, graphdef, pbtxt," in out and "Not to keras, python:" in out


def test_a_large_model_is_judged_by_its_operators(monkeypatch):
    monkeypatch.setattr(inspecting, "_MOST_ELEMENTS_FOR_A_TRIAL", -1)
    found = tflite2tf.inspect(MODELS["unknown op"]().data)
    assert found.checked == "operators and types"
    assert [format for format, verdict in found.formats.items() if verdict.converts] == ["tflite", "npz"]
