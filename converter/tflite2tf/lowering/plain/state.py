"""Resource variables and hash tables. Handles are resolved at conversion time, and emit nothing."""

import hashlib
from typing import Any

from tflite2tf.errors import ShapeError, UnsupportedError
from tflite2tf.ir import Node, Value, dims
from tflite2tf.ir.dims import format_shape
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor, current
from tflite2tf.lowering.lowerer import Lowerer, stand_in
from tflite2tf.lowering.registry import lowers
from tflite2tf.text.quoting import quoted


def _referent(node: Node) -> Value:
    referent = node.input(0).referent
    if referent is None:
        raise UnsupportedError("which resource its handle points to is not known until the model runs")
    return referent


@lowers("VAR_HANDLE HASHTABLE")
def _handle(node: Node) -> Tensor:
    return stand_in(node.output)


@lowers("READ_VARIABLE", moves_codes=True, with_lowerer=True)
def _read_variable(lowerer: Lowerer, node: Node, handle: Tensor) -> Tensor:
    variable = _referent(node)
    if variable not in lowerer.state:
        raise UnsupportedError(f"nothing assigns the variable {quoted(variable.name)} before this reads it")
    stored, shape = lowerer.state[variable], node.output.shape
    if not dims.is_static(shape) or stored.shape == shape:
        return stored
    if stored.shape is not None and dims.conflict(dims.product(stored.shape), dims.product(shape)):
        raise UnsupportedError(f"it reads {format_shape(shape)} from a variable of {format_shape(stored.shape)}")
    return emit.reshape(stored, shape)


@lowers("ASSIGN_VARIABLE", moves_codes=True, with_lowerer=True)
def _assign_variable(lowerer: Lowerer, node: Node, handle: Tensor, value: Tensor) -> list[Tensor]:
    lowerer.state[_referent(node)] = value
    return []


@lowers("CALL_ONCE")
def _call_once(node: Node) -> list[Tensor]:
    return []  # its subgraph is lowered once for the whole export, into the initial state


@lowers("HASHTABLE_IMPORT", with_lowerer=True)
def _import_table(lowerer: Lowerer, node: Node, table: Tensor, keys: Tensor, values: Tensor) -> list[Tensor]:
    """LiteRT fills a table once and ignores later imports, so the export fills it when it is loaded."""
    if _referent(node) in lowerer.tables:
        return []
    key_data, value_data = keys.known(), values.known()
    if current().parent is not None or key_data is None or value_data is None:
        raise UnsupportedError("a table is filled inside control flow, or from values that are not constants")
    if key_data.size != value_data.size:
        raise ShapeError(f"it has {key_data.size} keys, but {value_data.size} values")
    entries: dict[Any, Any] = {}
    for key, value in zip(key_data.ravel().tolist(), value_data.ravel().tolist()):
        entries.setdefault(key, value)  # the first of two equal keys wins
    # Tables of one name are shared across a process, so the name must stand for the contents.
    name = "table_" + hashlib.sha256(repr(entries).encode()).hexdigest()[:16]
    handle = emit.op("HashTableV2", shared_name=name, key_dtype=keys.dtype, value_dtype=values.dtype, out_shape=())
    contents = emit.constant(list(entries), keys.dtype), emit.constant(list(entries.values()), values.dtype)
    lowerer.initializers.append(emit.node("LookupTableImportV2", handle, *contents))
    lowerer.tables[_referent(node)] = handle
    return []


def _table(lowerer: Lowerer, node: Node) -> Tensor:
    if _referent(node) not in lowerer.tables:
        raise UnsupportedError("nothing fills its table before this reads it")
    return lowerer.tables[_referent(node)]


@lowers("HASHTABLE_FIND", with_lowerer=True)
def _find(lowerer: Lowerer, node: Node, table: Tensor, keys: Tensor, default: Tensor) -> Tensor:
    first_default = emit.gather(emit.flatten(default), emit.constant(0))
    return emit.op("LookupTableFindV2", _table(lowerer, node), keys, first_default)


@lowers("HASHTABLE_SIZE", with_lowerer=True)
def _table_size(lowerer: Lowerer, node: Node, table: Tensor) -> Tensor:
    return emit.reshape(emit.op("LookupTableSizeV2", _table(lowerer, node), out_shape=()), [1])
