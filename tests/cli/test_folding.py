import json
import textwrap
from pathlib import Path

import pytest

from tests.support.models import build, feed, op, result
from tflite2tf.cli import main
from tflite2tf.cli.validate import print_validation
from tflite2tf.text.name_runs import folded
from tflite2tf.validator.results import Difference, OutputCheck, ValidationResult


@pytest.mark.parametrize(
    ("names", "printed"),
    [
        ("k_0 k_1 k_10 v_0 k_2 mask", "k_{0..2,10} v_0 mask"),
        ("k_0 k_1 k_2", "k_0 k_1 k_2"),
        ("l0/s:0 l1/s:0 l2/s:0 l3/s:0 l0/s:1", "l{0..3}/s:0 l0/s:1"),
        ("a08 a09 a10 a12", "a{08..10,12}"),
        ("x x x x", "x x x x"),
    ],
)
def test_runs(names, printed):
    assert [run.name for run in folded((name, None) for name in names.split())] == printed.split()


def test_only_tensors_of_one_type_share_a_line(tmp_path, capsys):
    outputs = [op("ABS", feed(2 + (n == 29), name=f"kv_{n}"), out=result(name=f"new_{n}")) for n in range(30)]
    Path(tmp_path, "m.tflite").write_bytes(build(outputs).data)
    main(["convert", f"{tmp_path}/m.tflite", "-o", f"{tmp_path}/out"])
    assert [line.split() for line in capsys.readouterr().out.splitlines()[2:6]] == [
        ["input", "kv_{0..28}", "float32[2]"],
        ["input", "kv_29", "float32[3]"],
        ["output", "new_{0..28}", "float32[2]"],
        ["output", "new_29", "float32[3]"],
    ]
    main(["inspect", f"{tmp_path}/m.tflite", "--json"])
    assert len(json.loads(capsys.readouterr().out)["signatures"]["serving_default"]["inputs"]) == 30


def test_an_output_that_differs_keeps_its_own_line(capsys):
    outputs = [
        OutputCheck("decode", f"k_{n}", Difference(error, 3, "steps")) for n, error in enumerate([0, 2, 9, 1, 0])
    ]
    print_validation(ValidationResult("m", 0, reference="LiteRT", outputs=outputs))
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()[1:3]]
    assert lines == [
        "decode k_{0,1,3,4} error 2 steps tolerance 3 the worst of 4",
        "decode k_2 error 9 steps tolerance 3",
    ]


@pytest.mark.parametrize("suffix", ["", ".pb", ".onnx"])
def test_the_lines_that_load_an_export_are_folded_and_run(suffix, tmp_path, capsys):
    names = [*(f"cache_{n}" for n in range(20)), *(f"padded_{n:02}" for n in range(8, 12)), "gap_0", "gap_2"]
    ends = [op("NEG", feed(2, name=name), out=result(name=f"next_{name}")) for name in names]
    (tmp_path / "m.tflite").write_bytes(build(ends).data)
    assert main(["convert", str(tmp_path / "m.tflite"), "-o", str(tmp_path / f"out{suffix}")]) == 0
    lines, scope = textwrap.dedent(capsys.readouterr().out.partition("To use it:")[2]), {}
    exec(lines, scope)
    assert "cache_7" not in lines and len(scope["outputs"]) == len(names)
