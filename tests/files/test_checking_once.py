"""An earlier export is read once to know it, unless it changes while the new one is made."""

import pytest

from tflite2tf import UsageError
from tflite2tf.files import destination
from tflite2tf.files.destination import Destination, Kind


@pytest.fixture
def earlier(tmp_path):
    path, reads = tmp_path / "export", []
    path.write_text("ours")
    return path, Kind("export", lambda path: reads.append(path) or path.read_text() == "ours"), reads


@pytest.mark.parametrize(("coarsest_time", "expected_reads"), [(-1, 1), (60, 2)], ids=["old", "just written"])
def test_an_untouched_export_is_read_once(earlier, monkeypatch, coarsest_time, expected_reads):
    path, kind, reads = earlier
    monkeypatch.setattr(destination, "_COARSEST_FILE_TIME", coarsest_time)
    with Destination(path, kind, force=True).staged() as staging:
        staging.write_text("new")
    assert (path.read_text(), len(reads)) == ("new", expected_reads)


def test_an_edit_in_the_meantime_is_kept(earlier, monkeypatch):
    path, kind, _ = earlier
    monkeypatch.setattr(destination, "_COARSEST_FILE_TIME", -1)
    with pytest.raises(UsageError, match="has been edited"), Destination(path, kind, force=True).staged() as staging:
        staging.write_text("new")
        path.write_text("the user's")
    assert path.read_text() == "the user's"
