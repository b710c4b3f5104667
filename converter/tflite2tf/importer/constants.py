"""From stored bytes to arrays: packed integers, strings and sparse tensors."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from tflite2tf.errors import InvalidModelError
from tflite2tf.ir import Array, Constant, DType
from tflite2tf.ir.dims import format_shape
from tflite2tf_schema.tflite import bindings, items


def read_constant(raw: Array, dtype: DType, shape: tuple[int, ...], sparsity: Any, place: str) -> Constant:
    """Checks the size now, and leaves the decoding until someone asks for the data."""
    count = math.prod(shape)
    if dtype.is_handle:
        raise InvalidModelError(f"a {dtype} tensor cannot be a constant")
    if dtype is not DType.STRING and sparsity is None and len(raw) * 8 < count * dtype.bits:
        needed = -(-count * dtype.bits // 8)
        raise InvalidModelError(f"its buffer has {len(raw)} bytes, but {dtype}{format_shape(shape)} needs {needed}")

    def load() -> Array:
        try:
            if count == 0:
                return np.zeros(shape, dtype.numpy)
            if dtype is DType.STRING:
                return _strings(raw, count).reshape(shape)
            if sparsity is not None:
                return _densify(_elements(raw, dtype, len(raw) * 8 // dtype.bits), shape, sparsity)
            return _elements(raw, dtype, count).reshape(shape)
        except (ValueError, IndexError, AttributeError, TypeError, ZeroDivisionError) as error:
            raise InvalidModelError(f"{place}: its data is damaged ({error})") from error

    return Constant(dtype, shape, load)


def _elements(raw: Array, dtype: DType, count: int) -> Array:
    bits = dtype.bits
    if dtype is DType.BOOL:
        return np.asarray(raw[:count] != 0)
    if bits >= 8:
        return raw[: count * bits // 8].view(dtype.numpy)
    # Low bits come first. Each value is moved to the top of a byte, so that the shift down extends its sign.
    to_top = np.arange(8 - bits, -1, -bits, dtype=np.uint8)
    codes = np.empty((len(raw), len(to_top)), np.uint8)
    for place, shift in enumerate(to_top):
        np.left_shift(raw, shift, out=codes[:, place])
    values = codes.view(dtype.numpy).ravel()[:count]
    values >>= 8 - bits
    return values


def _strings(raw: Array, count: int) -> Array:
    """An int32 count, then count + 1 offsets from the start of the buffer, then the bytes."""
    stored, *offsets = raw[: 4 * (count + 2)].view(np.int32).tolist()
    if stored != count or len(offsets) != count + 1:
        raise ValueError(f"it holds {stored} strings, but its shape needs {count}")
    if offsets != sorted(offsets) or offsets[0] < 0 or offsets[-1] > len(raw):
        raise ValueError("a string lies outside its buffer")
    return np.fromiter((raw[start:end].tobytes() for start, end in pairwise(offsets)), object, count)


def _densify(values: Array, shape: tuple[int, ...], sparsity: Any) -> Array:
    """Walks the levels in traversal order, keeping the dense position of every entry of the current level."""
    order, block_map, levels = items(sparsity.traversalOrder), items(sparsity.blockMap), items(sparsity.dimMetadata)
    rank = len(shape)
    if sorted(order) != list(range(rank + len(block_map))) or len(levels) != len(order):
        raise ValueError("its sparsity levels do not match its rank")
    extents, steps = list(shape), [math.prod(shape[axis + 1 :]) for axis in range(rank)]
    for block, axis in enumerate(block_map):
        size = levels[order.index(rank + block)].denseSize
        extents.append(size)
        steps.append(steps[axis])
        extents[axis] //= size
        steps[axis] *= size

    positions = np.zeros(1, np.int64)
    for axis, level in zip(order, levels):
        if level.format == bindings.DimensionType.DENSE:
            if level.denseSize != extents[axis] or len(positions) * extents[axis] > math.prod(shape):
                raise ValueError(f"a dense level has size {level.denseSize}, but its axis has {extents[axis]}")
            positions = (positions[:, None] + np.arange(extents[axis]) * steps[axis]).ravel()
            continue
        segments = np.asarray(level.arraySegments.values, np.int64)
        indices = np.asarray(level.arrayIndices.values if segments[-1] else (), np.int64)
        if segments[0] or segments[-1] != len(indices) or (np.diff(segments) < 0).any():
            raise ValueError("its sparse segments do not match its indices")
        if ((indices < 0) | (indices >= extents[axis])).any():
            raise ValueError("a sparse index is out of range")
        positions = np.repeat(positions, np.diff(segments)) + indices * steps[axis]
    dense = np.zeros(math.prod(shape), values.dtype)
    dense[positions] = values[: len(positions)]
    return dense.reshape(shape)
