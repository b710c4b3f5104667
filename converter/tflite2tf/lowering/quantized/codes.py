"""A quantized tensor's codes: their scale, their range, and the way in and out of wide arithmetic."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tflite2tf.ir import Array, DType, Node, Value
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor, current
from tflite2tf.lowering.quantized.fixed_point import Int64, round_half_away
from tflite2tf.lowering.registry import no_exact_lowering
from tflite2tf.ops.activation import fused_bounds
from tflite2tf.text.quoting import quoted

EIGHT_BIT = frozenset({DType.UINT8, DType.INT8})
CODES = EIGHT_BIT | {DType.INT16}


def _per_tensor(value: Value) -> tuple[np.float32, int]:
    quantization = value.quantization
    if quantization is None or not quantization.is_per_tensor:
        raise no_exact_lowering(f"{quoted(value.name)}, which does not have one scale")
    return np.float32(quantization.scale.flat[0]), int(quantization.zero_point.flat[0])


def scale(value: Value) -> np.float32:
    """Arithmetic on it stays in float32, as C's does; use `float()` where the kernel casts to double."""
    found = _per_tensor(value)[0]
    if not 0 < found < np.inf:
        raise no_exact_lowering(f"{quoted(value.name)}, whose scale is {found}")
    return found


def operand_scale(value: Value) -> np.float32:
    """A scale that nothing is divided by, so it may be 0, which the converter gives to an int16 tensor of zeros."""
    return np.float32(0) if _per_tensor(value)[0] == 0 else scale(value)


def zero_point(value: Value) -> int:
    found = _per_tensor(value)[1]
    if abs(found) > 2 ** max(storage(value).bits, 8):  # LiteRT's int32 arithmetic would overflow
        raise no_exact_lowering(f"{quoted(value.name)}, whose zero point is {found}")
    return found


def storage(value: Value) -> DType:
    assert value.dtype is not None
    return value.dtype


def code_range(value: Value, low: float = -np.inf, high: float = np.inf) -> tuple[int, int]:
    """The codes between two real bounds."""
    least, most = storage(value).limits

    def code(bound: float) -> int:
        steps = np.clip(np.float32(bound) / scale(value), -(2.0**32), 2.0**32)
        return zero_point(value) + int(round_half_away(steps))

    return least if low == -np.inf else max(least, code(low)), most if high == np.inf else min(most, code(high))


def activation_range(node: Node) -> tuple[int, int]:
    """The codes that the output's type and the fused activation leave."""
    return code_range(node.output, *fused_bounds(node))


def clamp_codes(x: Tensor, bounds: tuple[int, int]) -> Tensor:
    """In their own type, and only by the bounds that are inside it."""
    (least, most), (low, high) = x.dtype.limits, bounds
    x = x if low <= least else emit.maximum(x, min(low, most))
    return x if high >= most else emit.minimum(x, max(high, least))


def offset_free(codes: Int64, value: Value) -> Int64:
    """Codes that are already wide, less their zero point."""
    return codes - zero_point(value) if zero_point(value) else codes


def centered(x: Tensor, value: Value, dtype: DType = DType.INT64) -> Tensor:
    """The codes less their zero point, in a type that holds them."""
    return offset_free(emit.cast(x, dtype), value)


def to_codes(x: Int64, node: Node, bounds: tuple[int, int] | None = None) -> Int64:
    """The reverse for a node's output: adds the zero point, clamps to `bounds` or the activation's, and narrows."""
    offset, dtype = zero_point(node.output), storage(node.output)
    clamped = emit.clip(x + offset if offset else x, *(bounds or activation_range(node)))
    return emit.cast(clamped, dtype) if isinstance(clamped, Tensor) else clamped.astype(dtype.numpy)


def tabulated(x: Tensor, function: Callable[[Array], Array]) -> Tensor:
    """Any function of 8-bit or 16-bit codes, as a table. It gets every code, as int64, and gives the final values."""
    unsigned = DType.UINT8 if x.dtype.bits == 8 else DType.UINT16
    every_code = np.arange(2**x.dtype.bits, dtype=unsigned.numpy).view(x.dtype.numpy)
    positions = x if x.dtype is unsigned else emit.op("Bitcast", x, type=unsigned, out_shape=x.shape)
    return look_up(function(every_code.astype(np.int64)), emit.cast(positions, DType.INT32))


def mapped(x: Tensor, function: Callable[[Any], Any]) -> Tensor:
    """A function that takes codes as an int64 array or tensor: a table for 8 bits, and its ops for more."""
    return tabulated(x, function) if x.dtype.bits == 8 else function(emit.cast(x, DType.INT64))


def look_up(table: Array, positions: Int64) -> Int64:
    """Entries of a table, which the export holds once however many nodes use it."""
    if not isinstance(positions, Tensor):
        return table[positions]
    root, key = current().root, ("table", table.dtype, table.tobytes())
    if key not in root.shared:
        root.shared[key] = root.literal(table)
    return emit.gather(root.shared[key], positions)
