"""LiteRT's tensors as the export should have them, after passes have batched, dequantized or transposed it."""

from collections.abc import Mapping, Sequence

import numpy as np

from tflite2tf.ir import Array, Dim, Graph, Value
from tflite2tf.ir.graph import BatchPosition
from tflite2tf.ops import traits_of
from tflite2tf.validator.variants import real_values


def comparable_values(graph: Graph, subgraph: int) -> list[Value]:
    """The op outputs that are tensors of the original too."""
    found: dict[tuple[int, object], Value] = {}
    for node in graph.nodes:
        for index, value in enumerate(node.outputs if node.op != "Const" else ()):
            origin = value.origin
            if origin is None or origin.subgraph != subgraph or index in traits_of(node).private_outputs:
                continue
            if value.dtype and not value.dtype.is_handle:
                found[origin.tensor, origin.permutation] = value  # of a tensor written twice, only the last is left
    return list(found.values())


def batch_size(value: Value) -> Dim:
    """Of an input that has the rows of a batch."""
    assert value.origin and value.origin.batch and value.shape
    axis, permutation = value.origin.batch.axis, value.origin.permutation
    return value.shape[permutation.index(axis) if permutation else axis]


def expected(value: Value, parts: Sequence[Mapping[int, Array]], rows: int | None) -> Array | None:
    origin = value.origin
    if origin is None or any(origin.tensor not in part for part in parts):
        return None
    arrays = [part[origin.tensor] for part in parts]
    array = arrays[0] if origin.batch is None or rows is None else _batched(arrays, origin.batch, rows)
    array = real_values(value, array)
    return array.transpose(origin.permutation) if origin.permutation else array


def _batched(arrays: list[Array], position: BatchPosition, rows: int) -> Array:
    (axis, outer, original_rows), shape = position, arrays[0].shape
    inner = shape[axis] // (outer * original_rows)
    split = (*shape[:axis], outer, original_rows, inner, *shape[axis + 1 :])
    joined = np.concatenate([array.reshape(split) for array in arrays], axis + 1).take(range(rows), axis + 1)
    return joined.reshape(*shape[:axis], outer * rows * inner, *shape[axis + 1 :])
