"""A new model in a copy of its .task or .litertlm."""

import io
import os
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest

import tflite2tf
from tests.support import containers
from tests.support.containers import gzipped, litertlm, task, xxd, zipped
from tests.support.models import build, constant, feed, op
from tflite2tf import InvalidModelError, UsageError, ValidationError
from tflite2tf.cli.main import main
from tflite2tf.containers import open_source
from tflite2tf.containers.packing import bundles
from tflite2tf.containers.packing import task as task_writer
from tflite2tf_schema.litertlm import read_sections

NET = build(op("ADD", feed(5000), constant(np.arange(5000), "float32"))).data
OTHER = build(op("ABS", feed(2))).data
FILES = {"other.tflite": OTHER, "net.tflite": NET, "labels.txt": b"cat\n", "geometry.binarypb": b"\x08\x01\x02"}
SECTIONS = [
    (containers.HUGGING_FACE, None, containers.hugging_face(b"{}")),
    (containers.MODEL, "tf_lite_net", NET),
    (99, "of a later version", b"unknown"),
    (containers.MODEL, "tf_lite_other", OTHER),
]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def plain(tmp_path_factory):
    """What NET becomes when it is written alone."""
    return tflite2tf.convert(NET, tmp_path_factory.mktemp("plain") / "m.tflite").destination.read_bytes()


def saved(name, data):
    Path(name).write_bytes(data)
    return Path(name)


def stored_members(data):
    """As MediaPipe finds them: in place, by their local headers."""
    members = {}
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        assert archive.testzip() is None
        for info in archive.infolist():
            start = info.header_offset + 30 + sum(struct.unpack_from("<HH", data, info.header_offset + 26))
            assert info.compress_type == zipfile.ZIP_STORED and start % 16 == 0
            members[info.filename] = data[start : start + info.file_size]
    return members


@pytest.mark.parametrize("make", [task, zipped], ids=["padded", "deflated"])
def test_a_task_keeps_its_other_members_and_their_order(make, plain):
    source = saved("in.task", make(FILES))
    written = tflite2tf.convert(source, "out.task", member="net").destination.read_bytes()
    assert list(stored_members(written).items()) == list((FILES | {"net.tflite": plain}).items())
    assert written.index(b"PK") == source.read_bytes().index(b"PK")
    assert sorted(os.listdir()) == ["in.task", "out.task"]


def test_an_inner_bundle_is_written_too(plain):
    source = task({"first.task": task(FILES), "second.task": task(FILES)})
    outer = stored_members(tflite2tf.convert(source, "out.task", member="second.task/net").destination.read_bytes())
    assert outer["first.task"] == task(FILES)
    assert stored_members(outer["second.task"]) == FILES | {"net.tflite": plain}


@pytest.mark.parametrize(
    ("name", "data"),
    [("app.apk", zipped({"assets/face.task": task(FILES)})), ("face.task.gz", gzipped(task(FILES)))],
    ids=["apk", "gzip"],
)
def test_a_bundle_comes_out_of_what_is_around_it(name, data, plain):
    written = tflite2tf.convert(saved(name, data), "out.task", member="net").destination.read_bytes()
    assert stored_members(written) == FILES | {"net.tflite": plain}


def test_what_a_zip_says_of_its_members_stays():
    with zipfile.ZipFile("in.task", "w") as archive:
        archive.comment = b"release 7"
        archive.writestr("empty/", b"")
        archive.writestr(zipfile.ZipInfo("net.tflite", (2021, 2, 3, 4, 5, 6)), NET)
        archive.writestr("cafXX.txt", b"x")
    saved("in.task", Path("in.task").read_bytes().replace(b"cafXX", "café".encode()))  # without the flag for UTF-8
    tflite2tf.convert(tflite2tf.convert("in.task", "first.task").destination, "out.task")
    with zipfile.ZipFile("out.task") as archive:
        assert archive.namelist() == ["empty/", "net.tflite", "café.txt"]
        assert archive.getinfo("net.tflite").date_time == (2021, 2, 3, 4, 5, 6)
        assert archive.comment.startswith(b"release 7") and archive.comment.count(b"tflite2tf") == 1


def test_members_with_zip64_headers_are_aligned(monkeypatch, plain):
    monkeypatch.setattr(task_writer, "_LARGEST_WITHOUT_ZIP64", 100)
    written = tflite2tf.convert(task(FILES), "out.task", member="net").destination.read_bytes()
    assert stored_members(written) == FILES | {"net.tflite": plain}


def test_a_litertlm_keeps_its_header_and_other_sections(plain):
    written = tflite2tf.convert(litertlm(SECTIONS), "out.litertlm", member="net").destination.read_bytes()
    expected = litertlm([SECTIONS[0], (containers.MODEL, "tf_lite_net", plain), *SECTIONS[2:]])
    assert written[: len(expected)] == expected


