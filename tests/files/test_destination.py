"""Output appears whole or not at all, and replaces only an earlier export."""

import os
import resource
import signal
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tflite2tf
from tests.support.files import COMMAND, run_limited, with_packed_files
from tests.support.models import build, feed, op, result
from tests.support.networks import cnn
from tflite2tf import UsageError
from tflite2tf.cli import main

MODEL = build(cnn()).data
OUTPUTS = ["out", "out.pb", "out.pbtxt", "out.tflite", "out.npz"]

# Holds a conversion up once its output is written and not yet in place, and says so with one line.
PAUSING_PLUGIN = """
import os, time
from tflite2tf.api import converting

def pausing(*arguments, write=converting._write):
    write(*arguments)
    os.write(1, b"written\\n")
    while True:
        time.sleep(0.01)

converting._write = pausing
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.tflite").write_bytes(MODEL)
    Path("b.tflite").write_bytes(MODEL)


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*") if "__pycache__" not in path.parts}


@pytest.mark.parametrize("output", OUTPUTS)
def test_an_earlier_export_is_replaced_only_by_force(output):
    tflite2tf.convert(with_packed_files(MODEL, {"labels.txt": "cat"}), output, outputs="deep")
    before = contents()
    with pytest.raises(UsageError, match="pass --force"):
        tflite2tf.convert(MODEL, output)
    assert contents() == before
    tflite2tf.convert(MODEL, output, force=True)
    assert contents() != before
    assert not Path("out/assets.extra").exists()


def test_a_trainable_export_is_an_earlier_export():
    tflite2tf.convert(MODEL, "out", trainable=True)
    tflite2tf.convert(MODEL, "out", force=True)
    assert not any(Path("out/variables").iterdir())


def test_force_spares_everything_else():
    for name in ("notes.txt", "notes.pb", "notes.tflite", "photos/cat.jpg"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("precious")
    tf.saved_model.save(tf.Module(), "trained")
    Path("frozen.pb").write_bytes(tf.Graph().as_graph_def().SerializeToString())
    np.savez("data.npz", x=[1])
    tflite2tf.convert(MODEL, "annotated")
    Path("annotated/notes.txt").write_text("precious")
    Path("link.tflite").symlink_to("a.tflite")
    os.link("a.tflite", "hard.tflite")
    before = contents()
    for path in {*before, Path(), Path("..")} - {Path("b.tflite")}:
        for format in ("savedmodel", "graphdef", "pbtxt", "tflite", "npz") if len(path.parts) < 2 else ():
            with pytest.raises(UsageError, match="choose another destination"):
                tflite2tf.convert("a.tflite", path, format=format, force=True)
    assert contents() == before


def test_an_export_that_holds_the_input_is_spared():
    tflite2tf.convert(with_packed_files(MODEL, {"inner.tflite": MODEL}), "out")
    with pytest.raises(UsageError, match="holds, the model itself"):
        tflite2tf.convert("out/assets.extra/inner.tflite", "out", force=True)


def test_missing_folders_are_made_and_an_empty_one_is_used():
    Path("empty").mkdir()
    for output in ("empty", "new/er/out"):
        tflite2tf.convert(MODEL, output)
        assert Path(output, "saved_model.pb").is_file()
    with pytest.raises(UsageError, match="cannot write"):
        tflite2tf.convert(MODEL, "a.tflite/out")


def test_packed_files_land_only_in_assets_extra(tmp_path):
    names = [
        "../../up",
        f"{tmp_path}/absolute",
        "..\\back",
        "a",
        "a/b",
        "A",
        "..",
        "x" * 999,
        "\x1b[2J",
        "d/" * 999 + "e",
    ]
    before = contents()
    tflite2tf.convert(with_packed_files(MODEL, {zipfile.ZipInfo(name): name for name in names}), "out")
    files = {path: data for path, data in contents().items() if data and path not in before}
    del files[Path("out/saved_model.pb")], files[Path("out/tflite2tf_checksum")]
    assert all(path.is_relative_to("out/assets.extra") for path in files)
    assert sorted(files.values()) == sorted(name.encode() for name in names)


@pytest.mark.parametrize(
    "arguments",
    [
        *(f"a.tflite --force -o {output}" for output in OUTPUTS),
        "a.tflite -o new/er/out",
        "a.tflite b.tflite --format graphdef -o many",
    ],
)
def test_a_full_disk_leaves_what_was_there(arguments):
    for output in OUTPUTS:
        tflite2tf.convert(MODEL, output, outputs="deep")
    before = contents()
    done = run_limited("convert", *arguments.split(), folder=".", limits={resource.RLIMIT_FSIZE: 2000})
    assert done.returncode == 2
    assert [("cannot write" in line) for line in done.stderr.splitlines()] == [True] * arguments.count(".tflite ")
    assert contents() == before


def test_a_full_disk_under_standard_output_is_one_line():
    with Path("log").open("w") as log:
        done = run_limited("inspect", "a.tflite", folder=".", limits={resource.RLIMIT_FSIZE: 10}, stdout=log)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("models", ["a.tflite", "a.tflite b.tflite"])
def test_a_signal_leaves_nothing(models, number, send):
    Path("pausing.py").write_text(PAUSING_PLUGIN)
    before = contents()
    with subprocess.Popen(
        [*COMMAND, "convert", *models.split(), "--format", "savedmodel", "-o", "out", "--plugin", "pausing.py"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits SIG_IGN
    ) as process:
        assert process.stdout.readline() == b"written\n"
        send(process.pid, number)
        _, errors = process.communicate(timeout=60)
    assert (process.returncode, errors) == (130, b"tflite2tf: interrupted\n")
    assert contents() == before


def test_nothing_slow_is_imported_before_signals_are_handled():
    code = "import sys, tflite2tf.cli; assert 'numpy' not in sys.modules"
    subprocess.run([COMMAND[0], "-c", code], check=True)


@pytest.mark.parametrize("flags", ["-o out", "-o out.pb", "-o out --outputs nothing", "b.tflite --format npz -o many"])
def test_control_characters_never_reach_the_terminal(flags, capsys):
    odd = "\x1b[2J\x07\r\x9b\u202e"
    case = {odd: op("ABS", feed(2, name=odd), out=result(shape=(9,), name=odd + "y"))}
    Path(odd).write_bytes(build(case).data)
    main(["convert", odd, *flags.split()])
    printed = "".join(capsys.readouterr())
    assert r"\x1b" in printed and printed.replace("\n", "").isprintable()
