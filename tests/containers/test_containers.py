import json
import mmap
import os
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest

import tflite2tf
from tests.importer.test_stored_constants import with_external_weights
from tests.support import containers as made
from tests.support.containers import gzipped, hugging_face, litertlm, tarred, task, xxd, zipped
from tests.support.files import run_limited, with_packed_files
from tests.support.models import build, feed, op
from tests.support.networks import cnn
from tflite2tf import InvalidModelError, UsageError
from tflite2tf.cli import main
from tflite2tf.containers import open_source

MODEL, OTHER = build(cnn()).data, build(op("ABS", feed(2, name="x"))).data
KINDS = made.every_kind(MODEL)
HANDS = task({"detector.tflite": MODEL, "landmarks.tflite": OTHER})
GESTURES = task({"hands.task": HANDS, "gestures.task": task({"classifier.tflite": OTHER})})


@pytest.fixture(autouse=True)
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("g.task").write_bytes(GESTURES)
    return lambda *arguments: (main(arguments), *capsys.readouterr())


def exported(source, **options):
    return tflite2tf.convert(source, "export.pb", force=True, **options).destination.read_bytes()


def files_of(source, member=None):
    return {name: blob.numpy().tobytes() for name, blob in tflite2tf.load(source, member=member).packed_files.items()}


def written(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


@pytest.mark.parametrize("name", KINDS)
def test_a_container_with_one_model_is_that_model(name, run):
    Path("any name").write_bytes(KINDS[name])
    assert exported("any name") == exported(KINDS[name]) == exported(MODEL)
    assert run("convert", "any name", "-o", "out", "--format", "graphdef")[0] == 0
    assert Path("out").read_bytes() == exported(MODEL)
    assert "Converts      yes" in run("inspect", "any name")[1]


def test_members_are_listed_through_inner_bundles(run):
    names = ["hands.task/detector.tflite", "hands.task/landmarks.tflite", "gestures.task/classifier.tflite"]
    assert tflite2tf.members("g.task") == names and tflite2tf.members(MODEL) == []
    status, out, _ = run("inspect", "g.task")
    assert status == 0 and all(name in out for name in names) and "5 operators" in out
    assert [member["name"] for member in json.loads(run("inspect", "g.task", "--json")[1])["members"]] == names
    assert json.loads(run("inspect", "g.task", "--member", "detector", "--json")[1])["member"] == names[0]


@pytest.mark.parametrize("member", ["hands.task/detector.tflite", "detector.tflite", "Detector", "hands.task/detector"])
def test_a_member_goes_by_any_clear_name(member):
    assert exported("g.task", member=member) == exported(MODEL)


@pytest.mark.parametrize(
    ("source", "member", "message"),
    [
        (GESTURES, None, 'holds 3 models; pick one with --member: "hands.task/detector.tflite", '),
        (GESTURES, "hands", 'holds 2 models that go by "hands"'),
        (GESTURES, "feet", 'no member "feet"; its models are "hands'),
        (KINDS["one.task"], "feet", 'no member "feet"'),
        (MODEL, "feet", "not a container"),
    ],
    ids=range(5),
)
def test_an_unclear_choice_is_refused(source, member, message):
    with pytest.raises(UsageError, match=message):
        tflite2tf.load(source, member=member)


def test_format_converts_them_all(run):
    status, _, err = run("convert", "g.task", "-o", "out")
    assert status == 2 and "--member" in err and "--format" in err and not Path("out").exists()
    reports = json.loads(run("convert", "g.task", "-o", "out", "--format", "graphdef", "--json")[1])
    assert [(report["member"], report["status"]) for report in reports] == [(m, 0) for m in tflite2tf.members("g.task")]
    assert written("out") == ["classifier.pb", "detector.pb", "landmarks.pb"]
    assert Path("out/detector.pb").read_bytes() == exported(MODEL)
    assert run("convert", "g.task", "--member", "hands", "-o", "two", "--format", "npz")[0] == 0
    assert written("two") == ["detector.npz", "landmarks.npz"]


def test_a_folder_s_containers_are_converted_too(run):
    files = {"m.tflite": OTHER, "m.cc": xxd(MODEL), "main.cc": b"int main() {}", "photos.zip": zipped({"a.png": "a"})}
    for name, data in {**files, "small.tflite.gz": gzipped(OTHER), "cut.zip": HANDS[:99]}.items():
        Path(name).write_bytes(data)
    status, out, err = run("convert", ".", "-o", "out", "--format", "graphdef")
    assert status == 0 and "6 of 6" in out and err.count("\n") == 1 and "cut.zip" in err
    assert written("out") == ["g/classifier.pb", "g/detector.pb", "g/landmarks.pb", "m.pb", "m_1.pb", "small.pb"]
    assert Path("out/m.pb").read_bytes() == exported(OTHER)


def test_a_name_never_decides_where_a_file_lands(run, tmp_path):
    names = ["../../up.tflite", f"{tmp_path}/abs.tflite", "..\\w.tflite", "...tflite", "a/m.lite", "b/m.lite", "CON"]
    Path("evil.zip").write_bytes(zipped(dict.fromkeys([*names, "\x1b[2J.tflite"], OTHER) | {"../../labels.txt": "x"}))
    status, out, err = run("convert", "evil.zip", "-o", "in/out", "--format", "savedmodel")
    assert status == 0 and "\x1b" not in out + err + run("inspect", "evil.zip")[1]
    assert sorted(os.listdir("in/out")) == ["_CON", "_[2J", "a_m", "abs", "b_m", "file", "up", "w"]
    assert [name for name in written(".") if not name.startswith("in/out/")] == ["evil.zip", "g.task"]
    assert Path("in/out/up/assets.extra/labels.txt").read_text() == "x"


def test_an_export_never_replaces_its_container(run):
    with pytest.raises(UsageError, match="the model itself"):
        tflite2tf.convert("g.task", "g.task", member="detector", format="tflite", force=True)


def test_an_export_of_a_member_validates(run):
    assert tflite2tf.convert("g.task", "detector.pb", member="detector", validate=True).validation.passed
    assert run("validate", "g.task", "detector.pb")[0] == 0  # by the export's name
    assert run("validate", "g.task", "--member", "landmarks")[0] == 0
    os.rename("detector.pb", "other.pb")
    assert run("validate", "g.task", "other.pb")[0] == 2


@pytest.mark.parametrize("name", ["nested.task", "chat.litertlm", "stored.zip", "m.tar"])
def test_stored_members_are_mapped(name):
    Path(name).write_bytes(KINDS[name])
    weights = max((node.options for node in tflite2tf.load(name).nodes() if node.op == "Const"), key=lambda c: c.size)
    owner = weights.numpy()
    while isinstance(owner, np.ndarray):
        owner = owner.base
    assert isinstance(owner.obj, mmap.mmap)


def test_a_container_can_come_through_a_pipe(run):
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[GESTURES], daemon=True).start()
    assert run("convert", "pipe", "--member", "detector", "-o", "out.pb")[0] == 0
    assert Path("out.pb").read_bytes() == exported(MODEL)