def test_sections_move_when_a_model_grows():
    source = litertlm(SECTIONS[::-1], block=1024)
    written = tflite2tf.convert(source, "out.litertlm", member="other").destination.read_bytes()
    sections = read_sections(memoryview(written))
    assert [section.begin // 2**14 for section in sections] == [1, 2, 3, 5]
    assert [written[each.begin : each.end] for each in sections[1:]] == [data for *_, data in SECTIONS[-2::-1]]


@pytest.mark.parametrize(
    ("name", "data", "destination", "way"),
    [
        ("m.tflite", NET, "out.task", "write a .tflite,"),
        ("m.task", task({"m.tflite": NET}), "out.litertlm", "write a .task or .tflite"),
        ("m.litertlm", litertlm(SECTIONS[:2]), "out.TASK", "write a .litertlm or .tflite"),
        ("m.zip", zipped({"m.tflite": NET}), "out.task", "does not come from one"),
        ("app", zipped({"AndroidManifest.xml": b"", "m.tflite": NET}), "out.task", "does not come from one"),
        ("m.task", task({"m.tflite.gz": gzipped(NET)}), "out.task", "does not come from one"),
        ("app.apk", zipped({"m.tflite": NET}), "out.apk", "signed again.*zipalign and apksigner"),
    ],
    ids=range(7),
)
def test_a_suffix_that_does_not_fit_is_refused(name, data, destination, way):
    for format in (None, "tflite"):
        with pytest.raises(UsageError, match=way):
            tflite2tf.convert(saved(name, data), destination, format=format)
    assert os.listdir() == [name]


def test_an_op_graph_has_no_bundle():
    with pytest.raises(UsageError, match="an op graph does not come from one"):
        tflite2tf.convert(tflite2tf.load(task(FILES), member="net"), "out.task")


@pytest.mark.parametrize(("suffix", "data"), [(".task", task(FILES)), (".litertlm", litertlm(SECTIONS))], ids=range(2))
def test_only_an_unedited_result_is_replaced(suffix, data):
    source, out = saved("in" + suffix, data), Path("out" + suffix)
    first = tflite2tf.convert(source, out, member="net").destination.read_bytes()
    with pytest.raises(UsageError, match="pass --force"):
        tflite2tf.convert(source, out, member="other")
    with pytest.raises(UsageError, match="the model itself"):
        tflite2tf.convert(out, out, member="net", force=True)
    tflite2tf.convert(source, out, member="other", force=True)
    assert open_source(out, "net").data == NET

    for foreign in (data, first.replace(OTHER, OTHER[:-1] + b"\xff")):
        out = saved("foreign" + suffix, foreign)
        with pytest.raises(UsageError, match="choose another destination"):
            tflite2tf.convert(source, out, member="net", force=True)
        assert out.read_bytes() == foreign


def test_a_damaged_member_is_not_given_a_new_checksum():
    with pytest.raises(InvalidModelError, match=r"labels\.txt.*checksum is wrong"):
        tflite2tf.convert(task(FILES).replace(b"cat\n", b"cot\n"), "out.task", member="net")
    assert not os.listdir()


def test_a_bundle_that_does_not_read_back_is_not_kept(monkeypatch):
    writer = bundles._BUNDLES[bundles.Kind.ZIP]
    faulty = writer._replace(write=lambda old, place, *rest: writer.write(old, place + 1, *rest))
    monkeypatch.setitem(bundles._BUNDLES, bundles.Kind.ZIP, faulty)
    with pytest.raises(ValidationError, match="does not read back"):
        tflite2tf.convert(task(FILES), "out.task", member="net")
    assert not os.listdir()


@pytest.mark.parametrize("name", ["in.task", "in.cc"])
def test_update_writes_into_the_container(name):
    source = saved(name, task(FILES) if name == "in.task" else xxd(OTHER) + xxd(NET, "net"))
    out = name.replace("in", "out")
    weights = dict(np.load(tflite2tf.convert(NET, "weights.npz").destination))
    tflite2tf.update(source, "weights.npz", out, member="net")
    assert open_source(out, "net").data == NET

    (key,) = (key for key, array in weights.items() if array.shape == (5000,))
    np.savez("tuned.npz", **{key: weights[key] + 1})
    tflite2tf.update(source, "tuned.npz", out, member="net", force=True)
    assert open_source(out, "net").data == tflite2tf.update(NET, "tuned.npz", "m.tflite").destination.read_bytes()
    alone = tflite2tf.update(source, "weights.npz", "alone.tflite", member="net")
    assert f"write a {source.suffix} to" in alone.notes[-1]


def test_a_result_is_validated_by_the_member_that_changed(capsys):
    saved("in.task", task(FILES))
    assert main(["convert", "in.task", "--member", "net", "-o", "out.task", "--validate"]) == 0
    assert "Interpreter" not in capsys.readouterr().out
    assert tflite2tf.validate("in.task", "out.task").passed

    wrong = build(op("ADD", feed(5000), constant(np.arange(5000) + 1, "float32"))).data
    assert tflite2tf.validate("in.task", saved("wrong.task", task(FILES | {"net.tflite": wrong}))).verdict == "differs"
