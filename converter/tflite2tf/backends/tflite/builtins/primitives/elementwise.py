"""Arithmetic, comparisons, selection and casts."""

import math
from functools import reduce
from operator import add

import numpy as np

from tflite2tf.backends.tflite.builtins.kernels import TYPES
from tflite2tf.backends.tflite.builtins.scope import builtin, made_by, translates
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Primitive, Tensor

_SAME = {
    "Abs": "ABS", "Add": "ADD", "AddV2": "ADD", "Ceil": "CEIL", "Cos": "COS", "Div": "DIV", "Elu": "ELU",
    "Equal": "EQUAL", "Exp": "EXP", "Floor": "FLOOR", "FloorMod": "FLOOR_MOD", "Greater": "GREATER",
    "GreaterEqual": "GREATER_EQUAL", "Less": "LESS", "LessEqual": "LESS_EQUAL", "Log": "LOG",
    "LogicalAnd": "LOGICAL_AND", "LogicalNot": "LOGICAL_NOT", "LogicalOr": "LOGICAL_OR", "LogSoftmax": "LOG_SOFTMAX",
    "Maximum": "MAXIMUM", "Minimum": "MINIMUM", "Mul": "MUL", "Neg": "NEG", "NotEqual": "NOT_EQUAL", "Pow": "POW",
    "RealDiv": "DIV", "Rint": "ROUND", "Round": "ROUND", "Rsqrt": "RSQRT", "SelectV2": "SELECT_V2",
    "Sigmoid": "LOGISTIC", "Sign": "SIGN", "Sin": "SIN", "Sqrt": "SQRT", "SquaredDifference": "SQUARED_DIFFERENCE",
    "Sub": "SUB", "Tanh": "TANH", "ComplexAbs": "COMPLEX_ABS", "Imag": "IMAG", "Real": "REAL",
}  # fmt: skip


@translates(" ".join(_SAME))
def _same(primitive: Primitive, *operands: Tensor) -> Tensor:
    return builtin(_SAME[primitive.op], *operands)


@translates("Identity Snapshot StopGradient")
def _identity(primitive: Primitive, x: Tensor) -> Tensor:
    return x


@translates("EnsureShape")
def _ensure_shape(primitive: Primitive, x: Tensor, *, shape: object) -> Tensor:
    """No builtin asserts anything, so the shape is taken on trust."""
    return x


@translates("Cast")
def _cast(primitive: Primitive, x: Tensor) -> Tensor:
    dtype = primitive.outputs[0].dtype
    if dtype not in TYPES["CAST"]:
        raise UnsupportedError(f"LiteRT's CAST has no kernel for {dtype}")
    if dtype is DType.INT32 and (place := _place_in_window(x)):
        return place
    return builtin("CAST", x, out_data_type=dtype)


def _place_in_window(x: Tensor) -> Tensor | None:
    """Returns the integers `i`, if `x` is `float(i) + 0.1` from MediaPipe's pooling. They need no quantizing."""
    total = made_by(x, "ADD")
    if total is None:
        return None
    whole, fraction = total.operands
    if fraction.shape != () or fraction.known() != np.float32(0.1):
        return None
    cast = made_by(whole, "CAST")
    return cast.operands[0] if cast and made_by(cast.operands[0], "ARG_MAX") else None


def broadcast_together(*operands: Tensor) -> list[Tensor]:
    """Returns the operands in one shape, for a kernel that does not broadcast."""
    shape = reduce(dims.broadcast, (x.shape for x in operands))
    if dims.is_static(shape):
        target = emit.constant(shape, DType.INT32)
    else:
        target = reduce(lambda a, b: emit.op("BroadcastArgs", a, b), map(emit.shape_of, operands))
    return [emit.op("BroadcastTo", x, target, out_shape=shape) for x in operands]


@translates("Atan2")
def _atan2(primitive: Primitive, y: Tensor, x: Tensor) -> Tensor:
    return builtin("ATAN2", *broadcast_together(y, x))


