import numpy as np
import pytest

import tflite2tf
from tests.support.cases import refusal, table
from tests.support.custom import assert_differentiable, check_definition, option_map
from tests.support.models import build, feed, given, op, random
from tests.support.runtimes import run_litert
from tflite2tf.errors import ShapeError

USUAL = dict(
    max_detections=12,
    max_classes_per_detection=1,
    num_classes=7,
    nms_score_threshold=0.0,
    nms_iou_threshold=0.3,
    y_scale=10.0,
    x_scale=7,
    h_scale=5.0,
    w_scale=3.0,
)


def detection(boxes, scores, anchors=None, **changes):
    anchors = random(boxes.shape[1], 4, low=0.2, high=1) if anchors is None else anchors
    options = option_map(**USUAL | changes)
    return op("TFLite_Detection_PostProcess", boxes, scores, anchors, custom_options=options, out=["float32"] * 4)


def coded(**changes):
    """Few distinct scores, so that ties abound and some equal the threshold."""
    return detection(
        feed(1, 40, 4, dtype="uint8").quantized(0.03, 120),
        feed(1, 40, 8, dtype="uint8", low=0, high=6).quantized(0.125, 2),
        random(40, 4, dtype="uint8", low=40).quantized(0.004, 3),
        **changes,
    )


def litert_results(case, per_box=1, classes=7):
    """With the rows that the fast mode leaves stale set to zero."""
    *tables, count = run_litert(build(case))[0].values()
    rows = np.arange(tables[0].shape[1])
    for x in tables:
        x[:, (rows // per_box >= count[0]) | (rows % per_box >= classes)] = 0
    return *tables, count


@table(
    [
        detection(feed(1, 30, 4), feed(1, 30, 8)),
        detection(feed(1, 30, 6), feed(1, 30, 7), nms_score_threshold=1.8),
        detection(feed(1, 5, 4), feed(1, 5, 7), nms_score_threshold=3.0),
        detection(feed(1, 30, 4), feed(1, 30, 8), use_regular_nms=True, detections_per_class=2),
        detection(feed(1, 5, 4), feed(1, 5, 7), use_regular_nms=True, max_classes_per_detection=2, max_detections=40),
        coded(nms_score_threshold=0.5, max_detections=30),
        coded(use_regular_nms=True, max_detections=150),
        # An overlap that equals the threshold survives, and so does a box without area, once.
        detection(
            given(np.zeros((1, 3, 4), np.float32)),
            given([[[0.9], [0.8], [0.7]]]),
            np.array([[0.5, 1, 1, 2], [0.5, 0.5, 1, 1], [0.5, 0.5, 0, 1]], np.float32),
            num_classes=1,
            nms_iou_threshold=0.5,
        ),
    ]
)
def test_post_process(case):
    check_definition(case, *litert_results(case))


@pytest.mark.parametrize("per_box", [4, 9])
def test_several_classes_for_each_box(per_box):
    case = coded(max_classes_per_detection=per_box)
    check_definition(case, *litert_results(case, per_box))


def test_each_image_of_a_batch_is_on_its_own():
    boxes, scores, anchors = feed(3, 20, 4), feed(3, 20, 8), random(20, 4, low=0.2, high=1)
    alone = [
        litert_results(detection(given(b[None]), given(s[None]), anchors)) for b, s in zip(boxes.data, scores.data)
    ]
    check_definition(detection(boxes, scores, anchors), *map(np.concatenate, zip(*alone)))


def test_boxes_have_a_gradient():
    assert_differentiable(detection(feed(1, 6, 4), random(1, 6, 8), nms_iou_threshold=1.0))


def test_what_litert_rejects_is_refused():
    assert "nms_iou_threshold 0.0" in refusal(detection(feed(1, 5, 4), feed(1, 5, 7), nms_iou_threshold=0.0))
    assert "different types" in refusal(detection(feed(1, 5, 4, dtype="uint8").quantized(0.1), feed(1, 5, 7)))


@table(
    [
        detection(feed(1, 5, 3), feed(1, 5, 7)),
        detection(feed(1, 5, 4), feed(1, 5, 9)),
        detection(feed(1, 5, 4), feed(1, 6, 7)),
        detection(feed(1, 5, 4), feed(1, 5, 7), random(4, 4)),
        detection(feed(1, 5, 4), feed(1, 5, 7), max_classes_per_detection=0),
    ]
)
def test_operands_that_do_not_fit(case):
    with pytest.raises(ShapeError):
        tflite2tf.load(build(case).data)
