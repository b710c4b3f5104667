"""What `inspect` and the report show of a model, and that what they print can be passed back."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import tflite2tf
from tests.support import state_models
from tests.support.metadata import AXIS_LABELS, described, metadata_blob, tensor, with_blob
from tests.support.models import Subgraph, build, feed, given, op, random, result, variable
from tests.support.networks import SAME, cnn
from tflite2tf import UsageError
from tflite2tf.analyses.meanings import metadata_lines
from tflite2tf.cli import main
from tflite2tf.text.short_names import short_names
from tflite2tf.validator.html_report import html_report
from tflite2tf.validator.results import Difference, OperatorCheck, ValidationResult
from tflite2tf_schema.metadata_reading import read_metadata
from tflite2tf_schema.tables import DamageError

PHOTO = tensor("photo", "What to\nsort", mean=[124, 116, 104], std=58)
SORTER = described(cnn(), [PHOTO], [tensor("kinds", "\x1b[2J", labels=("kinds.txt", AXIS_LABELS))])
LINES = [
    "Model: Sorter v2. Sorts things. By Acme. MIT.",
    "Input image (photo): What to sort. Colours: RGB."
    " Mean [124, 116, 104], standard deviation 58: feed (x - mean) / deviation.",
    "Output scores (kinds): \\x1b[2J. Labels: kinds.txt.",
]


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command, model, *arguments):
        Path("m.tflite").write_bytes(model)
        assert main([command, "m.tflite", *arguments]) == 0
        return capsys.readouterr().out

    return run


def test_the_metadata_is_told_and_the_signature_keeps_its_names(cli):
    assert "\n".join(LINES) in cli("inspect", SORTER)
    assert "\n".join(LINES) in cli("convert", SORTER, "-o", "m.pb")
    facts = json.loads(cli("inspect", SORTER, "--json"))
    assert facts["model_metadata"]["inputs"]["image"]["mean"] == [124, 116, 104]
    assert list(facts["signatures"]["serving_default"]["inputs"]) == ["image"]


def test_the_metadata_of_an_end_that_is_cut_off_is_not_told(tmp_path):
    cut = tflite2tf.convert(SORTER, tmp_path / "cut.tflite", outputs="logits")
    assert cut.notes[:2] == LINES[:2] and not any(note.startswith("Output") for note in cut.notes)
    assert metadata_lines(tflite2tf.load(cut.destination)) == LINES[:2]


def test_damaged_metadata_stops_nothing(cli):
    blob = metadata_blob([PHOTO, tensor(audio=(16000, 1))], [tensor(box=([1, 0, 3, 2], 1, 0), threshold=0.3)])
    assert read_metadata(blob).outputs[0].box == ("top", "left", "bottom", "right")
    assert "TFLITE_METADATA is damaged" in cli("inspect", with_blob(cnn(), blob[:40]))
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(500):
        damaged = np.frombuffer(blob, np.uint8).copy()
        damaged[rng.integers(len(blob), size=3)] = rng.integers(256, size=3)
        try:
            outcomes.add(read_metadata(damaged.tobytes()) == read_metadata(blob))
        except DamageError:
            outcomes.add("damaged")
    assert outcomes == {True, False, "damaged"}


def table_of(case):
    return tflite2tf.layers(tflite2tf.load(build(case).data))["serving_default"]


def test_layers(cli):
    table = table_of(cnn())
    assert [(row["parameters"], row["multiply_adds"], row["live_bytes"]) for row in table["layers"]] == [
        (112, 48 * 108, 4 * (144 + 192)),
        (40, 48 * 36, 4 * 384),
        (0, 0, 4 * 384),
        (965, 960, 4 * 197),
        (0, 0, 40),
    ]
    printed = cli("inspect", build(cnn()).data, "--layers")
    assert (
        "Total: 5 operators, 1,117 parameters, 7,872 multiply-adds\nPeak live memory: 1.5 KiB, at %6 DEPTH" in printed
    )


def product(x, units=5):
    return op("FULLY_CONNECTED", x, random(units, 4), None, table="FullyConnectedOptions")


def branches():
    graphs = {f"{key}_subgraph_index": Subgraph([product(feed(1, 4), n)]) for key, n in (("then", 2), ("else", 3))}
    return op("IF", given(True), feed(1, 4), out=result(), **graphs)


@pytest.mark.parametrize(
    ("case", "parameters", "multiply_adds"),
    [
        (op("CONV_2D", feed(1, 4, 4, 6), random(4, 3, 3, 3), random(4), **SAME), 112, 16 * 108),
        (
            op(
                "TRANSPOSE_CONV",
                [1, 8, 8, 5],
                random(5, 3, 3, 2),
                feed(1, 4, 4, 2),
                padding="SAME",
                stride_h=2,
                stride_w=2,
            ),
            90,
            16 * 90,
        ),
        (op("BATCH_MATMUL", feed(2, 3, 4), feed(2, 5, 4), table="BatchMatMulOptions", adj_y=True), 0, 120),
        (op("BATCH_MATMUL", feed(2, 3, 4), random(4, 5), table="BatchMatMulOptions"), 20, 120),
        (
            op("FULLY_CONNECTED", feed(1, 4), op("DEQUANTIZE", random(5, 4, dtype="float16"), out="float32"), None),
            20,
            20,
        ),
        (product(feed(3, 4, dynamic=(0,))), 20, 60),
        (
            op("UNIDIRECTIONAL_SEQUENCE_RNN", feed(2, 7, 4), random(3, 4), random(3, 3), random(3), variable(2, 3)),
            24,
            14 * 21,
        ),
        (branches(), 20, 12),
    ],
)
def test_costs(case, parameters, multiply_adds):
    table = table_of(case)
    assert (len(table["layers"]), table["parameters"], table["multiply_adds"]) == (1, parameters, multiply_adds)


def test_a_tensor_lives_until_its_last_reader_and_state_throughout():
    x = feed(10)
    skip = op("ADD", op("SIN", op("ABS", x)), x)
    assert [row["live_bytes"] for row in table_of(skip)["layers"]] == [80, 120, 120]
    assert min(row["live_bytes"] for row in table_of(state_models.accumulator())["layers"]) == 24
    assert table_of(state_models.accumulator())["layers"][0]["operator"] == "CALL_ONCE"
    assert table_of(state_models.accumulator())["layers"][0]["live_bytes"] == 24  # its graph has the same state
    assert table_of(op("WHERE", feed(4, dtype="bool"), out="int64"))["has_unknown_sizes"]


TORCH = "my.models.net.Net/torch.nn.modules.container.Sequential_a/torch.nn.modules.conv.Conv2d_0"
SCOPE = "a_very_long_name_for_a_feature_extractor/model_1"


def test_short_names():
    names = {
        f"{SCOPE}/block_1/Relu6;{SCOPE}/block_1/Conv2D": "...block_1/Relu6",
        f"{SCOPE}/left/dense/MatMul": "...left/dense/MatMul",
        f"{SCOPE}/right/dense/MatMul": "...right/dense/MatMul",
        f"{SCOPE}/norm/Add": "...norm/Add",
        f"{SCOPE}/norm/Add;{SCOPE}/conv/Conv2D1": "...norm/Add;...conv/Conv2D1",
        f"{TORCH};": "...Sequential_a/Conv2d_0;",
        f"{TORCH};1": "...Sequential_a/Conv2d_0;1",
        "short/enough/as/it/is": "short/enough/as/it/is",
    }
    assert short_names(names) == names
    repeated = short_names(";".join([TORCH] * count) for count in range(2, 6)).values()
    assert all(re.fullmatch(r"\.\.\.Sequential_a/Conv2d_0~[0-9a-f]{4}", name) for name in repeated)
    rng = np.random.default_rng(0)
    names = {"".join(rng.choice(["x" * 20, "y", "/", "/", ";", "..."], rng.integers(1, 14))) for _ in range(3000)}
    assert len(set(short_names(names).values())) == len(names)


def chain(*names):
    x = feed(1, 4, name=names[0])
    for name, operator in zip(names[1:], ["ABS", "SIN", "NEG", "EXP"]):
        x = op(operator, x, out=result(name=name))
    return x


def test_what_the_graph_prints_is_taken_as_a_name(cli):
    long = f"{SCOPE}/block_1/Relu6;{SCOPE}/block_1/Conv2D"
    model = build(chain("", "twin", "twin", long, "y")).data
    assert '%3 = NEG(%2) : float32[1,4]  "...block_1/Relu6"' in cli("inspect", model, "--graph")
    flags = ("--inputs", "%1", "--outputs", "%2", "--outputs", "...block_1/Relu6", "--input-shape", "%1=3,4", "--json")
    ends = json.loads(cli("convert", model, "-o", "cut.tflite", "--validate", *flags))["tensors"]["serving_default"]
    assert list(ends["inputs"]) == ["tensor_1"] and ends["outputs"][long]["shape"] == [3, 4]
    x = np.float32([[-1, 2, -3, 4]])
    np.testing.assert_allclose(*tflite2tf.run(model, {"%0": x}, outputs="%2").outputs.values(), np.sin(abs(x)), 1e-6)
    with pytest.raises(UsageError, match=r"no tensor %9; .* ends at %4"):
        tflite2tf.run(model, x, outputs="%9")


def test_a_number_needs_one_signature(tmp_path):
    model = build({"a": chain("x", "p", "q"), "b": chain("z", "r", "s")}).data
    with pytest.raises(UsageError, match="--signature"):
        tflite2tf.convert(model, tmp_path / "m.pb", outputs="%1")
    assert list(tflite2tf.convert(model, tmp_path / "m.pb", outputs="%1", signature="b").signatures["b"].outputs) == [
        "r"
    ]


def test_the_report_has_short_names_and_ranks_to_sort_by():
    errors = [(1e-6, 1e-4), (3, 2), (float("inf"), 1), (0, 0)]
    operators = [
        OperatorCheck("s", f"op {n}", "ABS", f"{SCOPE}/block_{n}/Abs", None, Difference(*error, "steps"))
        for n, error in enumerate(errors)
    ]
    page = html_report(ValidationResult("m", 0, operators=operators))
    assert re.findall(r"--by-own:(\d)", page) == ["3", "2", "1", "4"]
    assert f'title="{SCOPE}/block_2/Abs">...block_2/Abs<' in page
