"""What generated source calls an operator."""

from tflite2tf.codegen.names import class_name
from tflite2tf.ir import Node
from tflite2tf.ops import definition_of

_LONGEST_TITLE = 32


def title(node: Node) -> str:
    """Returns the operator's name as a class would have it: `ResizeBilinear` for `RESIZE_BILINEAR`."""
    definition = definition_of(node)
    if definition and definition.is_raised:
        return node.op
    name = class_name((node.custom_code or node.op)[:_LONGEST_TITLE])
    return name if name[:1].isalpha() else f"Custom{name}"
