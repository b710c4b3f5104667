"""The settings of Flex ops, which may be any that TensorFlow has, and not only those that the lowerings use."""

from tflite2tf.errors import UnsupportedError
from tflite2tf.lowering.builder.op_specs import plain_attr
from tflite2tf.lowering.builder.scope import Primitive
from tflite2tf_schema.tensorflow import op_definitions

# The values that no translation can express.
_LACKING = {"Truncate": True, "incompatible_shape_error": False}


def read_flex_settings(primitive: Primitive, library: str) -> None:
    """Replaces protobuf messages by Python's values. Raises UnsupportedError for a setting that the library lacks."""
    if not any(hasattr(value, "WhichOneof") for value in primitive.attrs.values()):
        return
    kinds = {attr.name: attr.type for attr in op_definitions()[primitive.op].attr}
    primitive.attrs = {name: plain_attr(value, kinds[name]) for name, value in primitive.attrs.items()}
    for name, value in _LACKING.items():
        if primitive.attrs.get(name) is value:
            raise UnsupportedError(f"{library} has nothing for TensorFlow's {primitive.op} with {name}={value}")
