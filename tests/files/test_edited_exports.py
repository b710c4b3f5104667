"""--force replaces an export only while it is as we wrote it. And nothing holds a file while it is moved."""

import gc
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest
import tensorflow as tf

import tflite2tf
from tests.support.models import build
from tests.support.networks import cnn, integer_cnn
from tests.support.tuning import tuned_source
from tflite2tf.backends.onnx import files as onnx_files
from tflite2tf.cli import main
from tflite2tf.errors import UsageError, ValidationError
from tflite2tf.updating import rounding

MODEL = build(cnn()).data


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def add_a_member(path):
    with zipfile.ZipFile(path, "a") as archive, archive.open("mine.npy", "w") as member:
        np.save(member, np.ones(3))


def rewrite_a_member(path):
    """As a careful tool does: with the archive's comment, and each member's date."""
    with zipfile.ZipFile(path) as archive:
        members, comment = {info: archive.read(info) for info in archive.infolist()}, archive.comment
    largest = max(members, key=lambda info: info.file_size)
    with zipfile.ZipFile(path, "w") as archive:
        archive.comment = comment
        for info, data in members.items():
            archive.writestr(info, data[:-1] + b"!" if info is largest else data)


def patch_a_weight(path):
    weight = tflite2tf.get_weight(tflite2tf.load(MODEL), "head/weights").flat[0].tobytes()
    assert weight in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(weight, bytes(4)))


def save_graph_def(path):
    graph_def = tf.compat.v1.GraphDef.FromString(path.read_bytes())
    graph_def.node[-1].device = "/cpu:0"
    path.write_bytes(graph_def.SerializeToString())


def save_with_onnx(path):
    model = onnx.load(path)
    model.graph.node[0].name = "mine"
    onnx.save(model, path)


@pytest.mark.parametrize(
    ("export", "edited", "edit"),
    [
        *(("m.npz", "m.npz", edit) for edit in (add_a_member, rewrite_a_member, patch_a_weight)),
        *(("m.py", "m.weights.npz", edit) for edit in (add_a_member, rewrite_a_member, patch_a_weight)),
        ("m.keras", "m.keras", rewrite_a_member),
        ("m.onnx", "m.onnx", save_with_onnx),
        ("m.onnx", "m.onnx", patch_a_weight),
        ("m.onnx", "m.onnx.data", patch_a_weight),
        ("m.pb", "m.pb", patch_a_weight),
        ("m.pb", "m.pb", save_graph_def),
        ("m.pbtxt", "m.pbtxt", lambda path: path.write_text(path.read_text().replace("Relu6", "Tanh"))),
        ("m", "m/saved_model.pb", patch_a_weight),
    ],
)
def test_a_file_that_was_edited_in_place_stays(export, edited, edit, monkeypatch):
    if edited.endswith(".data"):
        monkeypatch.setattr(onnx_files, "MOST_INLINE_BYTES", 0)
    tflite2tf.convert(MODEL, export)
    tflite2tf.convert(MODEL, export, force=True)
    edit(Path(edited))
    before = Path(edited).read_bytes()
    with pytest.raises(UsageError, match="choose another destination"):
        tflite2tf.convert(MODEL, export, force=True)
    assert Path(edited).read_bytes() == before


@pytest.mark.parametrize("has_seal", [True, False], ids=["sealed", "of format 2"])
def test_a_saved_model_that_was_trained_and_saved_in_place_stays(has_seal):
    tflite2tf.convert(MODEL, "m", trainable=True)
    if not has_seal:
        Path("m/tflite2tf_checksum").unlink()
    loaded = tf.saved_model.load("m")
    loaded.trainable_variables[0].assign(loaded.trainable_variables[0] * 2)
    tf.saved_model.save(loaded, "m", loaded.signatures)
    with pytest.raises(UsageError, match="choose another destination"):
        tflite2tf.convert(MODEL, "m", trainable=True, force=True)


@pytest.mark.parametrize(
    ("name", "way"),
    [
        ("m.APK", "signed again.*apksigner"),
        ("m.ipa", "signed again"),
        ("m.zip", "pack that"),
        ("m.pt", r"\.py"),
        ("m.h5", r"\.keras"),
    ],
)
def test_a_format_that_we_do_not_write_is_refused(name, way):
    np.savez("edited.npz", **{"head/bias": np.zeros(5, "float32")})
    with pytest.raises(UsageError, match=f"does not write.*{way}"):
        tflite2tf.convert(MODEL, name)
    with pytest.raises(UsageError, match=f"does not write.*{way}"):
        tflite2tf.update(MODEL, "edited.npz", name)
    assert os.listdir() == ["edited.npz"]


@pytest.mark.parametrize("name", ["m.lite", "m.TFL"])
def test_other_suffixes_of_a_tflite_file(name):
    assert tflite2tf.convert(MODEL, name).format == "tflite"


def test_update_writes_no_other_format_of_ours():
    np.savez("edited.npz", **{"head/bias": np.zeros(5, "float32")})
    with pytest.raises(UsageError, match=r"update writes a \.tflite"):
        tflite2tf.update(MODEL, "edited.npz", "m.onnx")


def test_the_command_expands_wildcards_that_the_shell_has_left():
    for name in ("a.tflite", "b.tflite"):
        Path(name).write_bytes(MODEL)
    assert main(["convert", "*.tflite", "-o", "out", "--format", "graphdef"]) == 0
    assert sorted(os.listdir("out")) == ["a.pb", "b.pb"]


@pytest.fixture
def as_on_windows(monkeypatch):
    """Fails where a file is moved or deleted while this process or a child has it mapped or open."""
    offences, checked = [], []

    def guarded(function, places):
        def call(*arguments, **options):
            processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
            alive = [process for process in processes if process.status() != psutil.STATUS_ZOMBIE]
            held = {Path(each.path) for process in alive for each in (*process.memory_maps(), *process.open_files())}
            for place in map(Path, arguments[:places]):
                checked.append(place)
                offences.extend(path for path in held if path.is_relative_to(place.resolve()))
            return function(*arguments, **options)

        return call

    monkeypatch.setattr(Path, "rename", guarded(Path.rename, 2))
    monkeypatch.setattr(Path, "replace", guarded(Path.replace, 2))
    monkeypatch.setattr(shutil, "rmtree", guarded(shutil.rmtree, 1))
    gc.disable()  # the command line collects too seldom to count on
    yield
    gc.enable()
    assert checked and not offences


@pytest.mark.parametrize("name", ["m.tflite", "m.onnx", "m.py", "m.keras", "m.pb", "m"])
def test_nothing_is_held_when_a_validated_export_replaces_another(name, as_on_windows):
    for _ in range(2):
        assert tflite2tf.convert(MODEL, name, validate=True, force=True).validation.passed


@pytest.mark.parametrize("case", [cnn(), integer_cnn()], ids=["float", "int8"])
def test_nothing_is_held_at_the_end_of_an_update(case, as_on_windows, monkeypatch):
    data = build(case).data
    weights = tuned_source(data, Path()).with_suffix(".weights.npz")
    for _ in range(2):
        assert tflite2tf.update(data, weights, "new.tflite", force=True).changed
    store = rounding._store
    monkeypatch.setattr(rounding, "_store", lambda slot, reals, *rest: store(slot, -reals, *rest))
    with pytest.raises(ValidationError):
        tflite2tf.update(data, weights, "new.tflite", force=True)
