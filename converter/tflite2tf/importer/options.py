"""An operator's options, as the typed tuple that its definition names."""

from functools import cache
from typing import Any

import numpy as np

from tflite2tf.errors import InvalidModelError
from tflite2tf.ir import DType
from tflite2tf_schema.tflite import (
    OPTION_ENUMS,
    TENSOR_TYPE_NAMES,
    TENSOR_TYPE_OPTIONS,
    attribute_name,
    items,
    subgraph_fields,
    text,
)

_DTYPES = {code: DType[name] for code, name in TENSOR_TYPE_NAMES.items() if name in DType.__members__}


def read_dtype(code: int) -> DType:
    if code not in _DTYPES:
        raise InvalidModelError(f"tensor type {code} is not in the schema: the file is damaged, or too new")
    return _DTYPES[code]


def options_table(operator: Any) -> Any:
    return operator.builtinOptions if operator.builtinOptions is not None else operator.builtinOptions2


def read_options(options_class: Any, table: Any) -> Any:
    """LiteRT takes a missing table, or one of another operator, as all zeros: those are the class's defaults."""
    if type(table).__name__ != options_class.__name__ + "T":
        return options_class()
    return options_class(
        **{
            field: _field(field, getattr(table, attribute), default)
            for field, attribute, default in _fields(options_class)
        }
    )


@cache
def _fields(options_class: Any) -> list[tuple[str, str, Any]]:
    return [(field, attribute_name(field), default) for field, default in options_class._field_defaults.items()]


def _field(field: str, raw: Any, default: Any) -> Any:
    if raw is None:
        return default
    if isinstance(raw, np.ndarray | list):
        return bytes(raw) if isinstance(default, bytes) else tuple(items(raw))
    if isinstance(raw, bytes):
        return raw if isinstance(default, bytes) else text(raw)
    if field in TENSOR_TYPE_OPTIONS:
        return read_dtype(raw)
    # An enum value that the schema lacks keeps its number, so that it can be refused by name.
    return OPTION_ENUMS[field].get(raw, str(raw)) if field in OPTION_ENUMS else raw


def called_subgraphs(table: Any) -> list[int]:
    """The subgraphs that any operator's options name, in the schema's order: condition, body; then, else."""
    fields = [] if table is None else subgraph_fields(table)
    return [int(index) for field in fields for index in np.ravel(getattr(table, field)) if index is not None]
