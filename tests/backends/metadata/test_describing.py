"""`--labels`, `--mean`, `--std` and `--sample-rate` create or change the metadata."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import tflite2tf
from tests.lowering.plain.test_detection import detection
from tests.support.metadata import AXIS_LABELS, VALUE_LABELS, calibrated, described, stored, tensor, with_blob
from tests.support.models import build, feed, op
from tests.support.networks import cnn, integer_cnn
from tflite2tf import UsageError
from tflite2tf.backends.tflite.metadata import set_metadata
from tflite2tf.cli import main

FIVE = ["ant", "bée", "", "dog", "eel"]
PLAIN = build(cnn()).data
OLD = {"old.txt": "a\nb\nc\nd\ne\n", "fr.txt": "1\n2\n3\n4\n5\n", "curves.csv": "1,1,0\n" * 5, "readme.md": "hello"}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(source, **options):
    result = tflite2tf.convert(source, "m.tflite", force=True, **options)
    return *stored("m.tflite"), " ".join([*result.notes, *result.warnings])


def translated(files=OLD):
    scores = calibrated(tensor("kinds", labels=("old.txt", AXIS_LABELS), threshold=0.5), "curves.csv")
    scores[6].append({0: "fr.txt", 2: np.uint8(AXIS_LABELS), 3: "fr"})
    return described(cnn(), [tensor("photo", mean=1, std=2)], [scores], files)


def test_a_model_without_metadata_gets_it(capsys):
    Path("plain.tflite").write_bytes(PLAIN)
    Path("names.txt").write_bytes(b"\xef\xbb\xbf" + "\r\n".join(FIVE).encode() + b"\r\n\r\n")
    flags = ["--labels", "names.txt", "--mean", "127.5", "--std", "127.5", "--json"]
    assert main(["convert", "plain.tflite", "-o", "m.tflite", *flags]) == 0
    assert "Labels: labels.txt" in " ".join(json.loads(capsys.readouterr().out)["notes"])
    metadata, files = stored("m.tflite")
    [image], [scores] = metadata.inputs, metadata.outputs
    assert (image.content, image.color, image.mean, image.std) == ("image", "RGB", (127.5,), (127.5,))
    assert (image.min, image.max, scores.name, scores.files) == ((-1,), (1,), "scores", (("labels", "labels.txt"),))
    assert files == {"labels.txt": "ant\nbée\n\ndog\neel\n".encode()}
    assert zipfile.ZipFile("m.tflite").getinfo("labels.txt").compress_type == zipfile.ZIP_STORED


def test_new_labels_replace_the_old_and_their_translations():
    metadata, files, _ = written(translated(), labels=FIVE)
    assert files.keys() == {"old.txt", "curves.csv", "readme.md"} and files["old.txt"].startswith(b"ant\n")
    assert metadata.outputs[0].files == (("labels", "old.txt"), ("score calibration", "curves.csv"))
    assert (metadata.author, metadata.inputs[0].mean, metadata.outputs[0].threshold) == ("Acme", (1,), 0.5)
    assert written(translated(), labels=list("abcde"))[1].keys() == OLD.keys()


def test_a_calibration_for_other_classes_goes_with_its_threshold():
    metadata, files, said = written(translated(OLD | {"curves.csv": "1,1,0\n" * 4}), labels=FIVE)
    assert (metadata.outputs[0].calibration, metadata.outputs[0].threshold) == ("", None)
    assert "curves.csv" not in files and "calibration" in said
    model = tflite2tf.load(translated())
    set_metadata(model, labels=FIVE, retrained=True)
    assert model.packed_files.keys() == {"old.txt", "readme.md"}


def test_labels_are_for_the_model_as_it_is_written():
    metadata, files, _ = written(translated(), outputs=["deep", "logits"], channels_first=True, labels=list("wxyz"))
    assert [entry.files for entry in metadata.outputs] == [(("labels", "labels.txt"),), ()]
    assert files.keys() == {"labels.txt", "readme.md"}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"std": 4}, ((1,), (4,))),
        ({"mean": [1, 2, 3]}, ((1, 2, 3), (2, 2, 2))),
        ({"mean": [5, 5, 5], "std": -5}, ((5,), (-5,))),
    ],
)
def test_the_normalization_has_as_many_means_as_deviations(options, expected):
    metadata, files, _ = written(translated(), **options)
    assert (metadata.inputs[0].mean, metadata.inputs[0].std) == expected and files.keys() == OLD.keys()
    assert np.less(metadata.inputs[0].min, metadata.inputs[0].max).all()


def test_a_mean_that_a_uint8_input_ignores_is_warned_of():
    model = build(integer_cnn("uint8")).data
    assert "fed pixels" not in written(model, mean=127.5, std=32)[2]
    assert "its scale stands for a mean of 128 and a deviation of 32" in written(model, mean=0, std=255)[2]


@pytest.mark.parametrize(
    ("model", "options", "note"),
    [
        (PLAIN, {}, "needs --mean and --std"),
        (PLAIN, {"mean": [1, 2, 3]}, "one mean and one deviation"),
        (PLAIN, {"mean": 1, "channels_first": True}, "channels last"),
        (build(integer_cnn()).data, {}, "as uint8 or float32"),
    ],
)
def test_what_mediapipe_will_refuse_is_said(model, options, note):
    assert note in written(model, labels=FIVE, **options)[2]
    assert "MediaPipe" not in written(PLAIN, labels=FIVE, mean=1)[2]


def test_a_detector_gets_the_entries_that_mediapipe_looks_for():
    boxes, classes, scores, count = detection(feed(1, 9, 4), feed(1, 9, 8))
    metadata, files, _ = written(build([scores, boxes, count, classes]).data, labels=["nothing", *"abcdefg"])
    assert [entry.name for entry in metadata.outputs] == ["score", "location", "number of detections", "category"]
    assert metadata.outputs[1].box == ("top", "left", "bottom", "right")
    assert metadata.outputs[3].files == (("value labels", "labels.txt"),) and files["labels.txt"].startswith(b"a\n")
    with pytest.raises(UsageError, match="4 labels, but the outputs have 7 classes"):
        written(build([boxes, classes, scores, count]).data, labels=list("abcd"))


def test_a_map_of_classes_takes_a_label_for_each_choice():
    model = build(op("ARG_MAX", feed(1, 4, 5, 3), 3, out="int64", output_type="int64")).data
    assert written(model, labels=list("abc"))[0].outputs[0].files == (("value labels", "labels.txt"),)
    with pytest.raises(UsageError, match="have 3 classes"):
        written(model, labels=FIVE)
    best = build(list(op("TOPK_V2", feed(1, 5), 2, out=["float32", "int32"]))).data
    assert [bool(entry.files) for entry in written(best, labels=FIVE)[0].outputs] == [False, True]


def test_sound_gets_its_rate():
    model = build(op("MEAN", feed(1, 4000), [1], keep_dims=True, table="ReducerOptions")).data
    metadata, _, said = written(model, labels=["loud"])
    assert (metadata.inputs[0].sample_rate, metadata.inputs[0].channels) == (16000, 1) and "--sample-rate" in said
    assert b"1.3.0" in Path("m.tflite").read_bytes()
    stereo = described(op("ABS", feed(1, 8)), [tensor(audio=(100, 2))], [tensor()])
    [sound] = written(stereo, sample_rate=8000)[0].inputs
    assert (sound.sample_rate, sound.channels) == (8000, 2)


def two_heads(*files):
    x = feed(1, 5)
    entries = [tensor(f"head {file}", labels=file and (file, AXIS_LABELS)) for file in files]
    return described([op("ABS", x), op("NEG", x)], [tensor()], entries, {"a": "1", "b": "2"})


def test_outputs_that_had_labels_go_before_others():
    assert [bool(entry.files) for entry in written(two_heads(None, "b"), labels=FIVE)[0].outputs] == [False, True]
    assert [bool(entry.files) for entry in written(two_heads(None, None), labels=FIVE)[0].outputs] == [True, True]


def test_a_caller_may_choose_the_output():
    model = tflite2tf.load(two_heads("a", "b"))
    second = model.graphs[0].outputs[1:]
    with pytest.raises(UsageError, match="4 labels do not fit"):
        set_metadata(model, labels=list("abcd"), outputs=second)
    set_metadata(model, labels=list("vwxyz"), outputs=second)
    assert written(model)[1] == {"a": b"1", "b": b"v\nw\nx\ny\nz\n"}


def test_the_description_says_how_photos_were_last_resized():
    model = tflite2tf.load(PLAIN)
    for resize in ("pad", "crop"):
        set_metadata(model, resize=resize)
    description = written(model)[0].inputs[0].description
    assert "cropped" in description and "padded" not in description


def test_a_file_that_the_input_uses_too_is_not_replaced():
    shared = ("words.txt", VALUE_LABELS)
    model = described(op("ABS", feed(1, 5)), [tensor(labels=shared)], [tensor(labels=shared)], {"words.txt": "w"})
    metadata, files, _ = written(model, labels=FIVE)
    assert files["words.txt"] == b"w" and files[metadata.outputs[0].files[0][1]].startswith(b"ant")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (PLAIN, {"labels": list("abcd")}, "there are 4 labels, but the outputs have 5 classes"),
        (PLAIN, {"labels": []}, "no labels"),
        (PLAIN, {"labels": [*"abcd", ""]}, "the last label is empty"),
        (PLAIN, {"labels": [*"abcd", "e\nf"]}, "not one line"),
        (PLAIN, {"labels": [*"abcd", "\udcff"]}, "not UTF-8"),
        (PLAIN, {"labels": range(5)}, "must be text"),
        (PLAIN, {"labels": set("abcde")}, "a path or a list"),
        (PLAIN, {"labels": "missing.txt"}, "cannot read missing.txt"),
        (PLAIN, {"labels": FIVE, "format": "onnx"}, "only a TFLite model"),
        (PLAIN, {"mean": [1, 2]}, "one number, or 3"),
        (PLAIN, {"std": 0}, "may not be 0"),
        (PLAIN, {"std": 1e-60}, "float32"),
        (PLAIN, {"mean": 1e60}, "float32"),
        (PLAIN, {"sample_rate": 8000}, "one input of sound"),
        (described(op("ABS", feed(9)), [tensor(audio=(100, 1))], [tensor()]), {"mean": 1}, "takes an image"),
        (two_heads("a", "b"), {"labels": FIVE}, "now have different ones"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_does_not_fit_is_refused(model, options, message):
    with pytest.raises(UsageError, match=message):
        written(model, **options)
    assert not list(Path().iterdir())


def test_damaged_metadata_is_not_replaced_but_empty_metadata_is():
    with pytest.raises(tflite2tf.InvalidModelError, match="TFLITE_METADATA is damaged"):
        written(with_blob(cnn(), b"\xff" * 12), labels=FIVE)
    assert written(with_blob(cnn(), b""), labels=FIVE)[1].keys() == {"labels.txt"}


@pytest.mark.parametrize("factor", [1, 2])
def test_update_takes_labels(factor, capsys):
    Path("old.tflite").write_bytes(translated())
    Path("names.txt").write_text("v\nw\nx\ny\nz")
    tflite2tf.convert("old.tflite", "weights.npz")
    weights = dict(np.load("weights.npz"))
    np.savez("tuned.npz", **weights | {"head/bias": weights["head/bias"] * factor})
    with pytest.raises(UsageError, match="have 5 classes"):
        tflite2tf.update("old.tflite", "tuned.npz", "m.tflite", labels=["few"])
    assert main(["update", "old.tflite", "tuned.npz", "-o", "m.tflite", "--labels", "names.txt", "--std", "9"]) == 0
    assert ("only its metadata is new" if factor == 1 else "with 1 new tensors") in capsys.readouterr().out
    metadata, files = stored("m.tflite")
    assert files == {"old.txt": b"v\nw\nx\ny\nz\n", "readme.md": b"hello"}
    assert (metadata.inputs[0].std, metadata.outputs[0].calibration) == ((9,), "")
