"""Box suppression."""

from typing import NamedTuple

from tflite2tf.errors import ShapeError
from tflite2tf.ir import DType, Node, Shape, Value, dims
from tflite2tf.ops.custom_options import flexbuffer_map
from tflite2tf.ops.registry import define
from tflite2tf.ops.rules import always, describe, positive, ranked, single
from tflite2tf.ops.traits import (
    Axes,
    stepping,
)


def _suppression_shapes(node: Node, boxes: Value, scores: Value, most: Value, *thresholds: Value) -> list[Shape]:
    count, corners = ranked(boxes, 2, "boxes")
    dims.unify(corners, 4, "the boxes' last size and 4")
    dims.unify(count, ranked(scores, 1, "scores")[0], "the numbers of boxes and scores")
    for setting in (most, *thresholds):
        ranked(setting, 0, "operand")
    size = single(most, "max_output_size")
    if isinstance(size, int) and size < 0:
        raise ShapeError(f"max_output_size is {size}, but must not be negative")
    return [*[(size,)] * (len(node.outputs) - 1), ()]


define(
    "NON_MAX_SUPPRESSION_V4",
    "boxes scores max_output_size iou_threshold score_threshold",
    outputs=2,
    dtype=always(DType.INT32),
    shape=_suppression_shapes,
    traits=stepping(Axes.OPAQUE),
)
define(
    "NON_MAX_SUPPRESSION_V5",
    "boxes scores max_output_size iou_threshold score_threshold sigma",
    outputs=3,
    dtype=lambda node: [DType.INT32, DType.FLOAT32, DType.INT32],
    shape=_suppression_shapes,
    traits=stepping(Axes.OPAQUE),
)


class DetectionOptions(NamedTuple):
    max_detections: int = 0
    max_classes_per_detection: int = 0
    detections_per_class: int = 100
    use_regular_nms: bool = False
    nms_score_threshold: float = 0.0
    nms_iou_threshold: float = 0.0
    num_classes: int = 0
    y_scale: float = 0.0
    x_scale: float = 0.0
    h_scale: float = 0.0
    w_scale: float = 0.0


def _detection_shapes(node: Node, encodings: Value, scores: Value, anchors: Value) -> list[Shape]:
    options = node.options
    boxes, classes, priors = ranked(encodings, 3, "boxes"), ranked(scores, 3, "scores"), ranked(anchors, 2, "anchors")
    positive(
        max_detections=options.max_detections,
        max_classes_per_detection=options.max_classes_per_detection,
        num_classes=options.num_classes,
    )
    if options.use_regular_nms:
        positive(detections_per_class=options.detections_per_class)
    if isinstance(boxes[2], int) and boxes[2] < 4:
        raise ShapeError(f"{describe(encodings, 'boxes')} has fewer than 4 numbers for each box")
    if isinstance(classes[2], int) and classes[2] - options.num_classes not in (0, 1):
        raise ShapeError(f"{describe(scores, 'scores')} does not fit {options.num_classes} classes")
    batch, count = (dims.unify(boxes[axis], classes[axis], "the sizes of boxes and scores") for axis in (0, 1))
    dims.unify_shapes(priors, (count, 4), "the shapes of the anchors and the boxes")
    rows = options.max_detections * options.max_classes_per_detection
    return [(batch, rows, 4), (batch, rows), (batch, rows), (batch,)]


define(
    "CUSTOM:TFLite_Detection_PostProcess",
    "boxes scores anchors",
    outputs=4,
    decode=flexbuffer_map(DetectionOptions),
    dtype=always(DType.FLOAT32),
    shape=_detection_shapes,
    traits=stepping(Axes.OWN_RULE, takes_one_row=True),
)
