"""Primitives that sum, multiply or search along axes."""

import numpy as np

from tflite2tf.backends.keras.primitives.registry import translates
from tflite2tf.backends.keras.primitives.translator import Translator
from tflite2tf.backends.keras.vocabulary import indexed_along, ops
from tflite2tf.codegen.expressions import Code, operation, unless_default
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Constant, DType
from tflite2tf.lowering.builder.scope import Primitive, Tensor


@translates("Sum Prod Mean Max Min Any All")
def _reduce(t: Translator, primitive: Primitive, x: Tensor, axes_operand: Tensor) -> Code:
    axes = tuple(t.constants(axes_operand))
    if not axes:
        return t(x)
    if primitive.op == "Mean" and x.dtype.is_integer:
        raise UnsupportedError("keras.ops has nothing for TensorFlow's Mean of integers")
    settings = unless_default(keepdims=(bool(primitive.attrs.get("keep_dims")), False))
    result = ops(primitive.op.lower(), t(x), axis=axes if len(axes) > 1 else axes[0], **settings)
    return t.cast(result, x) if x.dtype.is_integer and x.dtype.bits < 32 else result


@translates("ArgMax ArgMin")
def _search(t: Translator, primitive: Primitive, x: Tensor, axis: Tensor) -> Code:
    values = ops("cast", t(x), "int32") if x.dtype is DType.BOOL else t(x)
    return ops(primitive.op.lower(), values, axis=t.constants(axis)[0])


@translates("Cumsum Cumprod")
def _scan(t: Translator, primitive: Primitive, x: Tensor, axis_operand: Tensor) -> Code:
    axis = t.constants(axis_operand)[0] % x.rank
    is_reversed = primitive.attrs.get("reverse")
    terms = t.let(ops("flip", t(x), axis)) if is_reversed else t(x)
    if primitive.attrs.get("exclusive"):
        # Shifts the terms by one place, and begins with one that changes nothing.
        pairs = [(1, 0) if other == axis else (0, 0) for other in range(x.rank)]
        padded = t.let(ops("pad", terms, pairs, constant_values=1 if primitive.op == "Cumprod" else 0))
        terms = t.let(indexed_along(padded, axis, slice(-1), x.rank))
    totals = ops(primitive.op.lower(), terms, axis=axis)
    return ops("flip", totals, axis) if is_reversed else totals


@translates("TopKV2")
def _top_k(t: Translator, primitive: Primitive, x: Tensor, k: Tensor) -> tuple[Code, Code]:
    """Writes a stable sort, since PyTorch's `top_k` orders equal values as it likes."""
    descending = ops("negative", t(x)) if x.dtype.is_float else ops("subtract", -1, ops("cast", t(x), "int32"))
    order = t.let(ops("argsort", t.let(descending), axis=-1))
    indices = t.let(indexed_along(order, x.rank - 1, slice(t.integers(k)[0]), x.rank))
    return ops("take_along_axis", t(x), indices, axis=-1), indices


@translates("Softmax LogSoftmax")
def _softmax(t: Translator, primitive: Primitive, x: Tensor) -> Code:
    return ops("softmax" if primitive.op == "Softmax" else "log_softmax", t(x))


@translates("MatMul BatchMatMulV2")
def _matmul(t: Translator, primitive: Primitive, a: Tensor, b: Tensor) -> Code:
    flags = ("transpose_a", "transpose_b") if primitive.op == "MatMul" else ("adj_x", "adj_y")
    left, right = (
        t.let(ops("swapaxes", t(x), -1, -2)) if primitive.attrs.get(flag) else t(x) for x, flag in zip((a, b), flags)
    )
    if not a.dtype.is_integer:
        return ops("matmul", left, right)
    # On PyTorch, Keras multiplies matrices of integers as floats.
    rows = t.let(ops("expand_dims", left, -1))
    columns = t.let(ops("expand_dims", right, -3))
    return ops("sum", t.let(ops("multiply", rows, columns)), axis=-2)


@translates("LRN")
def _local_response_normalization(t: Translator, primitive: Primitive, x: Tensor) -> Code:
    attrs = primitive.attrs
    channels = x.dims[-1]
    if not isinstance(channels, int):
        raise UnsupportedError("a number of channels that is not fixed")
    is_near = np.abs(np.subtract.outer(np.arange(channels), np.arange(channels))) <= attrs["depth_radius"]
    sums = t.let(ops("matmul", ops("square", t(x)), t.arrays.constant(Constant.of(is_near, DType.FLOAT32), "window")))
    base = t.let(operation("{} + {} * {}", float(attrs["bias"]), float(attrs["alpha"]), sums))
    return ops("multiply", t(x), ops("power", base, -float(attrs["beta"])))
