"""What `validate` and `run` take, and how their results print."""

import json

import numpy as np
import pytest

import tflite2tf
from tests.support.models import build, feed, op, result
from tflite2tf import UsageError, run, validate
from tflite2tf.backends import FORMATS
from tflite2tf.cli import main
from tflite2tf.validator import validation

MODEL = build(op("MUL", feed(1, 2, name="x"), np.float32([2, 3]), out=result(name="y"))).data


@pytest.mark.parametrize("format", [name for name in FORMATS if name != "npz"])
def test_the_temporary_export_has_the_format(format, monkeypatch):
    formats, validate_export = [], validation.validate_export

    def noting(file, export, request):
        formats.append(export.path.suffix)
        return validate_export(file, export, request)

    monkeypatch.setattr(validation, "validate_export", noting)
    assert validate(MODEL, format=format).verdict == "match" and formats == [FORMATS[format].suffix]


def test_the_command_takes_a_format(tmp_path, capsys):
    (tmp_path / "m.tflite").write_bytes(MODEL)
    assert main(["validate", str(tmp_path / "m.tflite"), "--format", "onnx", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["passed"]
    assert main(["validate", str(tmp_path / "m.tflite"), "--format", "onnx", "--backend", "jax"]) == 2
    assert "--backend applies to Keras exports" in capsys.readouterr().err


def test_an_op_graph_counts_as_it_now_is(tmp_path):
    model = tflite2tf.load(MODEL)
    before = tflite2tf.convert(model, tmp_path / "before.tflite").destination
    tflite2tf.insert_operator(model, "x", "NEG")
    assert run(model, {"x": [[1.0, 1.0]]}).outputs["y"].tolist() == [[-2, -3]]
    assert validate(model, format="tflite").passed and validate(model, before).verdict == "differs"


@pytest.mark.parametrize(
    "call",
    [
        lambda: validate(None),
        lambda: validate(3, "export"),
        lambda: validate(MODEL, MODEL),
        lambda: validate(MODEL, tflite2tf.load(MODEL)),
        lambda: validate(MODEL, "export", format="onnx"),
        lambda: validate(MODEL, format="npz"),
        lambda: validate(MODEL, format="torchscript"),
        lambda: validate(MODEL, seed="1"),
        lambda: validate(MODEL, report=True),
        lambda: validate(MODEL, batches=2),
        lambda: validate(tflite2tf.load(MODEL), member="inner"),
        lambda: run(None, "x=1"),
        lambda: run([MODEL], "x=1"),
        lambda: run(MODEL, "x=1", top="2"),
        lambda: run(MODEL, "x=1", threshold="high"),
        lambda: run(MODEL, "x=1", labels=2),
        lambda: run(MODEL, "x=1", output=True),
    ],
)
def test_a_wrong_argument_is_a_usage_error(call):
    with pytest.raises(UsageError):
        call()


def test_results_print_on_one_line():
    assert repr(validate(MODEL, format="tflite")).endswith(": match: every compared tensor is within its tolerance>")
    assert repr(run(MODEL, "x=1")).endswith('XNNPACK: 1 sample; outputs "y">')
