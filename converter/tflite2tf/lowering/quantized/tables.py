"""The tables that LiteRT fills from float functions, with its precision and order of operations."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tflite2tf.ir import Array, DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.quantized.codes import look_up, scale, tabulated, zero_point
from tflite2tf.lowering.quantized.fixed_point import INT32_MIN, round_half_away, wrap

RealFunction = Callable[[Array], Array]

_SEGMENTS = 512


@cache
def libm(name: str) -> RealFunction:
    """The C library's float32 function, which LiteRT calls too. NumPy's can differ in the last bit, and flip a code."""
    import ctypes

    try:
        function: Any = getattr(ctypes.CDLL(None), name + "f")
        function.argtypes, function.restype = [ctypes.c_float], ctypes.c_float
    except (AttributeError, OSError, TypeError):  # Windows; the next best is the float64 function, rounded
        function = getattr(np, name, None) or getattr(math, name)
    return lambda x: np.array([function(item) for item in x.tolist()], np.float32)


def to_int32(x: Array) -> Array:
    """C's cast on x86, where NaN and whatever is out of range become the least value."""
    return np.where(np.abs(x) < 2.0**31, x, INT32_MIN).astype(np.int64)


def real_values(codes: Array, node: Node) -> Array:
    return scale(node.input(0)) * (codes - zero_point(node.input(0))).astype(np.float32)


def interpolation_table(function: RealFunction, source: tuple[Any, int], target: tuple[Any, int]) -> Array:
    """513 samples for int16, each moved against the error in the middle of its segment.

    `source` and `target` are a scale and a zero point. The scales' NumPy type is the precision.
    """
    real = type(source[0])
    (first, last), (least, most) = (
        [step * real(code - zero) for code in DType.INT16.limits] for step, zero in (source, target)
    )
    step, factor = (last - first) / real(_SEGMENTS), real(2**16) / (most - least)
    points = first + np.arange(_SEGMENTS + 1, dtype=real) * step
    exact = function(points) * factor
    samples = round_half_away(exact[:-1])
    middles = round_half_away(function(points[:-1] + step / real(2)) * factor)
    errors = round_half_away((exact[1:] + samples) / 2) - middles
    table = np.append(samples - round_half_away(errors / 2), round_half_away(function(np.array([last])) * factor))
    return np.nan_to_num(np.clip(table, *DType.INT16.limits)).astype(np.int64)  # type: ignore[no-any-return]


def interpolate(table: Array, codes: Tensor) -> Tensor:
    """LUTLookup for int16 codes."""
    segment = (codes >> 7) + _SEGMENTS // 2
    slope = emit.cast(look_up(np.diff(table).astype(np.int16), segment), DType.INT64)
    base = emit.cast(look_up(table.astype(np.int16), segment), DType.INT64)
    return wrap(base + ((slope * (codes & 127) + 64) >> 7), DType.INT16)


def through_float(node: Node, x: Tensor, function: RealFunction) -> Tensor:
    """LUTPopulate and the lookup, for a float32 function."""
    source, target = ((scale(value), zero_point(value)) for value in (node.input(0), node.output))

    def entries(codes: Array) -> Array:
        steps = round_half_away(function(real_values(codes, node)) * (np.float32(1) / target[0]))
        return np.nan_to_num(np.clip(steps + np.float32(target[1]), *x.dtype.limits)).astype(x.dtype.numpy)  # type: ignore[no-any-return]

    if x.dtype.bits == 8:
        return tabulated(x, entries)
    return emit.cast(interpolate(interpolation_table(function, source, target), emit.cast(x, DType.INT64)), x.dtype)
