"""A tensor's quantization parameters."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tflite2tf.errors import InvalidModelError
from tflite2tf.ir import Array, DType, Quantization
from tflite2tf_schema.tflite import bindings, enum_names, items


def read_quantization(
    table: Any, dtype: DType, shape: tuple[int, ...], tensor_data: Callable[[int], Array]
) -> Quantization | None:
    if table is None:
        return None
    if table.detailsType == bindings.QuantizationDetails.BlockwiseQuantization and table.details is not None:
        return _blockwise(table.details, dtype, shape, tensor_data)
    if table.detailsType:
        scheme = enum_names("QuantizationDetails").get(table.detailsType, f"quantization {table.detailsType}")
        return Quantization(dtype, np.ones(1, np.float32), np.zeros(1, np.int64), unreadable=scheme)
    if table.scale is None or not len(table.scale):
        return None  # at most a calibration range
    scale, zero_point = table.scale, table.zeroPoint
    if zero_point is None or len(zero_point) not in (1, len(scale)):
        raise InvalidModelError(f"it has {len(scale)} scales, but {len(items(zero_point))} zero points")
    if not all(-(2**31) <= point < 2**31 for point in _extremes(zero_point)):
        raise InvalidModelError("it has a zero point that does not fit 32 bits")
    # Old converters left the filter's axis on its bias, which has only one.
    axis = table.quantizedDimension if len(shape) > 1 and len(scale) > 1 else 0
    if len(scale) > 1 and not (0 <= axis < len(shape) and shape[axis] == len(scale)):
        raise InvalidModelError(f"it has {len(scale)} scales for axis {axis} of the shape {list(shape)}")
    return Quantization(
        dtype, scale, zero_point if len(zero_point) == len(scale) else zero_point.repeat(len(scale)), axis
    )


def _extremes(numbers: Array) -> list[int]:
    return numbers.tolist() if len(numbers) == 1 else [numbers.min(), numbers.max()]


def _blockwise(details: Any, dtype: DType, shape: tuple[int, ...], tensor_data: Callable[[int], Array]) -> Quantization:
    nd_block = tuple(items(details.blockShape))
    block = nd_block or (1,) * (len(shape) - 1) + (details.blockSize,)
    if len(block) != len(shape) or min(block) <= 0:
        raise InvalidModelError(f"blocks of {list(block)} do not fit the shape {list(shape)}")
    blocks = tuple(-(-size // step) for size, step in zip(shape, block))
    scale = tensor_data(details.scales)
    zero_point = np.broadcast_to(np.int8(0), scale.shape) if details.zeroPoints < 0 else tensor_data(details.zeroPoints)
    if not (nd_block and _broadcasts(scale, blocks) and _broadcasts(zero_point, blocks)):
        if not scale.size == zero_point.size == math.prod(blocks):
            raise InvalidModelError(
                f"it has {scale.size} scales and {zero_point.size} zero points for {list(blocks)} blocks"
            )
        scale, zero_point = scale.reshape(blocks), zero_point.reshape(blocks)
    return Quantization(dtype, scale, zero_point, block_shape=block, has_nd_blocks=bool(nd_block))


def _broadcasts(entries: Array, blocks: tuple[int, ...]) -> bool:
    return entries.ndim == len(blocks) and all(size in (1, count) for size, count in zip(entries.shape, blocks))
