"""Raw outputs become detections where the file says how, and stay numbers where it does not."""

import json

import numpy as np
import pytest

import tflite2tf
from tests.support.files import with_packed_files
from tests.support.metadata import AXIS_LABELS, described, metadata_blob, tensor
from tests.support.models import build
from tests.support.pictures import anchored, answering, yolo
from tflite2tf import NoPictureError, UsageError
from tflite2tf.analyses.detector_metadata import anchor_decoding
from tflite2tf.analyses.model_card import card_of


def detections(model, **options):
    return tflite2tf.run(model, "photo.png", **options).samples[0].detections


def plainly(model, **options):
    return [(each.label, round(each.score, 3), *np.round(each.box, 2)) for each in detections(model, **options)]


ANCHORS = [[0.25, 0.5, 0.2, 0.4], [0.3, 0.5, 0.4, 0.4], [0, 0.5, 0.1, 0.1], [0.8, 0.8, 0.1, 0.1]]
OFFSETS = [[5, 2.5, 0, 5 * np.log(2)], [4, 0, 0, 0], [0, 10, 0, 0], [0, 0, 0, 0]]
SCORES = [[0.1, 0.9], [0.8, 0.1], [0.6, 0.2], [0.4, 0.1]]
FOUND = [("dog", 0.9, 40, 80, 200, 160), ("cat", 0.6, 20, 90, 60, 110)]


@pytest.mark.parametrize("suffix", [".tflite", ".onnx"])
def test_offsets_from_anchors_become_boxes_and_overlaps_go_whatever_their_class(suffix):
    assert plainly(tflite2tf.convert(anchored(OFFSETS, SCORES, ANCHORS), "export" + suffix).destination) == FOUND


def test_the_threshold_is_the_users_or_else_the_metadatas():
    model = anchored(OFFSETS, SCORES, ANCHORS, threshold=0.3)
    assert [len(detections(model, threshold=least)) for least in (None, 0.7, 0.95)] == [3, 1, 0]
    assert detections(model, labels=["a", "b"])[0].label == "b"
    with pytest.raises(UsageError, match="have 2 classes"):
        detections(model, labels=["a", "b", "c"])


def test_plain_sizes_logits_and_keypoints():
    offsets = [[0, 0, 2, 5, 10, -5], [0, 0, -1, 5, 0, 0]]  # the second is upside down
    model = anchored(offsets, [[0, 2], [3, 0]], ANCHORS[:2], keypoints=1, is_exponential=False, has_logits=True)
    assert plainly(model) == [("dog", 0.881, 60, 80, 140, 120)]
    assert detections(model)[0].keypoints[0][:2] == pytest.approx((60, 140))


def test_anchors_that_do_not_fit_are_named_and_not_used():
    with pytest.raises(NoPictureError, match=r"DETECTOR_METADATA is not used: it has 3 anchors") as caught:
        tflite2tf.run(anchored(OFFSETS, SCORES, ANCHORS[:3]), "photo.png", output="out.png")
    assert caught.value.result.samples[0].detections is None
    shape = {"image": [1, 16, 64, 3]}
    export = tflite2tf.convert(anchored(OFFSETS, SCORES, ANCHORS), "m.onnx", input_shape=shape).destination
    assert "for another size of image" in " ".join(tflite2tf.run(export, "photo.png").notes)


def test_damaged_anchors_raise_only_our_error():
    model = tflite2tf.load(anchored(OFFSETS, SCORES, ANCHORS))
    scores, boxes = card_of(model)["serving_default"].outputs.values()
    sound = model.metadata["TFLITE_METADATA"].numpy()
    refusals = 0
    for position in range(len(sound)):
        damaged = sound.copy()
        damaged[position] ^= 0xF0
        try:
            anchor_decoding(damaged.tobytes(), boxes, scores)
        except UsageError:
            refusals += 1
    assert 0 < refusals < len(sound)
    with pytest.raises(UsageError, match="damaged"):
        anchor_decoding(metadata_blob(), boxes, scores)


# Centre, size, and the two scores. The second lies on the first, and the third too, but is of the other class.
COLUMNS = np.array([[0.5, 0.5, 0.5, 0.25, 0.9, 0], [0.51, 0.5, 0.5, 0.25, 0.8, 0], [0.5, 0.5, 0.5, 0.25, 0, 0.7]])
COLUMNS = np.vstack([COLUMNS, [[0.9, 0.5, 0.4, 0.25, 0.6, 0], [0.1, 0.1, 0.1, 0.1, 0.2, 0.3]]])
BOXES = [("cat", 0.9, 100, 75, 300, 125), ("dog", 0.7, 100, 75, 300, 125), ("cat", 0.6, 280, 75, 400, 125)]


@pytest.mark.parametrize("unit", [1, 32])
def test_yolo_in_shares_or_in_pixels(unit):
    assert plainly(yolo([(COLUMNS * [unit, unit, unit, unit, 1, 1]).T])) == BOXES


@pytest.mark.parametrize(("resize", "box"), [("crop", (150, 75, 250, 125)), ("pad", (100, 50, 300, 150))])
def test_a_crop_or_padding_is_undone(resize, box):
    assert plainly(yolo([COLUMNS.T]), resize=resize)[0][2:] == box


