"""Folders as users have them, what is held back, and what the command says and records."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import tflite2tf
from tests.support.classifiers import COLOURS, DEPTH, Parts, photo_folders, sound_folders
from tests.support.containers import task, xxd
from tests.support.metadata import described, stored, tensor
from tests.support.models import build, feed, op, variable
from tflite2tf import UsageError, ValidationError
from tflite2tf.cli import main
from tflite2tf.retraining.weights import StoredLayer

COMMAND = ["retrain", "m.tflite", "--data", "photos", "-o", "new.tflite"]


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.tflite").write_bytes(build(Parts().classifier()).data)
    return photo_folders(Path("photos"))


def retrain(model="m.tflite", data="photos", destination="new.tflite", **options):
    return tflite2tf.retrain(model, data, destination, force=True, **options)


def array_folders(arrays_by_class):
    for name, arrays in arrays_by_class.items():
        Path("arrays", name).mkdir(parents=True)
        for number, array in enumerate(arrays):
            np.save(f"arrays/{name}/{number}.npy", array.astype(np.float32))
    return "arrays"


def linear(depth):
    parts = Parts()
    return build(parts.softmax(parts.dense(feed(1, depth), depth=depth))).data


def test_the_command_reports_what_the_file_does_on_the_held_back_files(photos, capsys):
    photo_folders(photos, [14], {"also red": COLOURS["red"]}, seed=1)
    photo_folders(photos / "red", [20], {"more": COLOURS["red"]}, seed=2)
    assert main([*COMMAND, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["labels"] == ["also red", "blue", "green", "red"]
    assert [(each["trained_on"], len(each["held_back"])) for each in report["classes"]] == [
        (12, 2),
        (6, 1),
        (6, 1),
        (23, 4),
    ]
    for each in report["classes"]:
        answers = tflite2tf.run("new.tflite", each["held_back"]).outputs["scores"].reshape(-1, 4).argmax(1)
        assert np.bincount(answers, minlength=4).tolist() == each["answers"]
    accuracy = report["accuracy"]
    assert accuracy["right"] == 8 - sum(each["samples"] for each in accuracy["confusions"]) < 8

    assert main(COMMAND) == 2 and "--force" in capsys.readouterr().err
    assert main([*COMMAND, "--force"]) == 0
    printed = capsys.readouterr().out
    assert (
        f"({accuracy['right']} of 8)" in printed and "taken for" in printed and "right on 1 of 1 held back" in printed
    )


def test_a_messy_folder_gives_the_same_bytes_as_a_clean_one(photos):
    clean = retrain().destination.read_bytes()
    for junk in ("__MACOSX", ".ipynb_checkpoints", "red/nested"):
        (photos / junk).mkdir()
    (photos / "red/0.png").rename(photos / "red/nested/a [1] b=c?.PNG")
    shutil.copy(photos / "red/1.png", photos / "red/1 (copy).png")
    (photos / "README.txt").write_text("mine")
    (photos / "red/Thumbs.db").write_bytes(b"junk")
    (photos / "blue/empty.jpg").touch()
    np.save(photos / "blue/0-notes.npy", np.zeros(5))
    (photos / "blue/cut.png").write_bytes((photos / "blue/1.png").read_bytes()[:90])
    (photos / "blue/gone.png").symlink_to("nowhere")
    messy = retrain()
    assert messy.destination.read_bytes() == clean
    for name in ("empty.jpg", "0-notes.npy", "cut.png", "gone.png", "copies left out: 1"):
        assert sum(name in warning for warning in messy.warnings) == 1
    assert any("README.txt" in note and "Thumbs.db" in note for note in messy.notes)
    assert retrain(seed=1).destination.read_bytes() != clean


def test_one_photo_in_two_classes_is_pointed_out(photos):
    shutil.copy(photos / "red/1.png", photos / "blue/stray.png")
    (warning,) = retrain().warnings
    assert "stray.png" in warning and "in two classes" in warning


def test_a_class_of_copies_is_trained_with_a_warning(photos):
    for number in range(1, 7):
        shutil.copy(photos / "red/0.png", photos / f"red/{number}.png")
    done = retrain()
    assert done.accuracy.share == 1 and "copies of each other" in done.warnings[0]


def keep_two(photos):
    for number in range(2, 7):
        (photos / f"red/{number}.png").unlink()


def damage_five(photos):
    for number in range(2, 7):
        (photos / f"red/{number}.png").write_bytes(b"<html>")


def nest_in_splits(photos):
    photos.rename("train")
    photo_folders(photos / "val")
    Path("train").rename(photos / "train")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (keep_two, 'the class "red" has 2 files, and needs 3'),
        (damage_five, 'the class "red" has 2 usable files'),
        (nest_in_splits, "are parts of a data set, not classes; pass --data"),
        (shutil.rmtree, "cannot read the folder photos"),
        (lambda photos: (photos / "none").mkdir(), "none has no images"),
        (lambda photos: [shutil.rmtree(photos / name) for name in ("red", "blue")], 'has only "green"'),
        (lambda photos: (photos / "red").rename(photos / "a\nb"), r'"a\nb" is not one line of text'),
        (lambda photos: Path("m.tflite").write_bytes(linear(7)), "which is no image"),
    ],
)
def test_bad_data_gets_a_clear_line_and_loses_nothing(spoil, message, photos, capsys):
    earlier = retrain().destination.read_bytes()
    spoil(photos)
    assert main([*COMMAND, "--force"]) == 2
    assert message in capsys.readouterr().err and Path("new.tflite").read_bytes() == earlier


def test_the_original_is_never_replaced():
    with pytest.raises(UsageError):
        retrain(destination="m.tflite")
    assert Path("m.tflite").read_bytes() == build(Parts().classifier()).data


def test_a_rare_class_counts_as_much_as_a_common_one():
    rng = np.random.default_rng(0)
    data = array_folders({"common": rng.normal(-0.7, 1, (200, 3)), "rare": rng.normal(0.7, 1, (12, 3))})
    retrain(linear(3), data)
    fresh = rng.normal(0.7, 1, (200, 3)).astype(np.float32)
    assert tflite2tf.run("new.tflite", fresh).outputs["scores"].reshape(-1, 2).argmax(1).mean() > 0.75


@pytest.mark.parametrize(("signal", "is_strong"), [(0, True), (2, False)])
def test_noise_gets_a_strong_penalty_and_a_signal_a_weak_one(signal, is_strong):
    rng = np.random.default_rng(0)
    data = array_folders({"a": rng.normal(0, 1, (30, 20)), "b": rng.normal(signal, 1, (30, 20))})
    assert (retrain(linear(20), data).penalty >= 1) == is_strong


def test_the_windows_of_a_recording_are_never_parted():
    """Each recording has a mark of its own, and the classes nothing else: only a leak could tell them apart."""
    rng = np.random.default_rng(0)
    recordings = rng.normal(0, 1, (2, 40, 1, 100)) + rng.normal(0, 0.01, (2, 40, 4, 100))
    done = retrain(linear(100), array_folders(dict(zip("ab", recordings))))
    assert done.penalty >= 1 and done.accuracy.samples == 12 and done.accuracy.share < 0.9


@pytest.mark.parametrize("shape", [(1, 160), (1, 160, 1)])
def test_sound_is_cut_into_windows_and_its_rate_is_recorded(shape):
    parts = Parts()
    frames = op("RESHAPE", feed(*shape, name="sound"), [1, 10, 16])
    energies = op("MEAN", op("ABS", parts.dense(frames, DEPTH, "filters", 16, keep_num_dims=True)), [1])
    model = build(op("LOGISTIC", parts.dense(energies))).data
    cut_short = sound_folders(Path("sounds"), samples=500) / "low/0.wav"
    cut_short.write_bytes(cut_short.read_bytes()[:-200])
    done = retrain(model, "sounds", sample_rate=12_000)
    assert [warning[:16] for warning in done.warnings] == ["0.wav ends after"]
    assert (done.accuracy.right, done.accuracy.samples) == (2, 2)
    assert any("resampled from 8000 to 12000 Hz" in note for note in done.notes)
    assert stored("new.tflite")[0].inputs[0].sample_rate == 12_000
    assert tflite2tf.run("new.tflite", "sounds").accuracy.share == 1


def test_a_recording_of_any_length_gets_scores_for_each_frame():
    parts = Parts()
    frames = op("RESHAPE", feed(16, name="sound", dynamic=(0,)), [-1, 16])
    energies = op("ABS", parts.dense(frames, DEPTH, "filters", 16))
    model = build([op("LOGISTIC", parts.dense(energies)), energies]).data
    done = retrain(model, sound_folders(Path("sounds"), samples=480), sample_rate=8000)
    assert (done.accuracy.right, done.accuracy.samples) == (2, 2)
    assert [each.shape for each in tflite2tf.run("new.tflite", "sounds/low/0.wav").outputs.values()] == [
        (30, 2),
        (30, DEPTH),
    ]


def test_a_fixed_batch_stays():
    parts = Parts()
    colours = op("MEAN", feed(4, 8, 8, 3), [1, 2])
    assert retrain(build(parts.softmax(parts.dense(colours, depth=3))).data).accuracy.share == 1
    assert tflite2tf.load("new.tflite").graphs[0].outputs[0].shape == (4, 3)


def test_state_does_not_carry_from_one_file_to_the_next():
    parts = Parts()
    recurrence = parts.operands(None, DEPTH, 3)[0], *parts.operands(None, DEPTH, DEPTH), variable(1, DEPTH)
    hidden = op("RNN", feed(1, 3), *recurrence, fused_activation_function="TANH")
    model = build(parts.softmax(parts.dense(hidden))).data
    rng = np.random.default_rng(0)
    data = array_folders({"a": rng.normal(-1, 0.3, (5, 3)), "b": rng.normal(1, 0.3, (5, 3))})
    first = retrain(model, data).destination.read_bytes()
    Path("arrays/a/0.npy").rename("arrays/a/9.npy")
    assert retrain(model, data).destination.read_bytes() == first


@pytest.mark.parametrize(
    ("options", "mean", "std"), [({}, 0, 255), ({"mean": 127.5, "std": 64, "resize": "crop"}, 127.5, 64)]
)
def test_the_metadata_says_how_the_photos_were_fed(options, mean, std):
    retrain(**options)
    metadata, files = stored("new.tflite")
    (image,) = metadata.inputs
    assert (image.content, image.mean, image.std) == ("image", (mean,), (std,))
    assert ("cropped" in image.description) == bool(options) and files == {"labels.txt": b"blue\ngreen\nred\n"}
    assert tflite2tf.run("new.tflite", "photos").accuracy.share == 1


def test_a_retrained_file_is_retrained_again(photos):
    first = retrain(destination="first.tflite", resize="pad").destination
    (photos / "red").rename(photos / "10 rôt")
    assert retrain(first).labels == ["10 rôt", "blue", "green"]
    metadata, files = stored("new.tflite")
    assert not metadata.inputs[0].description and files == {"labels.txt": "10 rôt\nblue\ngreen\n".encode()}


def test_the_models_own_normalization_is_used_and_its_old_labels_go():
    entries = [tensor("image", mean=100, std=50)], [tensor("scores", labels=("old.txt", 2))]
    done = retrain(described(Parts().classifier(), *entries, {"old.txt": b"a\nb\nc\nd\ne\n"}))
    metadata, files = stored("new.tflite")
    assert metadata.inputs[0].mean == (100,) and list(files.values()) == [b"blue\ngreen\nred\n"]
    assert "(pixel - 100) / 50" in done.notes[0]


def test_containers_come_out_as_they_went_in():
    model = Path("m.tflite").read_bytes()
    plain = retrain().destination.read_bytes()
    Path("m.task").write_bytes(task({"m.tflite": model, "other.bin": b"kept"}))
    with zipfile.ZipFile(retrain("m.task", destination="new.task").destination) as bundle:
        assert (bundle.read("m.tflite"), bundle.read("other.bin")) == (plain, b"kept")
    Path("m.cc").write_bytes(xxd(model))
    assert tflite2tf.run(retrain("m.cc", destination="new.cc").destination, "photos").accuracy.share == 1


def test_progress_counts_the_files():
    lines = []
    retrain(progress=lines.append)
    assert "Read 21 of 21 files" in lines and lines[-1] == "Checked 3 of 3 held-back files"


def test_a_layer_that_is_stored_wrongly_is_not_written(monkeypatch):
    store = StoredLayer.store
    monkeypatch.setattr(StoredLayer, "store", lambda self, w, b, mean: store(self, w[::-1], b[::-1], mean))
    with pytest.raises(ValidationError, match="differs from the fitted layer on 2 of 3"):
        retrain()
    assert not Path("new.tflite").exists()
