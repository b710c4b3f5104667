"""`run` reads a model's answer as an app does, and `inspect` says the same."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

import tflite2tf
from tests.lowering.plain.test_detection import detection
from tests.support.files import with_packed_files
from tests.support.metadata import AXIS_LABELS, VALUE_LABELS, calibrated, described, tensor
from tests.support.models import build, constant, feed, op
from tflite2tf import UsageError
from tflite2tf.cli import main

NAMES = {"names.txt": "red\ngreen\nblue"}
SCORES = np.float32([[0.5, 0.2, 0.8]])
PLAIN = op("ABS", feed(1, 3))


@pytest.fixture(autouse=True)
def printed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(name, model, *arguments):
        Path("m.tflite").write_bytes(model)
        assert main([name, "m.tflite", *arguments]) == 0
        return capsys.readouterr().out

    return command


def labelled(**details):
    return tensor(labels=("names.txt", AXIS_LABELS), **details)


def answer(model, data=SCORES, **options):
    [output] = tflite2tf.run(model, data, **options).samples[0].outputs.values()
    return {each.label: each.score for each in output.labels[0]}


def test_a_window_counts_by_the_sound_that_it_has():
    soundfile.write("s.wav", [0, 0, 0.5, 0], 16000)
    model = described(PLAIN, [tensor()], [labelled()], NAMES)
    assert answer(model, "s.wav")["blue"] == pytest.approx(0.5 * 3 / 4)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize(("code", "function"), [(0, lambda x: x), (1, np.log), (2, lambda x: np.log(x / (1 - x)))])
@pytest.mark.parametrize("suffix", [".tflite", ".onnx"])
def test_scores_are_calibrated(code, function, suffix):
    """The second class has no curve, and the third is below the least score of its own."""
    files = NAMES | {"curves.csv": "0.9,2,0.25\n\n1,1,0,0.85"}
    model = described(PLAIN, [tensor()], [calibrated(labelled(), "curves.csv", code, 0.125)], files)
    expected = {"red": 0.9 * sigmoid(2 * function(0.5) + 0.25), "green": 0.125, "blue": 0.125}
    assert answer(tflite2tf.convert(model, "export" + suffix).destination) == pytest.approx(expected)


def test_the_threshold_follows_the_calibration(printed):
    files = NAMES | {"curves.csv": "1,1,3\n1,1,0\n1,1,0"}
    model = described(PLAIN, [tensor()], [calibrated(labelled(threshold=0.9), "curves.csv")], files)
    assert answer(model) == pytest.approx({"red": sigmoid(3.5)})
    assert list(answer(model, threshold=0.6)) == ["red", "blue"]
    assert "Scores count from 0.9, after their calibration" in printed("inspect", model)
    np.save("x.npy", SCORES)
    assert "no label reaches the threshold" in printed("run", model, "--data", "x.npy", "--threshold", "1")


def test_curves_that_cannot_be_read_are_named():
    model = described(PLAIN, [tensor()], [calibrated(labelled(), "c.csv")], NAMES | {"c.csv": "1,2"})
    assert "c.csv has a line that is not three or four numbers" in " ".join(tflite2tf.run(model, SCORES).notes)


def three_boxes(**options):
    anchors = constant(np.float32([[place, place, 0.1, 0.1] for place in (0.2, 0.5, 0.8)]))
    boxes = constant(np.zeros((1, 3, 4), np.float32))
    return detection(boxes, feed(1, 3, 2), anchors, num_classes=2, max_detections=3, nms_score_threshold=0.0, **options)


BOX_SCORES = np.float32([[[0.99, 0.1], [0.6, 0.95], [0.9, 0.1]]])


def detections(model):
    return [(each.number, round(each.score, 3)) for each in tflite2tf.run(model, BOX_SCORES).samples[0].detections]


@pytest.mark.parametrize("per_box", [2, 3])
def test_several_classes_for_each_box(per_box):
    model = build(three_boxes(max_classes_per_detection=per_box, use_regular_nms=False)).data
    assert detections(model) == [(0, 0.99), (1, 0.95), (0, 0.9), (0, 0.6)]


def test_a_detection_is_calibrated_by_its_class():
    scores = calibrated(tensor(threshold=0.8), "curves.csv")
    said = [tensor(), tensor(labels=("names.txt", VALUE_LABELS)), scores, tensor()]
    model = described(three_boxes(), [tensor()], said, NAMES | {"curves.csv": "1,1,0\n1,1,2"})
    assert detections(model) == [(1, round(sigmoid(2.95), 3))]


def test_inspect_gives_the_order_of_a_box_that_run_uses(printed):
    said = [tensor(box=([0, 1, 2, 3], 1, 1)), tensor(), tensor(), tensor()]
    assert "top, left, bottom, right, from 0 to 1" in printed("inspect", described(three_boxes(), [tensor()], said))


def test_offsets_from_anchors_are_not_called_boxes(printed):
    x = feed(1, 5, 4)
    said = [tensor("location", box=([1, 0, 3, 2], 1, 0)), labelled(name="score")]
    outputs = [op("NEG", x), op("SLICE", x, [0, 0, 0], [1, 5, 3])]
    model = described(outputs, [tensor()], said, NAMES, custom={"DETECTOR_METADATA": {}})
    text = printed("inspect", model)
    assert "offsets from anchors" in text and "Each box" not in text
    [sample] = tflite2tf.run(model, np.ones((1, 5, 4))).samples
    assert sample.detections is None and not any(output.labels for output in sample.outputs.values())


@pytest.mark.parametrize(("custom", "share"), [(None, 0.25), ({"SEGMENTER_METADATA": {0: np.uint8(1)}}, 0.5)])
def test_a_segmenter_with_one_label_gives_the_share_of_its_mask(custom, share):
    model = described(op("NEG", feed(1, 2, 2, 1)), [tensor()], [labelled()], {"names.txt": "selfie"}, custom=custom)
    assert answer(model, -np.float32([0.9, 0.3, -0.2, -4]).reshape(1, 2, 2, 1)) == {"selfie": share}


@pytest.mark.parametrize(
    ("dtype", "zero_point", "std", "advice"),
    [("uint8", 128, 256, "feed pixels of 0 to 255"), ("int8", 0, 1, "feed pixel - 128"), ("int8", 0, 256, "quantized")],
)
def test_inspect_says_what_run_feeds(dtype, zero_point, std, advice, printed):
    x = feed(1, 2, 2, 3, dtype=dtype).quantized(1 / 128, zero_point)
    assert advice in printed("inspect", described(op("RESHAPE", x, [12]), [tensor(mean=0, std=std)], [tensor()]))


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("0 red\n1 green\n2 blue\n", ["red", "green", "blue"]),
        ("0:red\n1: green\n2,blue", ["red", "green", "blue"]),
        ("1. red\n2. green\n3. blue", ["red", "green", "blue"]),
        ("2\tdark blue\n0  red", ["red", "", "dark blue"]),
        ("0\n1\n2", ["0", "1", "2"]),
        ("1 euro\n2 euros\n5 euros", ["1 euro", "2 euros", "5 euros"]),
        ("30 limit\n50 zone\n70 road", ["30 limit", "50 zone", "70 road"]),
        ("0 red\ngreen\n2 blue", ["0 red", "green", "2 blue"]),
    ],
)
def test_labels_that_begin_with_numbers(text, labels):
    Path("labels.txt").write_text(text)
    data, falling = build(PLAIN).data, np.float32([[3, 2, 1]])
    assert list(answer(data, falling, labels="labels.txt")) == labels
    assert list(answer(with_packed_files(data, {"labels.txt": text}), falling)) == labels


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_labels_that_are_not_utf_8(encoding):
    Path("labels.txt").write_text("rot\ngrün\nblau", encoding)
    with pytest.raises(UsageError, match=r"labels\.txt is not UTF-8"):
        tflite2tf.run(build(PLAIN).data, SCORES, labels="labels.txt")
    packed = with_packed_files(build(PLAIN).data, {"labels.txt": Path("labels.txt").read_bytes()})
    assert "labels.txt is not UTF-8" in " ".join(tflite2tf.run(packed, SCORES).notes)
