"""SSD's post-processing, as a class that a reader can follow. Its text is in `templates`."""

from collections.abc import Sequence

from tflite2tf.backends.keras.builder import ModelBuilder
from tflite2tf.backends.keras.forms.registry import form_of
from tflite2tf.backends.keras.refusals import NeedsClass
from tflite2tf.codegen.expressions import Code, unless_default
from tflite2tf.ir import DType, Node


@form_of("CUSTOM:TFLite_Detection_PostProcess")
def _post_process(builder: ModelBuilder, node: Node) -> Sequence[Code] | None:
    options = node.options
    encodings, scores, anchors = node.operands
    if not builder.allows_classes:
        raise NeedsClass("the suppression of boxes that overlap")
    if not 0 < options.nms_iou_threshold <= 1 or any(value.dtype is not DType.FLOAT32 for value in node.operands):
        return None
    settings = unless_default(classes_per_box=(options.max_classes_per_detection, 1))
    if options.use_regular_nms:
        settings["boxes_per_class"] = options.detections_per_class
    layer = builder.layer(
        node,
        "DetectionPostProcess",
        is_helper=True,
        scales=(options.y_scale, options.x_scale, options.h_scale, options.w_scale),
        num_classes=options.num_classes,
        max_detections=options.max_detections,
        score_threshold=options.nms_score_threshold,
        iou_threshold=options.nms_iou_threshold,
        **settings,
    )
    table = builder.arrays.constant(anchors.constant, "anchors") if anchors.constant else builder.read(anchors)
    hints = ["boxes", "classes", "scores", "count"]
    return builder.apply_for_several(layer, hints, builder.read(encodings), builder.read(scores), anchors=table)
