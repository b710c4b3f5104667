"""Looking rows up in a table."""

from typing import NamedTuple

from tflite2tf.errors import ShapeError
from tflite2tf.ir import DType, Node, Shape, Value, dims
from tflite2tf.ops.registry import add_traits, define, define_integer_kernel
from tflite2tf.ops.rules import always, declared, describe, ranked, sizes
from tflite2tf.ops.traits import (
    Axes,
    Codes,
    Lookup,
    Parameters,
    Scaling,
    computing,
    moving,
    stepping,
)


def _rows(leading: Shape, table: Value, least_rank: int) -> Shape:
    if table.shape is not None and len(table.shape) < least_rank:
        raise ShapeError(f"{describe(table, 'table')} needs rank {least_rank} or more")
    return None if leading is None or table.shape is None else (*leading, *table.shape[1:])


def _embedding_dtype(node: Node) -> DType | None:
    """A float output is what asks for the rows to be dequantized."""
    wanted = declared(node.output)
    return wanted if wanted in (DType.FLOAT32, DType.FLOAT16) else node.input(1).dtype


def _embedding_shape(node: Node, ids: Value, table: Value) -> Shape:
    return _rows(ranked(ids, 1, "ids"), table, 2)


define(
    "EMBEDDING_LOOKUP",
    "ids table",
    dtype=_embedding_dtype,
    shape=_embedding_shape,
    traits=moving(Axes.OWN_RULE, lookup=Lookup(table=1, indices=0), parameters=Parameters.WEIGHTS),
)


class EmbeddingLookupSparseOptions(NamedTuple):
    combiner: str = "SUM"


def _sparse_shape(node: Node, ids: Value, indices: Value, dense_shape: Value, weights: Value, table: Value) -> Shape:
    count, rank = ranked(indices, 2, "indices")
    for value, operand in ((ids, "ids"), (weights, "weights")):
        dims.unify(count, ranked(value, 1, operand)[0], f"the numbers of indices and {operand}")
    if dims.unify(rank, ranked(dense_shape, 1, "dense_shape")[0], "the lengths of an index and dense_shape") == 0:
        raise ShapeError("dense_shape is empty")
    dense = sizes(dense_shape, "dense_shape")
    return _rows(dense and dense[:-1], table, 2)


define(
    "EMBEDDING_LOOKUP_SPARSE",
    "ids indices dense_shape weights table",
    options=EmbeddingLookupSparseOptions,
    dtype=always(DType.FLOAT32),
    shape=_sparse_shape,
    traits=computing(Axes.OPAQUE, parameters=Parameters.WEIGHTS),
)


def _hashtable_shapes(node: Node, queries: Value, keys: Value, table: Value) -> list[Shape]:
    hits = ranked(queries, 1, "lookups")
    dims.unify(ranked(keys, 1, "keys")[0], table.shape[0] if table.shape else None, "the numbers of keys and rows")
    return [_rows(hits, table, 1), hits]


define(
    "HASHTABLE_LOOKUP",
    "lookups keys table",
    outputs=2,
    dtype=lambda node: [node.input(2).dtype, DType.UINT8],
    shape=_hashtable_shapes,
    traits=stepping(Axes.OPAQUE, codes=Codes.AS_SYMMETRIC),
)

define_integer_kernel("EMBEDDING_LOOKUP", Scaling.SHARED, has_int16=False)
add_traits("EMBEDDING_LOOKUP", hybrid_weights=(1,))
