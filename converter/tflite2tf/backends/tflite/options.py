"""An operator's typed options as the schema's table."""

from copy import copy
from typing import Any

import numpy as np

from tflite2tf.analyses.meanings import DETECTOR
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Node
from tflite2tf.ops import definition_of
from tflite2tf_schema.tflite import (
    OPTION_ENUMS,
    TENSOR_TYPE_NAMES,
    TENSOR_TYPE_OPTIONS,
    attribute_name,
    bindings,
    subgraph_fields,
)


def write_options(operator: Any, node: Node, callees: list[int]) -> None:
    if node.op == "CUSTOM":
        if isinstance(node.options, bytes):
            operator.customOptions = np.frombuffer(node.options, np.uint8) if node.options else None
        elif node.options is not node.imported_options and node.custom_code == DETECTOR:
            operator.customOptions = _with_changed_entries(operator.customOptions, node)
        elif node.options is not node.imported_options:
            raise UnsupportedError(f"{node.place}: changed options of a custom operator cannot be written")
        return
    table = copy(operator.builtinOptions if operator.builtinOptions is not None else operator.builtinOptions2)
    table_class = getattr(bindings, type(node.options).__name__ + "T", None)
    expected = getattr(definition_of(node), "options", None)
    if expected is not None and not isinstance(node.options, expected):
        raise UnsupportedError(f"{node.place}: its options must be a {expected.__name__}, not {node.options!r}")
    if node.options is not node.imported_options and table_class is not None:
        table = table if isinstance(table, table_class) else table_class()
        for field, value in node.options._asdict().items():
            setattr(table, attribute_name(field), _encode(node, field, value))
    if table is None and node.op == "CALL_ONCE":  # a pass has made it, and its one option is its subgraph
        table = bindings.CallOnceOptionsT()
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


def _with_changed_entries(stored: Any, node: Node) -> Any:
    """Returns the map of a custom operator's options, in which what has not changed stays as the file has it."""
    from flatbuffers import flexbuffers  # slow to load

    entries = {} if stored is None else flexbuffers.Loads(bytes(stored))
    for name, value in node.options._asdict().items():
        if value != getattr(node.imported_options, name, None):
            entries[name] = value
    return np.frombuffer(bytes(flexbuffers.Dumps(entries)), np.uint8)


def _encode(node: Node, field: str, value: Any) -> Any:
    if field in TENSOR_TYPE_OPTIONS:
        return _enum_code(node, field, value, {code: name.lower() for code, name in TENSOR_TYPE_NAMES.items()})
    if field in OPTION_ENUMS and not isinstance(value, tuple):
        return _enum_code(node, field, value, OPTION_ENUMS[field])
    return (list(value) or None) if isinstance(value, tuple | bytes) else value


def _enum_code(node: Node, field: str, value: Any, names: dict[int, str]) -> int:
    """A number that the file had and the schema lacks is written back as it was."""
    codes = {name: code for code, name in names.items()}
    if str(value) in codes:
        return codes[str(value)]
    if str(value).isdecimal() and value == getattr(node.imported_options, field, None):
        return int(value)
    raise UnsupportedError(f"{node.place}: {field} is {value!r}, but must be one of {', '.join(codes)}")
