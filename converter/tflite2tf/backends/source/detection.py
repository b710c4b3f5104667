"""The settings of the `DetectionPostProcess` class, which each framework's source has a template for."""

from typing import Any

from tflite2tf.codegen.expressions import unless_default
from tflite2tf.ir import DType, Node

DETECTIONS = ("boxes", "classes", "scores", "count")


def detection_settings(node: Node) -> dict[str, Any] | None:
    """Returns None for an operator that the class cannot stand for."""
    options = node.options
    if not 0 < options.nms_iou_threshold <= 1 or any(value.dtype is not DType.FLOAT32 for value in node.operands):
        return None
    settings = {
        "scales": (options.y_scale, options.x_scale, options.h_scale, options.w_scale),
        "num_classes": options.num_classes,
        "max_detections": options.max_detections,
        "score_threshold": options.nms_score_threshold,
        "iou_threshold": options.nms_iou_threshold,
        **unless_default(classes_per_box=(options.max_classes_per_detection, 1)),
    }
    if options.use_regular_nms:
        settings["boxes_per_class"] = options.detections_per_class
    return settings
