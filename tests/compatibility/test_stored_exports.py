"""What earlier releases wrote still validates, and --force still knows it.

`format_1` holds three models of `tests/support`, and their exports as commit 26bb8f2 wrote them: `MODEL-WHAT.SUFFIX`.
"""

import shutil
from pathlib import Path

import pytest

import tflite2tf

STORED = Path(__file__).with_name("format_1")
EXPORTS = sorted(path.name for path in STORED.glob("*-*"))


def model_of(export):
    return STORED / f"{export.partition('-')[0]}.tflite"


def test_every_format_is_stored():
    assert {Path(name).suffix for name in EXPORTS} == {"", ".pb", ".pbtxt", ".tflite", ".npz"}


@pytest.mark.parametrize("name", [name for name in EXPORTS if not name.endswith(".npz")])
def test_it_validates_with_the_options_that_it_recorded(name):
    result = tflite2tf.validate(model_of(name), STORED / name, per_op=True)
    assert result.passed, result.reason
    assert {operator.status for operator in result.operators} == {"matched"}


@pytest.mark.parametrize("name", EXPORTS)
def test_force_replaces_it(name, tmp_path):
    export = tmp_path / name
    (shutil.copytree if (STORED / name).is_dir() else shutil.copy)(STORED / name, export)
    graph = export / "saved_model.pb" if export.is_dir() else export
    before = graph.read_bytes()
    with pytest.raises(tflite2tf.UsageError, match="pass --force"):
        tflite2tf.convert(STORED / "float.tflite", export, outputs="stem")
    tflite2tf.convert(STORED / "float.tflite", export, outputs="stem", force=True)
    assert graph.read_bytes() != before
