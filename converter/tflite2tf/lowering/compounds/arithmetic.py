"""Arithmetic and selection."""

import math

import numpy as np

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Primitive, Tensor
from tflite2tf.lowering.compounds.registry import rewrites


@rewrites("BiasAdd")
def _bias_add(primitive: Primitive, x: Tensor, bias: Tensor, *, data_format: str) -> Tensor:
    return x + (bias if data_format == "NHWC" else emit.reshape(bias, [-1] + [1] * (x.rank - 2)))


@rewrites("SquaredDifference")
def _squared_difference(primitive: Primitive, x: Tensor, y: Tensor) -> Tensor:
    return emit.op("Square", x - y)


@rewrites("IsFinite")
def _is_finite(primitive: Primitive, x: Tensor) -> Tensor:
    return emit.op("Abs", x) < math.inf


@rewrites("Select")
def _select(primitive: Primitive, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """A vector picks whole rows."""
    if condition.rank == 1 and x.rank > 1:
        condition = emit.reshape(condition, [-1] + [1] * (x.rank - 1))
    return emit.op("SelectV2", condition, x, y)


@rewrites("MulNoNan")
def _multiply_or_zero(primitive: Primitive, x: Tensor, y: Tensor) -> Tensor:
    return _unless_zero(y, x * y)


@rewrites("DivNoNan")
def _divide_or_zero(primitive: Primitive, x: Tensor, y: Tensor) -> Tensor:
    return _unless_zero(y, x / y)


def _unless_zero(y: Tensor, result: Tensor) -> Tensor:
    """The selection also keeps ONNX Runtime from regrouping this with the next product, which would round otherwise."""
    return emit.op("SelectV2", emit.op("Equal", y, 0), emit.constant(0, result.dtype), result)


@rewrites("NextAfter")
def _next_after(primitive: Primitive, x: Tensor, toward: Tensor) -> Tensor:
    """A step of just over half the gap, which rounding completes."""
    if x.dtype is not DType.FLOAT32:
        raise UnsupportedError(f"TensorFlow's NextAfter is rewritten only for float32, not {x.dtype}")
    step = emit.maximum(emit.op("Abs", x) * (2.0**-24 + 2.0**-47), np.finfo(np.float32).smallest_subnormal)
    return x + step * emit.op("Sign", toward - x)


@rewrites("BroadcastArgs")
def _broadcast_args(primitive: Primitive, a: Tensor, b: Tensor) -> Tensor:
    first, second = aligned_shapes(a, b)
    return emit.op("SelectV2", emit.op("Equal", first, 1), second, first)


def aligned_shapes(a: Tensor, b: Tensor) -> list[Tensor]:
    """Two shapes, the shorter with leading ones."""
    rank = emit.maximum(emit.size(a, 0), emit.size(b, 0))
    return [emit.pad(shape, [(rank - emit.size(shape, 0), 0)], 1) for shape in (a, b)]
