"""What earlier releases wrote still validates, --force still knows it, and what was tuned from it goes through update.

`format_1` holds models of the tests, and their exports as commit 26bb8f2 wrote them: `MODEL-WHAT.SUFFIX`. `format_2`
has the same for commit 2a135cb, and `format_3` for the commit that added it. Each has in `tuned` some of its exports
with every weight multiplied by 0.75. Those named `stem` were cut at that tensor.
"""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import tflite2tf
from tests.support.tuning import keras_weights
from tflite2tf.runtimes.tuning import Original

FORMATS = FORMAT_1, FORMAT_2, FORMAT_3 = [Path(__file__).with_name(f"format_{version}") for version in (1, 2, 3)]
EXPORTS = sorted(path for folder in FORMATS for path in folder.glob("*-*") if ".weights" not in path.name)
TUNED = sorted(path for folder in FORMATS for path in folder.glob("tuned/*-*"))


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.relative_to(FORMAT_1.parent).as_posix())


def model_of(export, folder):
    return folder / f"{export.name.partition('-')[0]}.tflite"


def copy_of(path, folder):
    return Path(shutil.copytree(path.parent, folder / "stored"), path.name)


def test_every_format_is_stored():
    assert {path.suffix for path in EXPORTS} == {"", ".pb", ".pbtxt", ".tflite", ".npz", ".keras", ".py", ".onnx"}


@each([path for path in EXPORTS if path.suffix != ".npz"])
def test_it_validates_with_the_options_that_it_recorded(path):
    result = tflite2tf.validate(model_of(path, path.parent), path, per_op=True)
    assert result.passed, result.reason
    unmatched = [operator.operator for operator in result.operators if operator.status != "matched"]
    assert unmatched == (["RESHAPE"] if path.suffix == ".onnx" else [])  # whose result has another layout there


@each(EXPORTS)
def test_force_replaces_it(path, tmp_path):
    export = copy_of(path, tmp_path)
    graph = export / "saved_model.pb" if export.is_dir() else export
    before = graph.read_bytes()
    with pytest.raises(tflite2tf.UsageError, match="pass --force"):
        tflite2tf.convert(FORMAT_1 / "float.tflite", export, outputs="stem")
    tflite2tf.convert(FORMAT_1 / "float.tflite", export, outputs="stem", force=True)
    assert graph.read_bytes() != before


@each([FORMAT_2 / "float-plain.onnx", FORMAT_2 / "float-weights.npz"])
def test_force_keeps_it_once_it_is_edited(path, tmp_path):
    export = copy_of(path, tmp_path)
    if path.suffix == ".onnx":
        onnx.save(onnx.load(export), export)
    else:
        with zipfile.ZipFile(export, "a") as archive:
            archive.writestr("notes.txt", "mine")
    with pytest.raises(tflite2tf.UsageError, match="choose another destination"):
        tflite2tf.convert(FORMAT_2 / "float.tflite", export, force=True)


def only_by_the_record(original, export):
    """If the fingerprint of a model changed, converting it again would hide that."""
    assert export.origins["structure"] == original.structure
    return export.origins


@each(TUNED)
def test_a_tuned_model_goes_through_update(path, tmp_path, monkeypatch):
    if FORMAT_3 in path.parents:
        monkeypatch.setattr(Original, "origins_in", only_by_the_record)
    original = model_of(path, path.parent.parent)
    outcome = tflite2tf.update(original, path, tmp_path / "new.tflite")
    before, after = keras_weights(original), keras_weights(outcome.destination)
    assert outcome.outputs and not outcome.warnings
    for name, weight in before.items():
        factor = 0.75 if "stem" not in path.name or name.startswith("stem/") else 1
        np.testing.assert_allclose(after[name], factor * weight, 1e-6, 0.004 if "int8" in path.name else 0)
