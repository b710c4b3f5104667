"""SSD's post-processing, as a class that a reader can follow. `templates` has it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tflite2tf.backends.keras.code import Code, call, unless_default
from tflite2tf.backends.keras.forms import form_of
from tflite2tf.backends.keras.primitives.translator import NeedsClass
from tflite2tf.ir import DType, Node

if TYPE_CHECKING:
    from tflite2tf.backends.keras.network import Network


@form_of("CUSTOM:TFLite_Detection_PostProcess")
def _post_process(network: Network, node: Node) -> Sequence[Code] | None:
    options, (encodings, scores, anchors) = node.options, node.operands
    if not network.allows_classes:
        raise NeedsClass("the suppression of boxes that overlap")
    if not 0 < options.nms_iou_threshold <= 1 or any(value.dtype is not DType.FLOAT32 for value in node.operands):
        return None
    layer = network.layer(
        node,
        "DetectionPostProcess",
        is_helper=True,
        scales=(options.y_scale, options.x_scale, options.h_scale, options.w_scale),
        num_classes=options.num_classes,
        max_detections=options.max_detections,
        score_threshold=options.nms_score_threshold,
        iou_threshold=options.nms_iou_threshold,
        **unless_default(classes_per_box=(options.max_classes_per_detection, 1)),
        **{"boxes_per_class": options.detections_per_class} if options.use_regular_nms else {},
    )
    table = network.arrays.constant(anchors.constant, "anchors") if anchors.constant else network.read(anchors)
    called = call(layer, network.read(encodings), network.read(scores), anchors=table)
    return network.body.unpack(called, ["boxes", "classes", "scores", "count"])
