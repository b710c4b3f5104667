"""SSD's post-processing, as a class that a reader can follow. Its text is in `templates`."""

from collections.abc import Sequence

from tflite2tf.backends.keras.builder import ModelBuilder
from tflite2tf.backends.keras.forms.registry import form_of
from tflite2tf.backends.keras.refusals import NeedsClass
from tflite2tf.backends.source.detection import DETECTIONS, detection_settings
from tflite2tf.codegen.expressions import Code
from tflite2tf.ir import Node


@form_of("CUSTOM:TFLite_Detection_PostProcess")
def _post_process(builder: ModelBuilder, node: Node) -> Sequence[Code] | None:
    encodings, scores, anchors = node.operands
    if not builder.allows_classes:
        raise NeedsClass("the suppression of boxes that overlap")
    settings = detection_settings(node)
    if settings is None:
        return None
    layer = builder.layer(node, "DetectionPostProcess", is_helper=True, **settings)
    table = builder.arrays.constant(anchors.constant, "anchors") if anchors.constant else builder.read(anchors)
    return builder.apply_for_several(layer, DETECTIONS, builder.read(encodings), builder.read(scores), anchors=table)
