import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.lowering.plain.test_state import accumulator
from tests.support.files import with_packed_files
from tests.support.models import build, feed, op, result
from tests.support.networks import cnn, integer_cnn
from tflite2tf.cli import main

SCRIPTS = Path(__file__).parents[2] / "scripts"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds some models. Gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    Path("my cnn.tflite").write_bytes(build(cnn()).data)
    Path("int8.tflite").write_bytes(with_packed_files(build(integer_cnn()).data, {"labels.txt": "cat"}))
    Path("odd.tflite").write_bytes(build(op("Foo\x1b[2J", feed(2, name="x\x1b]0;\a"))).data)

    def run_command(*arguments):
        try:
            status = main(arguments)
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return run_command


def test_json_names_the_tensors(run):
    status, out, err = run("convert", "my cnn.tflite", "-o", "out.pb", "--json")
    assert (status, err) == (0, "")
    report = json.loads(out)
    assert report["signatures"] == {
        "serving_default": {"inputs": {"image": "image:0"}, "outputs": {"scores": "scores:0"}}
    }
    assert report["init_op"] is None


@pytest.mark.parametrize("output", ["it's here", "m.pb", "m.pbtxt", "m.tflite", "m.npz"])
@pytest.mark.parametrize("case", [accumulator(), op("ABS", feed(1, 2, dynamic=(0,), name="a'b:0"))])
def test_the_printed_lines_call_the_export(run, output, case):
    Path("source.tflite").write_bytes(build(case).data)
    lines = run("convert", "source.tflite", "-o", output)[1].splitlines()[-3:]
    names = {}
    exec("\n".join(line.strip() for line in lines), names)
    assert "weights" in names or len(names["outputs"]) == len(case.outputs if hasattr(case, "outputs") else [case])


def test_a_refusal_is_complete_and_leaves_nothing(run):
    status, out, err = run("convert", "odd.tflite", "-o", "out")
    assert (status, out, Path("out").exists()) == (3, "", False)
    assert 'subgraph 0, op 0, CUSTOM "Foo\\x1b[2J": no lowering' in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.tflite"], "cannot read missing.tflite"),
        (["my cnn.tflite", "--batch", "many"], "neither a number nor 'dynamic'"),
        (["my cnn.tflite", "--batch", "0"], "batch must be a positive number"),
        (["my cnn.tflite", "--input-shape", "image"], "NAME=1,?,?,3"),
        (["my cnn.tflite", "--format", "graphdef", "--trainable"], "applies to savedmodel, keras, python, torch, not"),
        (["int8.tflite", "--trainable"], "--quantization float"),
        (["int8.tflite", "--format", "tflite", "--state", "reset"], "reset applies to savedmodel, graphdef"),
        (["my cnn.tflite", "int8.tflite"], "several models need --format"),
    ],
)
def test_bad_usage_is_one_line(run, arguments, message):
    status, out, err = run("convert", *arguments, "-o", "out")
    assert (status, out, err.count("\n"), Path("out").exists()) == (2, "", 1, False)
    assert message in err


def test_validate_prints_each_output_and_a_verdict(run):
    assert run("convert", "my cnn.tflite", "-o", "out", "--batch", "dynamic")[0] == 0
    status, out, err = run("validate", "my cnn.tflite", "out", "--seed", "4")
    assert (status, err) == (0, "")
    assert "seed 4" in out and "scores  error" in out and "PASS, match" in out
    other = cnn()
    other.producer.options["beta"] = 2.0
    Path("other.tflite").write_bytes(build(other).data)
    status, out, _ = run("validate", "other.tflite", "out", "--per-op", "--json")
    assert (status, json.loads(out)["first_difference"]["operator"]) == (1, "SOFTMAX")


def test_one_bad_file_does_not_stop_the_others(run):
    Path("broken.tflite").write_text("<html>")
    status, out, err = run("convert", ".", "-o", "all", "--format", "graphdef")
    assert (status, sorted(os.listdir("all"))) == (2, ["int8.pb", "my cnn.pb"])
    assert "2 of 4 converted" in out and "broken.tflite" in err and "\x1b" not in out + err
    reports = json.loads(
        run("convert", "int8.tflite", "odd.tflite", "-o", "two", "--format", "savedmodel", "--json")[1]
    )
    assert [report["status"] for report in reports] == [0, 3]


def test_inspect_gives_one_screen(run):
    status, out, _ = run("inspect", "int8.tflite")
    assert status == 0 and len(out.splitlines()) < 16
    for fact in (
        "int8[1,6,8,3]",
        "scale 0.03125, zero point 0",
        "CONV_2D 1",
        "1,104 int8",
        "labels.txt",
        "Converts      yes",
    ):
        assert fact in out
    facts = json.loads(run("inspect", "odd.tflite", "--json")[1])
    assert (facts["convertible"], len(facts["problems"])) == (False, 1)


@pytest.mark.parametrize("flags", [[], ["--graph"]])
def test_names_cannot_drive_the_terminal(run, flags):
    status, out, _ = run("inspect", "odd.tflite", *flags)
    assert status == 0 and "\x1b" not in out and "x\\x1b]0;\\x07" in out


def test_the_graph_is_printed_as_text(run):
    case = op(
        "LEAKY_RELU", op("ADD", feed(1, 2, dynamic=(0,), name="x"), np.float32([1, 2]), out=result(name="a")), alpha=0.5
    )
    Path("m.tflite").write_bytes(build(case).data)
    assert run("inspect", "m.tflite", "--graph")[1].splitlines()[1:] == [
        '  %0 = input : float32[N,2]  "x"',
        '  %1 = Const([1.0, 2.0]) : float32[2]  "t1"',
        '  %2 = ADD(%0, %1) : float32[N,2]  "a"',
        '  %3 = LEAKY_RELU(%2, alpha=0.5) : float32[N,2]  "t3"',
        "  return %3",
    ]


def test_ops_comes_from_the_registry(run):
    rows = {row["operator"]: row for row in json.loads(run("ops", "--json")[1])}
    assert rows["CONV_2D"]["quantized"] and rows["Mfcc"]["custom"]
    assert not rows["CALL"]["supported"] and rows["CALL"]["reason"]
    assert "builtin operators are supported" in run("ops")[1]


def test_the_scripts_are_the_commands(run):
    subprocess.run(
        [sys.executable, SCRIPTS / "convert.py", "my cnn.tflite", "-o", "out"], check=True, capture_output=True
    )
    done = subprocess.run(
        [sys.executable, SCRIPTS / "roundtrip.py", "my cnn.tflite", "out"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")  # TensorFlow's logs stay hidden
    assert "Round trip: 5 operators before, 5 after" in done.stdout


def test_a_refusal_names_the_signatures_that_convert(run):
    Path("train.tflite").write_bytes(build({"infer": op("ABS", feed(2)), "save": op("Unknown", feed(2))}).data)
    status, _, err = run("convert", "train.tflite", "-o", "out")
    assert status == 3 and err.endswith('--signature "infer"\n')
    assert run("convert", "train.tflite", "-o", "out", "--signature", "infer")[0] == 0


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_fake_quant_of_an_old_model_warns_before_it_is_trained(run, dtype):
    Path("m.tflite").write_bytes(build(integer_cnn(dtype)).data)
    _, _, err = run("convert", "m.tflite", "-o", "out", "--quantization", "fake-quant")
    assert ("TFLiteConverter cannot" in err) == (dtype == "uint8")
