"""LiteRT's tensors as the export should have them, after passes have batched, dequantized or transposed it."""

from collections.abc import Mapping, Sequence

import numpy as np

from tflite2tf.ir import Array, Dim, Graph, Node, Shape, Value
from tflite2tf.ir.origins import BatchPosition
from tflite2tf.ops import traits_of
from tflite2tf.ops.rules import replace_dim
from tflite2tf.validator.variants import real_values


def comparable_values(graph: Graph, subgraph: int) -> list[Value]:
    """The op outputs that are tensors of the original too."""
    found: dict[tuple[int, object], Value] = {}
    readers = graph.consumers()
    read = {*readers, *graph.outputs}
    for node in graph.nodes:
        if _is_second_name(node, readers, graph):
            continue
        for index, value in enumerate(node.outputs if node.op != "Const" else ()):
            origin = value.origin
            if origin is None or origin.subgraph != subgraph or index in traits_of(node).private_outputs:
                continue
            may_be_stale = bool(node.graphs) and value not in read  # LiteRT need not copy it out of the subgraph
            if value.dtype and not value.dtype.is_handle and not may_be_stale:
                found[origin.tensor, origin.permutation] = value  # of a tensor written twice, only the last is left
    return list(found.values())


def _is_second_name(node: Node, readers: Mapping[Value, list[Node]], graph: Graph) -> bool:
    """Returns whether it is what dequantizing has left of a QUANTIZE, beside other readers of its operand.

    LiteRT has rounded it anew, but an export may have one tensor for both, and cannot give each its own pin.
    """
    if node.op != "CAST" or node.input(0).dtype is not node.output.dtype or node.output.quantization is None:
        return False
    return len(readers[node.input(0)]) > 1 or node.input(0) in graph.outputs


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
    if array is None:
        return None
    array = real_values(value, array)
    return array.transpose(origin.permutation) if origin.permutation else array


def _batched(arrays: list[Array], position: BatchPosition, rows: int) -> Array | None:
    """None if the rows differ in a size that they must share."""
    axis, outer, original_rows, is_added = position
    arrays = [np.expand_dims(array, axis) for array in arrays] if is_added else arrays
    shape = arrays[0].shape
    if outer == original_rows == 1:  # each row may have its own length
        others = {(*array.shape[:axis], *array.shape[axis + 1 :]) for array in arrays}
        return np.concatenate(arrays, axis) if len(others) == 1 else None
    inner = shape[axis] // (outer * original_rows)
    split = (*shape[:axis], outer, original_rows, inner, *shape[axis + 1 :])
    joined = np.concatenate([array.reshape(split) for array in arrays], axis + 1).take(range(rows), axis + 1)
    return joined.reshape(*shape[:axis], outer * rows * inner, *shape[axis + 1 :])


def original_shape(fed: Value) -> Shape:
    """An input's shape in the original's layout and batch size."""
    shape, origin = fed.shape, fed.origin
    if shape and origin and origin.permutation:
        shape = tuple(shape[origin.permutation.index(axis)] for axis in range(len(shape)))
    if shape and origin and (batch := origin.batch):
        shape = (
            replace_dim(shape, batch.axis) if batch.is_added else replace_dim(shape, batch.axis, batch.original_rows)
        )
    return shape
