"""A Flex op is the TensorFlow node that it embeds. Only those that `flex_policy` allows get here."""

from itertools import islice
from typing import Any

from tflite2tf.errors import ShapeError, UnsupportedError
from tflite2tf.ir import Node
from tflite2tf.lowering.builder.op_specs import dtype_of
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.lowerer import Lowerer
from tflite2tf.lowering.plain.flex_images import embedded_node
from tflite2tf.lowering.plain.flex_types import require_kernel_for_types
from tflite2tf.lowering.registry import lowers
from tflite2tf.ops.flex import argument_types
from tflite2tf.ops.registry import ANY_FLEX
from tflite2tf.text.quoting import quoted
from tflite2tf_schema.tensorflow import op_definitions

_FIELDS = {"bool": "b", "float": "f", "int": "i", "string": "s"}


def _is_valid(declared: Any, value: Any) -> bool:
    is_list, kind = declared.type.startswith("list("), declared.type.removeprefix("list(").rstrip(")")
    field = _FIELDS.get(kind, kind)
    if is_list:
        fits = value.WhichOneof("value") in ("list", None) and all(f.name == field for f, _ in value.list.ListFields())
        items = list(getattr(value.list, field))
    else:
        fits, items = value.WhichOneof("value") == field, [getattr(value, field)]
    allowed = declared.allowed_values.list.s
    is_too_small = declared.has_minimum and (len(items) if is_list else value.i) < declared.minimum
    return fits and not is_too_small and (not allowed or all(item in allowed for item in items))


def _attr(declared: Any, value: Any) -> Any:
    """The builder reads types and counts. Any other value passes through as its message."""
    if value is None or not _is_valid(declared, value):
        raise ShapeError(f"its TensorFlow node has no valid {declared.name}")
    if declared.type == "list(type)":
        return [dtype_of(code) for code in value.list.type]
    return dtype_of(value.type) if declared.type == "type" else value.i if declared.type == "int" else value


@lowers(ANY_FLEX, moves_codes=True, with_lowerer=True)
def _flex(lowerer: Lowerer, node: Node, *operands: Tensor) -> list[Tensor]:
    name, given = node.options
    definition = op_definitions()[name]
    if unknown := given.keys() - {attr.name for attr in definition.attr}:
        raise UnsupportedError(f"TensorFlow's {name} has no attr {quoted(min(unknown))}")
    attrs = {attr.name: _attr(attr, given.get(attr.name)) for attr in definition.attr}
    require_kernel_for_types(name, attrs)
    remaining, inputs = iter(operands), {}
    for arg, codes in zip(definition.input_arg, argument_types(node, definition.input_arg, len(operands), "operands")):
        group = list(islice(remaining, len(codes)))
        for tensor, code in zip(group, codes):
            if tensor.dtype is not dtype_of(code):
                raise UnsupportedError(f"its TensorFlow node takes {dtype_of(code)} for {arg.name}, not {tensor.dtype}")
        inputs[arg.name] = group if arg.number_attr or arg.type_list_attr else group[0]
    return embedded_node(lowerer.target, name, inputs, attrs)
