"""Every function takes a path, bytes or an op graph where that makes sense, and else raises UsageError."""

import inspect
import itertools
import typing
from pathlib import Path

import numpy as np
import pytest

import tflite2tf
from tests.support.models import build, feed, op, random, result
from tflite2tf import UsageError
from tflite2tf.options import CHOICES, ConversionOptions, Options

DATA = build(op("FULLY_CONNECTED", feed(1, 4, name="x"), random(3, 4, name="w"), None, out=result(name="y"))).data
X = np.ones((1, 4), np.float32)
NUMBERS = itertools.count()
CALLS = {
    "load": lambda source: list(tflite2tf.load(source).signatures),
    "members": tflite2tf.members,
    "layers": tflite2tf.layers,
    "inspect": lambda source: tflite2tf.inspect(source).formats,
    "convert": lambda source: tflite2tf.convert(source, "m.tflite", force=True, validate=True).validation.passed,
    "validate": lambda source: tflite2tf.validate(source, format="tflite").passed,
    "run": lambda source: tflite2tf.run(source, X).outputs["y"].tolist(),
    "update": lambda source: tflite2tf.update(source, "tuned.npz", f"{next(NUMBERS)}.tflite").weights,
    "find_tensor": lambda source: tflite2tf.find_tensor(source, "w").shape,
    "get_weight": lambda source: tflite2tf.get_weight(source, "w").tolist(),
    "replace_weight": lambda source: repr(tflite2tf.replace_weight(source, "w", np.ones((3, 4)))),
}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("original.tflite").write_bytes(DATA)
    tflite2tf.convert(DATA, "tuned.npz")


@pytest.mark.parametrize("name", CALLS)
def test_a_path_bytes_and_an_op_graph_give_the_same(name):
    first, *others = map(CALLS[name], ("original.tflite", Path("original.tflite"), DATA, tflite2tf.load(DATA)))
    assert others == [first] * 3 and first is not False


@pytest.mark.parametrize("source", [None, 3, ["original.tflite"], X], ids=["none", "number", "list", "array"])
@pytest.mark.parametrize("name", CALLS)
def test_any_other_source_is_refused(name, source):
    with pytest.raises(UsageError):
        CALLS[name](source)


WRONG = {
    "destination": lambda: tflite2tf.convert(DATA, b"m"),
    "format": lambda: tflite2tf.convert(DATA, "m", format=["onnx"]),
    "member": lambda: tflite2tf.load(DATA, member=1),
    "outputs": lambda: tflite2tf.convert(DATA, "m", outputs=3),
    "one of the outputs": lambda: tflite2tf.convert(DATA, "m", outputs=["y", None]),
    "input_shape": lambda: tflite2tf.convert(DATA, "m", input_shape=(1, 4)),
    "a shape": lambda: tflite2tf.convert(DATA, "m", input_shape={"x": 4}),
    "unknown option": lambda: tflite2tf.convert(DATA, "m", bacth=2),
    "tensor": lambda: tflite2tf.get_weight(DATA, 1),
    "another model's tensor": lambda: tflite2tf.replace_weight(DATA, tflite2tf.find_tensor(DATA, "w"), np.ones((3, 4))),
    "weights": lambda: tflite2tf.replace_weight(DATA, "w", np.full((3, 4), "a")),
    "ragged weights": lambda: tflite2tf.replace_weight(DATA, "w", [[1], [1, 2]]),
    "an edit of a file": lambda: tflite2tf.insert_operator("original.tflite", "x", "ABS"),
    "operand": lambda: tflite2tf.insert_operator(tflite2tf.load(DATA), "x", "MUL", {}),
    "converted": lambda: tflite2tf.validate(DATA, tflite2tf.load(DATA).graphs),
    "report": lambda: tflite2tf.validate(DATA, report=1),
    "seed": lambda: tflite2tf.validate(DATA, seed="1"),
    "tuned": lambda: tflite2tf.update(DATA, None, "new.tflite"),
    "data": lambda: tflite2tf.run(DATA, object()),
    "a list of data": lambda: tflite2tf.run(DATA, [3]),
    "data by name": lambda: tflite2tf.run(DATA, {3: X}),
    "mean": lambda: tflite2tf.run(DATA, X, mean="grey"),
    "sample_rate": lambda: tflite2tf.run(DATA, X, sample_rate="high"),
}


@pytest.mark.parametrize("argument", WRONG)
def test_an_argument_of_the_wrong_kind_is_refused(argument):
    with pytest.raises(UsageError):
        WRONG[argument]()


def test_packed_files_and_metadata_may_be_bytes():
    model = tflite2tf.load(DATA)
    model.packed_files["labels.txt"] = b"ant\nbee\nwasp\n"
    model.metadata["note"] = bytearray(b"mine")
    again = tflite2tf.load(tflite2tf.convert(model, "m.tflite").destination)
    assert again.packed_files["labels.txt"].numpy().tobytes() == b"ant\nbee\nwasp\n"
    assert again.metadata["note"].numpy().tobytes() == b"mine"
    model.packed_files["labels.txt"] = ["ant"]
    with pytest.raises(UsageError, match="packed_files holds bytes"):
        tflite2tf.convert(model, "other.tflite")


def test_an_op_graph_is_validated_with_its_edits():
    model = tflite2tf.replace_weight(DATA, "w", np.ones((3, 4)))
    tflite2tf.convert(model, "edited.tflite")
    assert tflite2tf.validate(model, "edited.tflite").passed
    assert not tflite2tf.validate(model, "original.tflite").passed


def test_the_typed_options_are_the_real_ones():
    hints = typing.get_type_hints(ConversionOptions)
    assert list(hints) == list(Options._fields)
    for name, choices in CHOICES.items():
        assert typing.get_args(typing.get_args(hints[name])[0]) == choices


@pytest.mark.parametrize("name", ["convert", "to_graph_def", "validate", "update"])
def test_help_lists_the_options(name):
    assert set(Options._fields) <= set(inspect.signature(getattr(tflite2tf, name)).parameters)


def test_models_and_results_say_what_they_are():
    model = tflite2tf.load(DATA)
    assert repr(model) == "<Model of 1 operators: serving_default(x: float32[1,4]) -> y: float32[1,3]>"
    assert repr(model.signatures["serving_default"]) == 'Signature("serving_default": "x" -> "y")'
    results = {
        "tflite at 'm.tflite'": tflite2tf.convert(model, "m.tflite"),
        "12 parameters; converts to savedmodel": tflite2tf.inspect(model),
        "match": tflite2tf.validate(model, "m.tflite"),
        "y": tflite2tf.run(model, X),
        "new.tflite": tflite2tf.update(model, "tuned.npz", "new.tflite"),
    }
    for fact, found in results.items():
        assert fact in repr(found) and type(found).__name__ in repr(found) and len(repr(found)) < 200
