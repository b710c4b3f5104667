"""However a destination is spelled, whatever was not an earlier export is still there."""

import contextlib
import os
import random
import subprocess
from pathlib import Path

import pytest

import tflite2tf
from tests.support.files import COMMAND, with_packed_files
from tests.support.models import build, feed, op
from tests.support.models import random as weights
from tflite2tf.api import converting
from tflite2tf.cli import main
from tflite2tf.validator.results import ValidationResult

MODEL = build(op("ADD", feed(5), weights(5))).data
LABELLED = with_packed_files(MODEL, {"labels.txt": "cat"})
PARTS = "missing missing/.. thesis thesis/.. link link/.. deep/down/.. .. . loop dangling export".split()
PARTS += ["export/assets.extra"]
NAMES = "thesis m.tflite other.tflite notes.txt notes.pb link file_link export export.pb . .. new loop dangling".split()


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    (tmp_path / "a/b/c/d/work").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "a/b/c/d/work")


def furnish():
    """Returns the user's files, each with contents of its own."""
    tflite2tf.convert(LABELLED, "export")
    tflite2tf.convert(MODEL, "export.pb")
    names = "thesis/draft.txt deep/down/thesis/x notes.txt notes.pb ../outside.txt"
    names += " export/assets.extra/warmup export/assets/mine"
    mine = {Path(name): f"precious {name}".encode() for name in names.split()}
    mine |= {Path("m.tflite"): MODEL, Path("other.tflite"): build(op("ADD", feed(3), weights(3))).data}
    for path, data in mine.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    for link, target in {
        "link": "deep/down",
        "file_link": "notes.txt",
        "loop": "loop",
        "dangling": "missing/../thesis",
    }.items():
        Path(link).symlink_to(target)
    return mine


def lost(mine):
    return [path for path, data in mine.items() if not path.is_file() or path.read_bytes() != data]


@pytest.mark.parametrize("seed", range(4))
def test_no_spelling_reaches_a_file_of_the_users(seed, monkeypatch):
    monkeypatch.setattr("tflite2tf.validator.validation.validate_export", lambda *_: ValidationResult("m", 0))
    rng, mine, written = random.Random(seed), furnish(), 0
    for _ in range(150):
        path = os.path.join(*rng.choices(PARTS, k=rng.randrange(3)), rng.choice(NAMES)) + rng.choice(["", "", "/"])
        format = rng.choice([None, "savedmodel", "graphdef", "tflite", "npz", "report"])
        with contextlib.suppress(tflite2tf.UsageError):
            if format == "report":
                tflite2tf.validate("m.tflite", "other.tflite", report=path)
            else:
                assert tflite2tf.convert("m.tflite", path, format=format, force=rng.random() < 0.7).destination.exists()
            written += 1
        assert lost(mine) == [], (path, format)
    assert written > 10


@pytest.mark.parametrize("output", ["out", "missing/../deep", "thesis/../thesis", "link/.."])
def test_no_name_of_a_model_leads_out_of_the_folder(output, capsys):
    mine = furnish()
    Path("models").mkdir()
    for name in ("...tflite", "..tflite", "....tflite", "thesis.tflite", "down.tflite", "fine.tflite"):
        Path("models", name).write_bytes(MODEL)
    Path("models/loop.tflite").symlink_to("loop.tflite")
    assert main(["convert", "models", "-o", output, "--format", "savedmodel", "--force"]) == 2
    assert lost(mine) == [] and "loop.tflite" in capsys.readouterr().err
    assert {"_.", "_..", "_...", "fine"} <= set(os.listdir(os.path.realpath(output)))


def test_what_appears_during_the_conversion_is_spared(monkeypatch):
    def write_late(*arguments, write=converting._write):
        Path("out").mkdir()
        Path("out/draft.txt").write_text("precious")
        return write(*arguments)

    monkeypatch.setattr(converting, "_write", write_late)
    with pytest.raises(tflite2tf.UsageError, match="not an earlier export"):
        tflite2tf.convert(MODEL, "out", force=True)
    assert [path.name for path in Path().rglob("*")] == ["out", "draft.txt"]


def test_force_keeps_what_the_user_added_or_edited():
    tflite2tf.convert(with_packed_files(MODEL, {"labels.txt": "cat", "stale.txt": "ours"}), "out")
    Path("out/assets.extra/labels.txt").write_text("my labels")
    Path("out/assets.extra/tf_serving_warmup_requests").write_text("mine")
    notes = tflite2tf.convert(LABELLED, "out", force=True).notes
    found = {path.name: path.read_text() for path in Path("out/assets.extra").iterdir()}
    assert found == {"labels.txt": "cat", "labels.txt.1": "my labels", "tf_serving_warmup_requests": "mine"}
    assert sum("Kept" in note for note in notes) == 2


def test_packed_files_get_no_name_that_windows_reserves():
    names = ["NUL", "con.txt", "a.", "b ", "Com1.tar.gz", "aux/x", "console.txt"]
    tflite2tf.convert(with_packed_files(MODEL, dict.fromkeys(names, "x")), "out")
    assert set(os.listdir("out/assets.extra")) == {
        "_NUL",
        "_con.txt",
        "a._",
        "b _",
        "_Com1.tar.gz",
        "_aux",
        "console.txt",
    }


@pytest.mark.parametrize("command", ["convert m.tflite -o out", "inspect m.tflite", "ops --json"])
def test_a_closed_standard_output_is_no_error(command):
    Path("m.tflite").write_bytes(MODEL)
    done = subprocess.run(
        [*COMMAND, *command.split()], stderr=subprocess.PIPE, preexec_fn=lambda: os.close(1), check=False
    )
    assert (done.returncode, done.stderr) == (0, b"")