def test_a_language_model_with_weights_in_sections_of_their_own(tmp_path):
    weights = with_external_weights(tmp_path, "tflite_weights")
    model = Path("model.tflite").read_bytes()
    sections = [
        (made.LLM_METADATA, None, b"\x08\x01"),
        (made.HUGGING_FACE, None, hugging_face(b'{"vocab": []}')),
        (made.WEIGHTS, "tf_lite_embedder", bytes(len(weights))),
        (made.MODEL, "tf_lite_prefill_decode", model),
        (made.MODEL, "tf_lite_embedder", model),
        (made.WEIGHTS, "tf_lite_prefill_decode", weights),
        (made.MODEL, None, model),
        (99, None, b"a kind of the future"),
    ]
    Path("m.litertlm").write_bytes(litertlm(sections))
    assert tflite2tf.members("m.litertlm") == ["tf_lite_prefill_decode", "tf_lite_embedder", "section_6"]
    assert exported("m.litertlm", member="prefill_decode") == exported(MODEL)
    assert open_source("m.litertlm", "embedder").external("tflite_weights") == bytes(len(weights))
    assert tflite2tf.convert("m.litertlm", "out", member="prefill_decode", validate=True).validation.passed
    assert written("out/assets.extra") == ["llm_metadata.binarypb", "tokenizer.json"]
    assert Path("out/assets.extra/tokenizer.json").read_text() == '{"vocab": []}'
    with pytest.raises(InvalidModelError, match='"tflite_weights", which is not in the container'):
        tflite2tf.load("m.litertlm", member="section_6")


def test_external_weights_in_an_archive_and_as_the_unpacker_names_them(tmp_path):
    weights = with_external_weights(tmp_path, "tflite_weights")
    model = Path("model.tflite").read_bytes()
    assert exported(zipped({"a/m.tflite": model, "a/tflite_weights": weights})) == exported(MODEL)
    Path("tflite_weights").write_bytes(weights)
    with pytest.raises(InvalidModelError, match="not in the container"):
        tflite2tf.load(zipped({"m.tflite": model}))
    os.rename("tflite_weights", "Section3_TFLiteWeights_tf_lite_aux.weight")
    os.rename("model.tflite", "Section2_TFLiteModel_tf_lite_aux.tflite")
    assert exported("Section2_TFLiteModel_tf_lite_aux.tflite") == exported(MODEL)


