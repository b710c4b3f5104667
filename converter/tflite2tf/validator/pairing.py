"""Pairs an export's values with the original's tensors, by the origin that each value remembers.

Passes may have batched, dequantized or transposed a value, and the same is done here to LiteRT's tensor.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from tflite2tf.ir import Array, Dim, DType, Graph, Node, Shape, Value
from tflite2tf.ir.origins import BatchPosition
from tflite2tf.ops import traits_of
from tflite2tf.ops.rules import replace_dim


def comparable_values(graph: Graph, subgraph: int) -> list[Value]:
    """Returns the operators' results that are tensors of the original too."""
    found: dict[tuple[int, object], Value] = {}
    for node in graph.nodes:
        if node.op == "Const" or _is_second_name(node, graph):
            continue
        for index, value in enumerate(node.outputs):
            origin = value.origin
            if origin is None or origin.subgraph != subgraph or index in traits_of(node).private_outputs:
                continue
            # LiteRT need not copy a result that nothing reads out of its subgraph.
            may_be_stale = node.graphs and not value.readers and value not in graph.outputs
            if value.dtype and not value.dtype.is_handle and not may_be_stale:
                found[origin.tensor, origin.permutation] = value  # of a tensor written twice, only the last is left
    return list(found.values())


def _is_second_name(node: Node, graph: Graph) -> bool:
    """Returns whether it is what dequantizing has left of a QUANTIZE, beside other readers of its operand.

    LiteRT has rounded it anew, but an export may have one tensor for both, and cannot give each its own pin.
    """
    if node.op != "CAST" or node.input(0).dtype is not node.output.dtype or node.output.quantization is None:
        return False
    return len(node.input(0).readers) > 1 or node.input(0) in graph.outputs


def expected_array(value: Value, parts: Sequence[Mapping[int, Array]], rows: int | None) -> Array | None:
    """Returns what the value should hold, from LiteRT's tensors for each part of a batch."""
    origin = value.origin
    if origin is None or any(origin.tensor not in part for part in parts):
        return None
    arrays = [part[origin.tensor] for part in parts]
    array = arrays[0] if origin.batch is None or rows is None else _batched(arrays, origin.batch, rows)
    if array is None:
        return None
    array = in_type_of(value, array)
    return array.transpose(origin.permutation) if origin.permutation else array


def in_type_of(value: Value, array: Array) -> Array:
    """Returns LiteRT's tensor dequantized, or made unsigned, if the value has been."""
    if value.is_quantized and value.dtype is DType.UINT8 and array.dtype == np.int8:
        return np.asarray(array.view(np.uint8) ^ 128)
    if value.quantization is not None and value.dtype is DType.FLOAT32 and array.dtype.kind in "iu":
        return value.quantization.dequantize(array)
    return array


def _batched(arrays: list[Array], position: BatchPosition, rows: int) -> Array | None:
    """Returns the parts as one batch, or None if they differ in a size that they must share."""
    axis, outer, original_rows, is_added = position
    if is_added:
        arrays = [np.expand_dims(array, axis) for array in arrays]
    shape = arrays[0].shape
    if outer == original_rows == 1:  # each row may have its own length
        others = {(*array.shape[:axis], *array.shape[axis + 1 :]) for array in arrays}
        return np.concatenate(arrays, axis) if len(others) == 1 else None
    inner = shape[axis] // (outer * original_rows)
    split = (*shape[:axis], outer, original_rows, inner, *shape[axis + 1 :])
    joined = np.concatenate([array.reshape(split) for array in arrays], axis + 1).take(range(rows), axis + 1)
    return joined.reshape(*shape[:axis], outer * rows * inner, *shape[axis + 1 :])


def batch_size(fed: Value) -> Dim:
    """Returns the rows of an input that has a batch."""
    assert fed.origin and fed.origin.batch and fed.shape
    axis, permutation = fed.origin.batch.axis, fed.origin.permutation
    return fed.shape[permutation.index(axis) if permutation else axis]


def original_shape(fed: Value) -> Shape:
    """Returns an input's shape in the original's layout and batch size."""
    shape, origin = fed.shape, fed.origin
    if not shape or origin is None:
        return shape
    if origin.permutation:
        shape = tuple(shape[origin.permutation.index(axis)] for axis in range(len(shape)))
    if origin.batch is None:
        return shape
    if origin.batch.is_added:
        return replace_dim(shape, origin.batch.axis)
    return replace_dim(shape, origin.batch.axis, origin.batch.original_rows)
