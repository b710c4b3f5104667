"""Changes of element type, other than quantization."""

from typing import Any

import numpy as np

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.op_specs import BYTE_TYPES
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.registry import FLOAT32, lowers

_COMPONENTS = {DType.COMPLEX64: DType.FLOAT32, DType.COMPLEX128: DType.FLOAT64}
_JUST_UNDER_HALF = np.nextafter(np.float32(0.5), np.float32(0))
_CARRIERS = {
    DType.BOOL: DType.UINT8,
    DType.UINT16: DType.INT16,
    DType.UINT32: DType.INT32,
    DType.UINT64: DType.INT64,
    DType.COMPLEX64: DType.INT64,
}


def saturating_cast(x: Tensor, dtype: DType) -> Tensor:
    """From float to integer as LiteRT does it, where a NaN is the greatest value."""
    low, high = dtype.limits
    x = x if x.dtype is DType.FLOAT64 else emit.cast(x, DType.FLOAT32)
    # One past the greatest value is a power of two, which a float holds exactly.
    return emit.op("SelectV2", x < float(high + 1), emit.cast(emit.maximum(x, float(low)), dtype), high)


@lowers("CAST", moves_codes=True)
def _cast(node: Node, x: Tensor) -> Tensor:
    target = node.options.out_data_type
    if DType.STRING in (x.dtype, target) or not (x.dtype.is_float or target not in BYTE_TYPES):
        raise UnsupportedError(f"no lowering from {x.dtype} to {target}")
    if x.dtype in _COMPONENTS and target not in _COMPONENTS:
        x = emit.op("Real", x, Tout=_COMPONENTS[x.dtype])
    if target in _COMPONENTS and x.dtype not in _COMPONENTS:
        x = emit.cast(x, _COMPONENTS[target])
    return saturating_cast(x, target) if x.dtype.is_float and target.is_integer else emit.cast(x, target)


def bitcast(x: Tensor, dtype: DType) -> Tensor:
    if dtype is DType.BOOL:
        return emit.cast(bitcast(x, DType.UINT8), dtype)
    x = emit.cast(x, DType.UINT8) if x.dtype is DType.BOOL else x
    return x if x.dtype is dtype else emit.op("Bitcast", x, type=dtype)


def moved(name: str, x: Tensor, *operands: Tensor, **attrs: Any) -> Tensor:
    """An op that only moves elements. Types for which TensorFlow may lack a kernel travel as other integers."""
    carrier = _CARRIERS.get(x.dtype)
    if carrier is None:
        return emit.op(name, x, *operands, **attrs)
    result = emit.op(name, bitcast(x, carrier), *operands, **attrs)
    return emit.shaped(bitcast(result, x.dtype), result.shape)


@lowers("BITCAST", moves_codes=True)
def _bitcast(node: Node, x: Tensor) -> Tensor:
    source, target = node.input(0).dtype, node.output.dtype
    if target is None or source in BYTE_TYPES or target in BYTE_TYPES:
        raise UnsupportedError(f"no lowering from {source} to {target}")
    return bitcast(x, target)


@lowers("DEQUANTIZE")
def _widen(node: Node, x: Tensor) -> Tensor:
    if not x.dtype.is_float:
        raise UnsupportedError(f"its {x.dtype} input has no scale")
    return emit.cast(x, DType.FLOAT32)


@lowers("DENSIFY", moves_codes=True)
def _densify(node: Node, x: Tensor) -> Tensor:
    return x


@lowers("FAKE_QUANT", FLOAT32)
def _fake_quant(node: Node, x: Tensor) -> Tensor:
    """LiteRT's float32 steps, one by one: TensorFlow's op has others, which round values near a tie the other way."""
    options = node.options
    if options.narrow_range or not 2 <= options.num_bits <= 16 or options.min >= options.max:
        raise UnsupportedError(f"{options} is not a range that LiteRT takes")
    least, most, top_code = np.float32(options.min), np.float32(options.max), np.float32(2**options.num_bits - 1)
    step = (most - least) / top_code
    zero_point = np.floor(np.clip(-least / step, 0, top_code) + _JUST_UNDER_HALF)
    low, high = -zero_point * step, (top_code - zero_point) * step
    clamped = emit.minimum(emit.maximum(x, low), high)
    fixed = emit.op("StopGradient", clamped)
    rounded: Tensor = emit.op("Floor", (fixed - low) * (1 / step) + _JUST_UNDER_HALF) * step + low
    return rounded + (clamped - fixed)  # which adds nothing but the gradient of the clamp
