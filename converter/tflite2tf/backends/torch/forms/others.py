"""Operators that a helper of the source does, in a way that a reader can follow. Their texts are in `templates`."""

from tflite2tf.backends.source.detection import DETECTIONS, detection_settings
from tflite2tf.backends.torch.builder import ModuleBuilder
from tflite2tf.backends.torch.forms.registry import Result, form_of
from tflite2tf.codegen.expressions import call
from tflite2tf.ir import Node


@form_of("CUSTOM:TFLite_Detection_PostProcess")
def _post_process(builder: ModuleBuilder, node: Node) -> list[Result] | None:
    settings = detection_settings(node)
    if settings is None:
        return None
    layer = builder.layer(node, "DetectionPostProcess", role="post_process", **settings)
    return [*builder.body.unpack(call(layer, *map(builder.read, node.operands)), DETECTIONS)]


@form_of("DYNAMIC_UPDATE_SLICE")
def _update_slice(builder: ModuleBuilder, node: Node) -> Result | None:
    return call("update_slice", *map(builder.read, node.operands)) if node.output.rank else None


@form_of("RANGE")
def _range_of_floats(builder: ModuleBuilder, node: Node) -> Result | None:
    """PyTorch's `cumsum` adds in float64, so the lowering would not round as LiteRT does."""
    start, _, step = (value.constant for value in node.operands)
    if start and step and not (start.numpy() % 1 or step.numpy() % 1):
        return None
    builder.translator.needs_eager = True
    return call("running_range", *map(builder.read, node.operands))
