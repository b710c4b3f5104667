"""Resource variables and hash tables. A handle's `referent` stands for what it points to."""

from typing import NamedTuple

from tflite2tf.ir import DType, Node, Shape, Value, dims
from tflite2tf.ops.registry import define
from tflite2tf.ops.rules import always
from tflite2tf.ops.traits import (
    Axes,
    Codes,
    NonFinite,
    computing,
    stepping,
)


class VarHandleOptions(NamedTuple):
    container: str = ""
    shared_name: str = ""


def _stored(node: Node) -> Value:
    """The variable that is read. Behind a handle that cannot be followed, only the file's word is left."""
    origin = node.output.origin
    return node.input(0).referent or (Value("", origin.dtype, origin.shape) if origin else Value())


def _read_shape(node: Node, handle: Value) -> Shape:
    """LiteRT fills an output of the declared shape, and takes the variable's own only if none is declared."""
    declared = node.output.origin.shape if node.output.origin else None
    return declared if declared and dims.is_static(declared) else _stored(node).shape


define(
    "VAR_HANDLE",
    "",
    options=VarHandleOptions,
    dtype=always(DType.RESOURCE),
    shape=lambda node: (),
    traits=computing(Axes.OPAQUE, opens_resource=True),
)
define(
    "READ_VARIABLE",
    "handle",
    dtype=lambda node: _stored(node).dtype,
    shape=_read_shape,
    traits=computing(Axes.OWN_RULE, non_finite=NonFinite.MADE),
)
define(
    "ASSIGN_VARIABLE",
    "handle value",
    outputs=0,
    dtype=lambda node: [],
    shape=lambda node, handle, value: [],
    has_effects=True,
    traits=computing(Axes.OWN_RULE, writes_resource=True),
)


class HashtableOptions(NamedTuple):
    table_id: int = 0
    key_dtype: DType = DType.FLOAT32
    value_dtype: DType = DType.FLOAT32


def _find_shape(node: Node, table: Value, keys: Value, default: Value) -> Shape:
    return keys.shape


define(
    "HASHTABLE",
    "",
    options=HashtableOptions,
    dtype=always(DType.RESOURCE),
    shape=lambda node: (),
    traits=computing(Axes.OPAQUE, opens_resource=True),
)
define(
    "HASHTABLE_FIND",
    "table keys default",
    dtype=lambda node: node.input(2).dtype,
    shape=_find_shape,
    traits=stepping(Axes.OWN_RULE, codes=Codes.AS_INTEGERS),
)
define(
    "HASHTABLE_SIZE", "table", dtype=always(DType.INT64), shape=lambda node, table: (1,), traits=stepping(Axes.OPAQUE)
)
define(
    "HASHTABLE_IMPORT",
    "table keys values",
    outputs=0,
    dtype=lambda node: [],
    shape=lambda node, table, keys, values: [],
    has_effects=True,
    traits=stepping(Axes.OPAQUE, codes=Codes.AS_INTEGERS, writes_resource=True),
)
