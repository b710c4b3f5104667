"""Arithmetic, comparisons and activations."""

import math
from functools import reduce

from tflite2tf.backends.onnx.graph.build import cast, clip, lone_number, onnx
from tflite2tf.backends.onnx.primitives.registry import translates
from tflite2tf.ir import DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Primitive, Tensor

_SAME_NAME = """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseAnd BitwiseOr BitwiseXor Cos Cosh Div Elu Equal Erf Exp
    Greater IsInf Less Log Mul Neg Pow Reciprocal Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Tan Tanh"""
_DIRECT = {name: name for name in _SAME_NAME.split()} | {
    "GreaterEqual": "GreaterOrEqual",
    "Inv": "Reciprocal",
    "Invert": "BitwiseNot",
    "IsNan": "IsNaN",
    "LessEqual": "LessOrEqual",
    "LogicalAnd": "And",
    "LogicalNot": "Not",
    "LogicalOr": "Or",
    "RealDiv": "Div",
    "SelectV2": "Where",
}


@translates(" ".join(_DIRECT))
def _direct(primitive: Primitive, *operands: Tensor) -> Tensor:
    return onnx(_DIRECT[primitive.op], *operands)


@translates("Identity StopGradient Snapshot DeepCopy")
def _identity(primitive: Primitive, x: Tensor) -> Tensor:
    return x


@translates("EnsureShape")
def _ensure_shape(primitive: Primitive, x: Tensor, *, shape: object) -> Tensor:
    return x


@translates("Cast")
def _cast(primitive: Primitive, x: Tensor) -> Tensor:
    return cast(x, primitive.outputs[0].dtype)


@translates("Add AddV2 AddN")
def _add(primitive: Primitive, *terms: Tensor) -> Tensor:
    return reduce(lambda a, b: onnx("StringConcat" if a.dtype is DType.STRING else "Add", a, b), terms)


@translates("Ceil Floor Rint Round")
def _round(primitive: Primitive, x: Tensor) -> Tensor:
    return x if x.dtype.is_integer else onnx(primitive.op.replace("Rint", "Round"), x)


@translates("Maximum Minimum")
def _extremum(primitive: Primitive, x: Tensor, y: Tensor) -> Tensor:
    bound = lone_number(y) if x.dtype is DType.FLOAT32 else None
    if bound is None or math.isinf(bound):
        return onnx(primitive.op[:3], x, y)
    return clip(x, bound, math.inf) if primitive.op == "Maximum" else clip(x, -math.inf, bound)


@translates("ClipByValue")
def _clip(primitive: Primitive, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    bounds = [lone_number(bound) for bound in (low, high)]
    if bounds[0] is None or bounds[1] is None or bounds[0] > bounds[1]:
        return emit.maximum(emit.minimum(x, high), low)
    return clip(x, bounds[0], bounds[1])


@translates("Relu Relu6")
def _relu(primitive: Primitive, x: Tensor) -> Tensor:
    high = 6 if primitive.op == "Relu6" else math.inf
    return clip(x, 0, high) if x.dtype.is_float or high == 6 else emit.maximum(x, 0)


@translates("LeakyRelu")
def _leaky_relu(primitive: Primitive, x: Tensor, *, alpha: float) -> Tensor:
    return onnx("LeakyRelu", x, alpha=float(alpha))


@translates("Square")
def _square(primitive: Primitive, x: Tensor) -> Tensor:
    return x * x


@translates("Rsqrt")
def _rsqrt(primitive: Primitive, x: Tensor) -> Tensor:
    return onnx("Reciprocal", onnx("Sqrt", x))


@translates("Erfc")
def _erfc(primitive: Primitive, x: Tensor) -> Tensor:
    return 1 - onnx("Erf", x)


@translates("Log1p")
def _log1p(primitive: Primitive, x: Tensor) -> Tensor:
    return cast(onnx("Log", cast(x, DType.FLOAT64) + 1), x.dtype)


@translates("Expm1")
def _expm1(primitive: Primitive, x: Tensor) -> Tensor:
    return cast(onnx("Exp", cast(x, DType.FLOAT64)) - 1, x.dtype)


@translates("NotEqual")
def _not_equal(primitive: Primitive, x: Tensor, y: Tensor) -> Tensor:
    return ~onnx("Equal", x, y)


@translates("TruncateDiv")
def _truncating_divide(primitive: Primitive, x: Tensor, y: Tensor) -> Tensor:
    quotient = onnx("Div", x, y)
    return quotient if x.dtype.is_integer else onnx("Sign", quotient) * onnx("Floor", onnx("Abs", quotient))


def _remainder(x: Tensor, y: Tensor) -> Tensor:
    """C's. ONNX Runtime would take that of integers in float64."""
    return x - onnx("Div", x, y) * y if x.dtype.is_integer else onnx("Mod", x, y, fmod=1)


def _rounded_up(remainder: Tensor, y: Tensor) -> Tensor:
    """Where a division that truncates has passed the floor."""
    return emit.op("NotEqual", remainder, 0) & onnx("Xor", remainder < 0, y < 0)


@translates("Mod TruncateMod")
def _truncating_mod(primitive: Primitive, x: Tensor, y: Tensor) -> Tensor:
    return _remainder(x, y)


@translates("FloorDiv")
def _floor_divide(primitive: Primitive, x: Tensor, y: Tensor) -> Tensor:
    quotient = onnx("Div", x, y)
    if x.dtype.is_float:
        return onnx("Floor", quotient)
    return quotient - cast(_rounded_up(x - quotient * y, y), x.dtype)


@translates("FloorMod")
def _floor_mod(primitive: Primitive, x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.is_integer:
        return onnx("Mod", x, y)
    remainder = _remainder(x, y)
    return onnx("Where", _rounded_up(remainder, y), remainder + y, remainder)


@translates("Atan2")
def _atan2(primitive: Primitive, y: Tensor, x: Tensor) -> Tensor:
    def is_negative(z: Tensor) -> Tensor:
        return (z < 0) | (1 / z < 0)  # as -0 is

    dtype = y.dtype
    y, x = cast(y, DType.FLOAT64), cast(x, DType.FLOAT64)
    is_diagonal = onnx("Equal", onnx("Abs", x), onnx("Abs", y))  # two zeros or two infinities have no quotient
    slope = emit.where(is_diagonal, onnx("Abs", onnx("Sign", y)), onnx("Abs", y / x))
    rough = cast(onnx("Atan", cast(slope, DType.FLOAT32)), DType.FLOAT64)
    acute = _refined_angle(rough, slope) if dtype is DType.FLOAT64 else rough
    angle = emit.where(is_negative(x), math.pi - acute, acute)
    return cast(emit.where(is_negative(y), -angle, angle), dtype)


def _refined_angle(rough: Tensor, slope: Tensor) -> Tensor:
    """ONNX Runtime has Atan only for float32. What is left of the angle is so small that it is its own tangent."""
    sine, cosine, slope = onnx("Sin", rough), onnx("Cos", rough), emit.minimum(slope, 1e300)
    return rough + (slope * cosine - sine) / (cosine + slope * sine)
