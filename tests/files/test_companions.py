"""An output of two files, which appear together or not at all."""

from pathlib import Path

import pytest

from tflite2tf.errors import UsageError
from tflite2tf.files.destination import Destination, Kind

PAIR = Kind(
    "pair",
    is_earlier=lambda path: path.read_text().startswith("ours"),
    owns=lambda earlier, entry: entry.read_text() == earlier.read_text(),
    companion=lambda path: path.with_suffix(".data"),
)


def write(folder, text, with_companion=True):
    with Destination(folder / "m.main", PAIR, force=True).staged() as staging:
        staging.write_text(text)
        if with_companion:
            PAIR.companion(staging).write_text(text)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_both_are_replaced_and_a_stale_companion_goes(tmp_path):
    write(tmp_path, "ours 1")
    write(tmp_path, "ours 2")
    assert contents(tmp_path) == {"m.main": "ours 2", "m.data": "ours 2"}
    write(tmp_path, "ours 3", with_companion=False)
    assert contents(tmp_path) == {"m.main": "ours 3"}


@pytest.mark.parametrize("has_earlier", [False, True])
def test_a_users_file_in_the_companions_place_stays(tmp_path, has_earlier):
    if has_earlier:
        write(tmp_path, "ours 1")
    (tmp_path / "m.data").write_text("tuned")
    before = contents(tmp_path)
    with pytest.raises(UsageError, match=r"m\.data exists and is not as an earlier export left it"):
        write(tmp_path, "ours 2")
    assert contents(tmp_path) == before
    write(tmp_path, "ours 3", with_companion=False)
    assert contents(tmp_path) == {"m.main": "ours 3", "m.data": "tuned"}


def test_a_failure_in_the_last_step_brings_the_old_pair_back(tmp_path, monkeypatch):
    def fail(path, target):
        raise OSError("the disk is gone")

    write(tmp_path, "ours 1")
    monkeypatch.setattr(Path, "replace", fail)
    with pytest.raises(UsageError, match="the disk is gone"):
        write(tmp_path, "ours 2")
    assert contents(tmp_path) == {"m.main": "ours 1", "m.data": "ours 1"}
