"""The rules for the normalization layers that raising makes."""

from tflite2tf.ir import Node
from tflite2tf.ir.origins import BatchPosition
from tflite2tf.passes.rebatching.rules import apart_from, rule
from tflite2tf.passes.rebatching.tracker import Tracker, shape_of


@rule("LayerNormalization", "RMSNormalization")
def _along_listed_axes(tracker: Tracker, node: Node) -> BatchPosition:
    return apart_from(tracker, node, node.options.axes)


@rule("InstanceNormalization", "GroupNormalization")
def _image_by_image(tracker: Tracker, node: Node) -> BatchPosition:
    return apart_from(tracker, node, range(1, len(shape_of(node.input(0)))))
