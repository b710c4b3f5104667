"""All that does not need TensorFlow works without it, and the rest says what is missing."""

import json
import os
import re
import subprocess
import sys
from importlib.metadata import requires
from pathlib import Path

import pytest
from PIL import Image

import tflite2tf
from tests.support.classifiers import photo_folders
from tests.support.containers import task
from tests.support.models import build
from tests.support.networks import cnn

ROOT = Path(__file__).parents[1]
# Python runs this at start-up, so the child processes lack the packages too.
HIDING = """
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in ("tensorflow", "keras") else find(name, *rest)
"""
DRIVER = """
import contextlib, io, json, sys
from tflite2tf.cli import main
results = {}
for command in sys.argv[1:]:
    with contextlib.redirect_stdout(text := io.StringIO()), contextlib.redirect_stderr(text):
        results[command] = main(command.split()), text.getvalue()
print(json.dumps(results))
"""
WORKING = [
    "ops",
    "inspect m.task --layers",
    "convert m.task -o saved --batch dynamic",
    *(f"convert m.task -o out.{suffix}" for suffix in ("pb", "pbtxt", "npz", "py")),
    "convert m.task -o out.tflite --batch 2 --validate",
    "convert m.task -o out.onnx --validate",
    "retrain m.task --data photos -o retrained.tflite",
    "run m.task --data photo.png",
    "run out.onnx --data photo.png",
    "compare m.task out.tflite --data photo.png --report page.html",
    "compare out.onnx m.task",
    "quantize m.task -o small.tflite --data photo.png --data photo.png",
    "update m.task out.npz -o updated.tflite",
]
LACKING = {
    "validate m.task saved": (3, "tensorflow"),
    "run saved --data photo.png": (3, "tensorflow"),
    "compare m.task saved": (3, "tensorflow"),
    "convert m.task -o tunable --trainable": (2, "tensorflow"),
    "convert m.task -o out.keras": (3, "keras"),
    "update m.task out.py -o tuned.tflite": (3, "keras"),
}


def test_without_tensorflow(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(HIDING)
    (tmp_path / "m.task").write_bytes(task({"cnn.tflite": build(cnn()).data}))
    Image.effect_noise((20, 10), 50).save(tmp_path / "photo.png")
    photo_folders(tmp_path / "photos")
    search_path = os.pathsep.join(map(str, (tmp_path / "site", ROOT / "converter", ROOT / "schema")))
    printed = subprocess.check_output(
        [sys.executable, "-c", DRIVER, *WORKING, *LACKING], cwd=tmp_path, env={**os.environ, "PYTHONPATH": search_path}
    )
    results = json.loads(printed)
    assert {command: results[command] for command in WORKING if results[command][0]} == {}
    for command, (status, package) in LACKING.items():
        assert results[command][0] == status and f"the package {package} is not installed" in results[command][1]
    assert not any((tmp_path / name).exists() for name in ("tunable", "out.keras", "tuned.tflite"))


def test_the_documented_line_installs_all_else():
    def names(requirements):
        return {re.match(r"[\w-]+", each)[0].replace("_", "-") for each in requirements}

    listed = re.search(r"dependencies = \[(.*?)\]", (ROOT / "pyproject.toml").read_text(), re.DOTALL)[1]
    line = re.search(r"constraints.txt (.*) && pip install --no-deps", (ROOT / "docs/install.md").read_text())[1]
    assert names(re.findall(r'"(.*)"', listed)) - names([*line.split(), *requires("ai-edge-litert")]) == {"tensorflow"}


@pytest.mark.parametrize(("version", "warns"), [("3.8.0", True), ("3.16.0", False), ("4.0.0.dev1", False)])
def test_an_older_keras_gets_a_warning(version, warns, tmp_path, monkeypatch):
    (tmp_path / f"keras-{version}.dist-info").mkdir()
    (tmp_path / f"keras-{version}.dist-info/METADATA").write_text(f"Name: keras\nVersion: {version}\n")
    monkeypatch.syspath_prepend(tmp_path)
    warnings = tflite2tf.convert(build(cnn()).data, tmp_path / "m.py").warnings
    assert any(f"Keras {version} is installed" in warning for warning in warnings) == warns
