"""A dense array in a tensor's sparse layout: the same levels and blocks, with the entries that it needs now."""

from copy import copy
from typing import Any

import numpy as np

from tflite2tf.ir import Array
from tflite2tf_schema.tflite import bindings, items

_KINDS = bindings.SparseIndexVector
_VECTORS = (
    (_KINDS.Uint8Vector, bindings.Uint8VectorT, np.uint8),
    (_KINDS.Uint16Vector, bindings.Uint16VectorT, np.uint16),
    (_KINDS.Int32Vector, bindings.Int32VectorT, np.int32),
)


def sparsified(dense: Array, sparsity: Any) -> tuple[Array, Any]:
    """The values to store, and the table that says where they lie."""
    order, block_map, result = items(sparsity.traversalOrder), items(sparsity.blockMap), copy(sparsity)
    result.dimMetadata = levels = [copy(level) for level in sparsity.dimMetadata]
    blocks = {axis: levels[order.index(dense.ndim + block)].denseSize for block, axis in enumerate(block_map)}
    split = [
        size for axis, whole in enumerate(dense.shape) for size in (whole // blocks.get(axis, 1), blocks.get(axis, 1))
    ]
    axes = [*range(0, len(split), 2), *(2 * axis + 1 for axis in block_map)]
    unblocked = [axis for axis in range(len(split)) if axis not in axes]
    # Each level takes the axis after the first, and leaves the entries that it keeps on the first.
    entries = dense.reshape(split).transpose([*(axes[level] for level in order), *unblocked])[None]
    for level in levels:
        is_kept: Any = np.ones(entries.shape[:2], bool)
        if level.format != bindings.DimensionType.DENSE:
            is_kept = entries.astype(bool).any(axis=tuple(range(2, entries.ndim)))
            level.arraySegmentsType, level.arraySegments = _vector(np.cumsum([0, *is_kept.sum(axis=1)]))
            level.arrayIndicesType, level.arrayIndices = _vector(is_kept.nonzero()[1])
        entries = entries[is_kept]
    return entries.ravel(), result


def _vector(numbers: Array) -> tuple[int, Any]:
    kind, table, dtype = next(entry for entry in _VECTORS if numbers.max(initial=0) <= np.iinfo(entry[2]).max)
    return kind, table(numbers.astype(dtype))