@translates("Select")
def _select(primitive: Primitive, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """A vector of conditions picks rows."""
    if condition.rank == 1:
        condition = emit.reshape(condition, [-1] + [1] * (x.rank - 1))
    return builtin("SELECT_V2", condition, x, y)


@translates("AddN")
def _add_n(primitive: Primitive, *terms: Tensor) -> Tensor:
    total: Tensor = reduce(add, terms)
    return total


@translates("Square")
def _square(primitive: Primitive, x: Tensor) -> Tensor:
    return x * x


@translates("Reciprocal Inv")
def _reciprocal(primitive: Primitive, x: Tensor) -> Tensor:
    return 1 / x


@translates("FloorDiv")
def _floor_divide(primitive: Primitive, x: Tensor, y: Tensor) -> Tensor:
    """FLOOR_DIV fails on a divisor of 0, even for floats."""
    return emit.op("Floor", x / y) if x.dtype.is_float else builtin("FLOOR_DIV", x, y)


@translates("Mod TruncateMod")
def _truncating_remainder(primitive: Primitive, x: Tensor, y: Tensor) -> Tensor:
    return emit.op("Sign", x) * (emit.op("Abs", x) % emit.op("Abs", y))


@translates("DivNoNan")
def _divide_unless_by_zero(primitive: Primitive, x: Tensor, y: Tensor) -> Tensor:
    return emit.op("SelectV2", emit.op("Equal", y, 0), 0, x / y)


@translates("MulNoNan")
def _multiply_unless_by_zero(primitive: Primitive, x: Tensor, y: Tensor) -> Tensor:
    return emit.op("SelectV2", emit.op("Equal", y, 0), 0, x * y)


@translates("Xdivy Xlogy")
def _zero_where_first_is(primitive: Primitive, x: Tensor, y: Tensor) -> Tensor:
    result = x / y if primitive.op == "Xdivy" else x * emit.op("Log", y)
    return emit.op("SelectV2", emit.op("Equal", x, 0), 0, result)


@translates("ClipByValue")
def _clip(primitive: Primitive, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return emit.maximum(emit.minimum(x, high), low)


@translates("IsNan")
def _is_nan(primitive: Primitive, x: Tensor) -> Tensor:
    return emit.op("NotEqual", x, x)


@translates("IsInf")
def _is_infinite(primitive: Primitive, x: Tensor) -> Tensor:
    return emit.op("Equal", x, math.inf) | emit.op("Equal", x, -math.inf)


@translates("IsFinite")
def _is_finite(primitive: Primitive, x: Tensor) -> Tensor:
    return (x < math.inf) & (x > -math.inf)


@translates("ZerosLike OnesLike")
def _filled_like(primitive: Primitive, x: Tensor) -> Tensor:
    return emit.op("Fill", emit.shape_of(x), emit.constant(primitive.op == "OnesLike", x.dtype), out_shape=x.shape)


@translates("Relu")
def _relu(primitive: Primitive, x: Tensor) -> Tensor:
    return builtin("RELU", x) if x.dtype.is_float else emit.maximum(x, 0)


@translates("Relu6")
def _relu6(primitive: Primitive, x: Tensor) -> Tensor:
    return builtin("RELU6", x) if x.dtype.is_float else emit.clip(x, 0, 6)


@translates("LeakyRelu")
def _leaky_relu(primitive: Primitive, x: Tensor, *, alpha: float) -> Tensor:
    return builtin("LEAKY_RELU", x, alpha=alpha)


@translates("Softmax")
def _softmax(primitive: Primitive, x: Tensor) -> Tensor:
    return builtin("SOFTMAX", x, beta=1.0)


@translates("RandomUniform RandomStandardNormal")
def _random(primitive: Primitive, shape: Tensor, *, seed: int, seed2: int) -> Tensor:
    if primitive.outputs[0].dtype is not DType.FLOAT32:
        raise UnsupportedError(f"LiteRT draws no random {primitive.outputs[0].dtype}")
    op = "RANDOM_UNIFORM" if primitive.op == "RandomUniform" else "RANDOM_STANDARD_NORMAL"
    return builtin(op, emit.cast(shape, DType.INT32), seed=seed, seed2=seed2)
