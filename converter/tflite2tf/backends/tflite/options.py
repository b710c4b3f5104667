"""An operator's typed options as the schema's table."""

from copy import copy
from typing import Any

import numpy as np

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node
from tflite2tf_schema.tflite import OPTION_ENUMS, attribute_name, bindings, subgraph_fields


def write_options(operator: Any, node: Node, callees: list[int]) -> None:
    if node.op == "CUSTOM":
        if isinstance(node.options, bytes):
            operator.customOptions = np.frombuffer(node.options, np.uint8) if node.options else None
        elif node.options is not node.recorded_options:
            raise UnsupportedError(f"{node.place}: changed options of a custom operator cannot be written")
        return
    table = copy(operator.builtinOptions if operator.builtinOptions is not None else operator.builtinOptions2)
    table_class = getattr(bindings, type(node.options).__name__ + "T", None)
    if node.options is not node.recorded_options and table_class is not None:
        table = table if isinstance(table, table_class) else table_class()
        for field, value in node.options._asdict().items():
            setattr(table, attribute_name(field), _encode(field, value))
    if table is None:
        return
    remaining = iter(callees)
    for field in subgraph_fields(table):
        is_list = np.ndim(getattr(table, field)) > 0
        setattr(table, field, list(remaining) if is_list else next(remaining, getattr(table, field)))
    name = type(table).__name__.removesuffix("T")
    union = "" if hasattr(bindings.BuiltinOptions, name) else "2"
    setattr(operator, f"builtinOptions{union}", table)
    setattr(operator, f"builtinOptions{union}Type", getattr(getattr(bindings, f"BuiltinOptions{union}"), name))


def _encode(field: str, value: Any) -> Any:
    if isinstance(value, DType):
        return getattr(bindings.TensorType, value.name)
    if isinstance(value, str) and field in OPTION_ENUMS:
        return next((code for code, name in OPTION_ENUMS[field].items() if name == value), None) or int(
            value.isdigit() and value
        )
    return (list(value) or None) if isinstance(value, tuple | bytes) else value
