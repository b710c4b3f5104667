"""Placing values at given positions of a larger tensor."""

from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.registry import WIDE_INTEGERS, lowers

# LiteRT copies every type for which it has no case as if it were float32.
_DIAGONAL_TYPES = WIDE_INTEGERS | {DType.FLOAT32, DType.UINT32, DType.INT16, DType.INT8, DType.UINT8}


@lowers("SPARSE_TO_DENSE", moves_codes=True)
def _sparse_to_dense(node: Node, indices: Tensor, shape: Tensor, values: Tensor, default: Tensor) -> Tensor:
    """LiteRT never validates the order of the indices. In both runtimes, the last value for a position stays."""
    shape = emit.cast(shape, indices.dtype)
    return emit.op("SparseToDense", indices, shape, values, emit.scalar(default), validate_indices=False)


@lowers("SCATTER_ND", moves_codes=True)
def _scatter_nd(node: Node, indices: Tensor, updates: Tensor, shape: Tensor) -> Tensor:
    if indices.shape and indices.shape[-1] == 0:  # each update is to the whole, which TensorFlow's op rejects
        total = emit.cast(updates, DType.INT32) if updates.dtype is DType.BOOL else updates
        return emit.cast(emit.reduction("Sum", total, range(indices.rank - 1)), updates.dtype)
    if indices.shape is not None and indices.rank == 1:  # TensorFlow would take each entry for an index of its own
        indices, updates = emit.expand_dims(indices, 0), emit.expand_dims(updates, 0)
    return emit.op("ScatterNd", indices, updates, shape)


@lowers("ONE_HOT", moves_codes=True)
def _one_hot(node: Node, indices: Tensor, *scalars: Tensor) -> Tensor:
    """LiteRT compares only the low 32 bits of an index."""
    return emit.op("OneHot", emit.cast(indices, DType.INT32), *map(emit.scalar, scalars), axis=node.options.axis)


@lowers("MATRIX_DIAG", _DIAGONAL_TYPES, moves_codes=True)
def _matrix_diag(node: Node, diagonal: Tensor) -> Tensor:
    return emit.op("MatrixDiag", diagonal)


@lowers("MATRIX_SET_DIAG", _DIAGONAL_TYPES, moves_codes=True)
def _matrix_set_diag(node: Node, x: Tensor, diagonal: Tensor) -> Tensor:
    return emit.op("MatrixSetDiag", x, diagonal)