def test_an_older_export_has_a_literal_that_it_calls_its_labels():
    facts = {"task": "detect", "imgsz": [32, 32], "names": {0: "cat", 1: "dog"}}
    said = [tensor(labels=("temp_meta.txt", AXIS_LABELS))]
    assert plainly(described(answering([COLUMNS.T]), [tensor()], said, {"temp_meta.txt": str(facts)})) == BOXES


@pytest.mark.parametrize(("count", "facts"), [(4, {}), (6, {"end2end": True}), (6, {"args": {"nms": True}})])
def test_final_predictions_are_taken_as_they_are(count, facts):
    rows = np.zeros((count, 6))
    rows[:2] = [[0.25, 0.5, 0.75, 1, 0.75, 1], [0.25, 0.5, 0.75, 1, 0.25, 1]]
    assert plainly(yolo([rows], **facts), threshold=0) == [("dog", score, 100, 100, 300, 200) for score in (0.75, 0.25)]


@pytest.mark.parametrize("unit", [1, 32])
def test_keypoints_have_a_unit_of_their_own(unit):
    columns = np.hstack([COLUMNS, np.tile([0.5 * unit, 0.25 * unit, 0.75], (5, 1))])
    ran = tflite2tf.run(yolo([columns.T], task="pose", kpt_shape=[1, 3]), "photo.png")
    assert ran.to_dict()["samples"][0]["detections"][0]["keypoints"] == [{"x": 200, "y": 50, "score": 0.75}]


@pytest.mark.parametrize("layout", ["last", "first", "moved"])
def test_a_mask_is_its_prototypes_inside_its_box(layout):
    """There are as many prototypes as each has rows and columns, so only the image tells their layout."""
    prototypes = np.zeros((1, 4, 4, 4))
    prototypes[..., 1] = [1, 1, -1, -1]  # the left half
    columns = np.hstack([COLUMNS, np.tile([0, 1, 0, 0], (5, 1))])
    if layout == "first":
        model = yolo([columns.T], prototypes.transpose(0, 3, 1, 2), task="segment", image=(1, 3, 32, 32))
    else:
        model = yolo(prototypes, [columns.T], task="segment")
    if layout == "moved":
        model = tflite2tf.convert(model, "m.onnx", channels_first=True).destination
    expected = np.zeros((200, 400), bool)
    expected[75:125, 100:200] = True
    assert np.array_equal(detections(model)[0].mask.numpy(), expected)


def test_a_classifier_gets_its_names():
    [output] = tflite2tf.run(yolo([[0.2, 0.8]], task="classify"), "photo.png").samples[0].outputs.values()
    assert output.labels[0][0].label == "dog"


@pytest.mark.parametrize(
    ("facts", "cause"),
    [
        ({"task": "obb"}, 'its task is "obb"'),
        ({"names": ["cat"]}, r"with 1 classes, which does not fit \[1,6,5\]"),
        ({"task": "segment"}, "does not fit"),
        ({"task": "pose"}, "no kpt_shape"),
        ({"head": "RTDETRDecoder"}, "RT-DETR"),
    ],
)
def test_what_the_facts_do_not_explain_is_not_decoded(facts, cause):
    [sample] = tflite2tf.run(yolo([COLUMNS.T], **facts), "photo.png").samples
    with pytest.raises(NoPictureError, match=f"metadata.json is not used: .*{cause}"):
        sample.picture()


@pytest.mark.parametrize(
    "text", ["", "[1]", "open('ran', 'w')", "(" * 9999, json.dumps({"task": "detect", "imgsz": 1, "names": {"9": "a"}})]
)
def test_another_file_of_that_name_says_nothing(text, tmp_path):
    assert detections(with_packed_files(build(answering([COLUMNS.T])).data, {"metadata.json": text})) is None
    assert not (tmp_path / "ran").exists()


ODD_FACTS = [None, True, -1, 10**30, 1e999, "", "pose", "\x1b[2J", [], [0, 3], [10**9, 3], [[1], {}], {"0": None}]


@pytest.mark.parametrize("field", ["task", "names", "imgsz", "kpt_shape", "args", "end2end", "head", "description"])
def test_odd_facts_are_decoded_or_named_and_never_a_crash(field):
    columns = np.hstack([COLUMNS, np.tile([0.5, 0.25, 0.75], (5, 1))])
    sound = {"task": "pose", "imgsz": 32, "names": ["cat", "dog"], "kpt_shape": [1, 3]}
    model = build(answering([columns.T])).data
    for odd in ODD_FACTS:
        packed = with_packed_files(model, {"metadata.json": json.dumps(sound | {field: odd})})
        [sample] = tflite2tf.run(packed, "photo.png").samples
        if sample.detections is None:
            with pytest.raises(NoPictureError):
                sample.picture()
        else:
            assert sample.picture().size == (400, 200)


def test_numbers_that_are_not_finite_give_no_box():
    columns = COLUMNS.copy()
    columns[0, 0], columns[2, 2], columns[3, 4] = np.nan, np.inf, np.nan
    assert [each.score for each in detections(yolo([columns.T]))] == pytest.approx([0.8])
