"""TensorFlow's op definitions, in the form that the builder needs."""

from functools import cache
from typing import Any, NamedTuple

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType
from tflite2tf.text.quoting import quoted
from tflite2tf_schema.tensorflow import message, op_definitions

_RENAMED = {"FLOAT32": "FLOAT", "FLOAT64": "DOUBLE", "FLOAT16": "HALF"}
# TensorFlow has no kernels for its sub-byte types, so those values take a byte each.
BYTE_TYPES = {DType.INT2: DType.INT8, DType.INT4: DType.INT8, DType.UINT4: DType.UINT8}


@cache
def dtype_codes() -> dict[DType, int]:
    names = message("TensorProto").DESCRIPTOR.fields_by_name["dtype"].enum_type.values_by_name
    return {
        dtype: names["DT_" + _RENAMED.get(dtype.name, dtype.name)].number for dtype in DType if dtype not in BYTE_TYPES
    }


@cache
def dtype_of(code: int) -> DType:
    for dtype, known in dtype_codes().items():
        if known == code:
            return dtype
    raise UnsupportedError(f"TensorFlow's type {code} has no counterpart in TFLite")


class ArgSpec(NamedTuple):
    name: str
    dtype: DType | None
    type_attr: str
    number_attr: str
    type_list_attr: str


class OpSpec(NamedTuple):
    name: str
    inputs: tuple[ArgSpec, ...]
    outputs: tuple[ArgSpec, ...]
    attr_types: dict[str, str]
    required_attrs: frozenset[str]
    default_types: dict[str, DType]
    allowed_types: dict[str, frozenset[int]]  # those with a CPU kernel, for the attrs that are restricted
    is_stateful: bool

    def accepts(self, attr: str, dtype: DType) -> bool:
        return attr not in self.allowed_types or dtype_codes().get(dtype) in self.allowed_types[attr]


def _arg_spec(arg: Any) -> ArgSpec:
    return ArgSpec(
        arg.name, dtype_of(arg.type) if arg.type else None, arg.type_attr, arg.number_attr, arg.type_list_attr
    )


@cache
def op_spec(name: str) -> OpSpec:
    definition = op_definitions().get(name)
    if definition is None:
        raise UnsupportedError(f"TensorFlow has no op {quoted(name)} with a CPU kernel")
    types = [attr for attr in definition.attr if attr.type == "type"]
    known = set(dtype_codes().values())
    return OpSpec(
        name,
        tuple(map(_arg_spec, definition.input_arg)),
        tuple(map(_arg_spec, definition.output_arg)),
        {attr.name: attr.type for attr in definition.attr},
        frozenset(attr.name for attr in definition.attr if not attr.HasField("default_value")),
        {attr.name: dtype_of(attr.default_value.type) for attr in types if attr.default_value.type in known},
        {attr.name: frozenset(attr.allowed_values.list.type) for attr in types if attr.allowed_values.list.type},
        definition.is_stateful,
    )


def plain_attr(value: Any, kind: str) -> Any:
    """Returns an attr as a Python value. Those of a Flex op are still protobuf messages."""
    field = {"bool": "b", "float": "f", "int": "i", "string": "s"}.get(kind.removeprefix("list(").removesuffix(")"))
    is_list = kind.startswith("list(")
    if field and hasattr(value, "WhichOneof"):
        value = getattr(value.list if is_list else value, field)
    if field and is_list and value is not None:
        return list(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value