def test_what_comes_along():
    assert files_of(KINDS["roles.task"]) == {"TOKENIZER_MODEL": b"\n\x05words", "METADATA": b"\x08"}
    assert files_of(KINDS["m.tar.gz"]) == {"labels.txt": b"cat\n"}
    app = ["classes.dex", "res/layout/label.xml", "res/raw/vocab.txt", "assets/about.txt", "assets/a/coco.txt"]
    app += ["assets/a/logo.png", "assets/a/labels.txt", "assets/b/labels.txt", "assets/b/en/synset.txt"]
    models = {"assets/a/m.tflite": with_packed_files(OTHER, {"labels.txt": "own"}), "assets/b/m.tflite": OTHER}
    archive = zipped({name: name for name in app} | models)
    assert files_of(archive, "a/m") == {
        "labels.txt": b"own",
        "labels.txt_1": b"assets/a/labels.txt",
        "coco.txt": b"assets/a/coco.txt",
        "vocab.txt": b"res/raw/vocab.txt",
    }
    assert files_of(archive, "b/m").keys() == {"labels.txt", "synset.txt", "vocab.txt"}
    data_set = zipped({"m.tflite": OTHER, "labels.txt": "", **{f"{number}.txt": "" for number in range(300)}})
    assert files_of(data_set).keys() == {"labels.txt"}


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


def with_zip_field(data, offset, value):
    at = data.index(b"PK\1\2") + offset
    return data[:at] + bytes([value]) + data[at + 1 :]


LABELLED = task({"a.tflite": with_packed_files(OTHER, {"labels.txt": "cat"}), "b.tflite": MODEL})
BAD = {
    **{
        f"half of {name}": (data[: len(data) // 2 - 999], "cut short")
        for name, data in KINDS.items()
        if len(data) > 4000
    },
    "cut after an inner bundle": (GESTURES[: GESTURES.index(b"gestures.task")], "cut short"),
    "cut after a model's labels": (LABELLED[: LABELLED.index(b"b.tflite")], "cut short"),
    "tar cut between files": (tarred({"a.tflite": OTHER, "b": MODEL})[: 512 + len(OTHER) + -len(OTHER) % 512], "cut"),
    "a bit of a weight": (flipped(KINDS["one.task"], len(MODEL) // 2), "checksum is wrong"),
    "a bit of a gzip": (flipped(KINDS["m.tflite.gz"], len(MODEL) // 2), "gzip data is broken"),
    "encrypted": (with_zip_field(KINDS["lzma.zip"], 8, 1), "encrypted"),
    "another method": (with_zip_field(KINDS["lzma.zip"], 10, 93), "method 93"),
    "a pointer inside": (zipped({"m.tflite": "version https://git-lfs.github.com/spec/v1"}), "Git LFS"),
    "a later version": (litertlm([], major_version=2), "major version 2"),
    "no model": (litertlm([(made.SENTENCEPIECE, None, b"x")]), 'without a .tflite file ("tokenizer.model")'),
}
BAD["a member's header"] = (flipped(KINDS["app.apk"], KINDS["app.apk"].index(b"assets/net.bin") - 30), "not where")


@pytest.mark.parametrize("name", BAD)
def test_damage_gets_one_line(name, run):
    Path("bad").write_bytes(BAD[name][0])
    for command in (["convert", "-o", "out"], ["convert", "-o", "out", "--format", "npz"], ["validate"], ["inspect"]):
        status, out, err = run(*command, "bad")
        assert (status, out, err.count("\n")) == (2, "", 1) and "bad" in err and BAD[name][1] in err, err
    assert not Path("out").exists()


def test_a_damaged_tokenizer_leaves_no_export():
    with pytest.raises(InvalidModelError, match=r'"tokenizer\.json" in the container is damaged'):
        tflite2tf.convert(litertlm([(made.HUGGING_FACE, None, hugging_face(b"{}")[:-2]), (3, None, OTHER)]), "out")
    assert not Path("out").exists()


def test_a_damaged_member_is_not_passed_over_and_spares_the_others(run):
    Path("m.task").write_bytes(task({"inner": HANDS[:-30], "sound.tflite": OTHER}))
    assert run("convert", "m.task", "-o", "one")[0] == 2
    status, out, err = run("inspect", "m.task")
    assert (status, err.count("\n")) == (2, 1) and "cannot be read" in out and '"inner" in m.task is damaged' in err
    assert run("convert", "m.task", "-o", "all", "--format", "npz")[0] == 2 and written("all") == ["sound.npz"]


def nested(depth):
    return task({"in": nested(depth - 1)}) if depth else OTHER


def claiming(size):
    data = zipped({"m.tflite": OTHER})
    at = data.index(b"PK\1\2") + 24
    return data[:at] + size.to_bytes(4, "little") + data[at + 4 :]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gzipped(OTHER) + gzipped(bytes(2**24)) * 20, "unpacked bytes"),
        (lambda: claiming(2**31), "unpacked bytes"),
        (lambda: litertlm([(6, None, (2**40).to_bytes(8, "little")), (3, None, OTHER)]), "unpacked bytes"),
        (lambda: nested(9), "more than 8 deep"),
        (lambda: zipped({f"{n}.tflite": "" for n in range(1001)}, zipfile.ZIP_STORED), "more than 1,000 models"),
    ],
)
def test_limits(make, message, tmp_path):
    Path("bomb").write_bytes(make())
    done = run_limited("convert", "bomb", "-o", "out", folder=tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and message in done.stderr, done.stderr


def test_padding_that_compresses_well_does_not_raise_the_limits():
    packed = gzipped(OTHER + bytes(2**22))
    assert open_source(packed).stored_bytes == 32 * len(packed) < 2**18
