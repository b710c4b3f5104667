"""Primitives that compute each element by itself, and so work in any layout."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from tflite2tf.backends.source.translator import Size
from tflite2tf.backends.torch.members import number
from tflite2tf.backends.torch.primitives.registry import translates
from tflite2tf.backends.torch.translator import Translator
from tflite2tf.backends.torch.vocabulary import attribute, cast, functional, method, torch, torch_type
from tflite2tf.codegen.expressions import Code, call, literal, operation
from tflite2tf.ir import DType
from tflite2tf.lowering.builder.scope import Primitive, Tensor

_LARGEST_HALF = 65504
_COMPLEX = (DType.COMPLEX64, DType.COMPLEX128)
_SAME_NAME = """Abs Acos Acosh Asin Asinh Atan Atan2 Atanh Ceil Complex Cos Cosh Digamma Erf Erfc Erfinv Exp Expm1 Floor
    IsFinite IsInf IsNan Lgamma Log Log1p Reciprocal Round Rsqrt Sigmoid Sin Sinh Sqrt Square Tan Tanh Xlogy"""
_FUNCTIONS = {name: f"torch.{name.lower()}" for name in _SAME_NAME.split()} | {
    "Conj": "torch.conj_physical", "Elu": "F.elu", "Inv": "torch.reciprocal", "OnesLike": "torch.ones_like",
    "Relu": "F.relu", "Relu6": "F.relu6", "Rint": "torch.round", "Selu": "F.selu", "Softplus": "F.softplus",
    "Softsign": "F.softsign", "ZerosLike": "torch.zeros_like",
}  # fmt: skip
_OPERATORS = {
    "Add": "+", "AddV2": "+", "Sub": "-", "Mul": "*", "FloorMod": "%", "Equal": "==", "NotEqual": "!=",
    "Less": "<", "LessEqual": "<=", "Greater": ">", "GreaterEqual": ">=", "LogicalAnd": "&", "LogicalOr": "|",
    "BitwiseAnd": "&", "BitwiseOr": "|", "BitwiseXor": "^",
}  # fmt: skip
_COMPARISONS = ("Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual")


def lone_number(tensor: Tensor) -> Any:
    """Returns the one element of a real constant, as a NumPy scalar, or else None."""
    if tensor.constant is None or tensor.constant.size != 1 or tensor.dtype in (DType.BOOL, *_COMPLEX):
        return None
    return tensor.constant.numpy().flat[0]


def fits_any_float(entry: Any) -> bool:
    """Whether PyTorch takes the number as a setting of a model in `half()`. A larger one must be a buffer."""
    return entry is not None and not (entry.dtype == np.float32 and _LARGEST_HALF < abs(entry) < math.inf)


def _as_number(t: Translator, tensor: Tensor, rank: int) -> Code | None:
    """Returns an operand as a Python number, if it is one, and adds no axes to an operand of this rank."""
    if (entry := lone_number(tensor)) is not None and tensor.rank <= rank:
        return number(entry)
    result = t.results.get(tensor)
    if isinstance(result, list) and tensor.shape == () and tensor.dtype.is_integer:
        return literal(t.integer(result[0]))
    return None


def elementwise(
    t: Translator, spell: Callable[..., Code], inputs: Sequence[Tensor], numbers: Sequence[int] = ()
) -> Any:
    """Returns `spell` of the operands in one layout. Those at the positions `numbers` may be Python's numbers."""
    rank = max((len(x.shape or ()) for x in inputs if x.constant is None), default=0)
    plain = {position: _as_number(t, inputs[position], rank) for position in numbers}
    if numbers and all(plain.values()) and (len(numbers) > 1 or len(inputs) == 1):
        del plain[numbers[0]]  # one of them must give the type
    order = t.common_order(inputs)
    operands = [plain.get(position) or t.in_order(x, order, broadcasts=True) for position, x in enumerate(inputs)]
    return t.hold(spell(*operands), order)


def _binary(t: Translator, symbol: str, a: Tensor, b: Tensor) -> Any:
    return elementwise(t, partial(operation, "{} " + symbol + " {}"), [a, b], numbers=(0, 1))


@translates(" ".join(_FUNCTIONS))
def _function(t: Translator, primitive: Primitive, *inputs: Tensor) -> Any:
    if primitive.op == "Relu6" and inputs[0].dtype.is_integer:
        return elementwise(t, lambda x: method(x, "clamp", 0, 6), inputs)
    return elementwise(t, partial(call, _FUNCTIONS[primitive.op]), inputs)


@translates(" ".join(_OPERATORS))
def _operator(t: Translator, primitive: Primitive, a: Tensor, b: Tensor) -> Any:
    symbol = _OPERATORS[primitive.op]
    is_test = primitive.op in (*_COMPARISONS, "LogicalAnd", "LogicalOr")
    if is_test and a.shape == b.shape == () and t.are_sizes([a, b]):  # as a loop tests its counter
        return [Size(None, t.let(operation("{} " + symbol + " {}", *t.integers(a), *t.integers(b))))]
    return _binary(t, symbol, a, b)


@translates("Sign")
def _sign(t: Translator, primitive: Primitive, x: Tensor) -> Any:
    if not x.dtype.is_float:
        return elementwise(t, partial(torch, "sgn"), [x])
    return elementwise(t, lambda a: torch("where", method(a, "isnan"), a, method(a, "sign")), [x])


@translates("BiasAdd")
def _add_bias(t: Translator, primitive: Primitive, x: Tensor, bias: Tensor, *, data_format: str) -> Any:
    if data_format == "NHWC":
        return _binary(t, "+", x, bias)
    return operation("{} + {}", t(x), method(t(bias), "view", -1, *[1] * (x.rank - 2)))


@translates("AddN")
def _add_all(t: Translator, primitive: Primitive, *terms: Tensor) -> Any:
    return elementwise(t, lambda *parts: reduce(lambda a, b: t.let(operation("{} + {}", a, b)), parts), terms)


@translates("Neg LogicalNot Invert")
def _prefix(t: Translator, primitive: Primitive, x: Tensor) -> Any:
    return elementwise(t, partial(operation, "-{}" if primitive.op == "Neg" else "~{}"), [x])


@translates("RealDiv Div TruncateDiv FloorDiv")
def _divide(t: Translator, primitive: Primitive, a: Tensor, b: Tensor) -> Any:
    if primitive.op == "FloorDiv" and a.dtype.is_integer:
        return _binary(t, "//", a, b)
    if primitive.op == "TruncateDiv" or a.dtype.is_integer:
        return elementwise(t, partial(torch, "div", rounding_mode="trunc"), [a, b], numbers=[1])

    def quotient(x: Code, y: Code) -> Code:
        is_reflected = lone_number(a) not in (None, 1)  # `2 / y` would round twice, as `y.reciprocal() * 2`
        exact = torch("div", x, y) if is_reflected else operation("{} / {}", x, y)
        return torch("floor", exact) if primitive.op == "FloorDiv" else exact

    return elementwise(t, quotient, [a, b], numbers=(0, 1))


@translates("Pow Mod TruncateMod")
def _with_number(t: Translator, primitive: Primitive, a: Tensor, b: Tensor) -> Any:
    return elementwise(t, partial(torch, "pow" if primitive.op == "Pow" else "fmod"), [a, b], numbers=[1])


@translates("LeftShift RightShift")
def _shift(t: Translator, primitive: Primitive, x: Tensor, count: Tensor) -> Any:
    pattern = "{} << {}" if primitive.op == "LeftShift" else "{} >> {}"
    most = primitive.attrs["T"].bits - 1  # TensorFlow keeps the count within the type's width
    return elementwise(t, lambda a, b: operation(pattern, a, method(b, "clamp", 0, most)), [x, count])


def _bound(x: Tensor, bound: Tensor) -> Any:
    """Returns the number that `clamp` can take for the bound, if there is one."""
    entry = lone_number(bound)
    return entry if entry is not None and bound.rank <= len(x.shape or ()) and entry == entry else None


@translates("Maximum Minimum")
def _extremum(t: Translator, primitive: Primitive, x: Tensor, y: Tensor) -> Any:
    bound = _bound(x, y)
    if primitive.op == "Minimum" and x.node.op == "Maximum" and bound is not None:
        inner, low = x.node.inputs[0], _bound(*x.node.inputs)
        if x.dtype is DType.FLOAT32 and low == -bound == np.finfo(np.float32).min:
            return elementwise(t, lambda a: method(a, "nan_to_num", math.nan), [inner])
        if fits_any_float(low) and fits_any_float(bound):
            return elementwise(t, lambda a: method(a, "clamp", number(low), number(bound)), [inner])
    if fits_any_float(bound):
        setting = {"min" if primitive.op == "Maximum" else "max": number(bound)}
        return elementwise(t, lambda a: method(a, "clamp", **setting), [x])
    return elementwise(t, partial(torch, primitive.op.lower()), [x, y])


@translates("ClipByValue")
def _clip(t: Translator, primitive: Primitive, x: Tensor, low: Tensor, high: Tensor) -> Any:
    return elementwise(t, lambda a, b, c: torch("maximum", torch("minimum", a, c), b), [x, low, high])


@translates("LeakyRelu")
def _leaky_relu(t: Translator, primitive: Primitive, x: Tensor, *, alpha: float) -> Any:
    return elementwise(t, lambda a: functional("leaky_relu", a, float(alpha)), [x])


@translates("SelectV2")
def _select(t: Translator, primitive: Primitive, condition: Tensor, a: Tensor, b: Tensor) -> Any:
    return elementwise(t, partial(torch, "where"), [condition, a, b], numbers=(1, 2))


@translates("Identity Snapshot DeepCopy EnsureShape")
def _identity(t: Translator, primitive: Primitive, x: Tensor, *, shape: object = None) -> Any:
    return t.result(x)


@translates("StopGradient")
def _detach(t: Translator, primitive: Primitive, x: Tensor) -> Any:
    return elementwise(t, lambda a: method(a, "detach"), [x])


@translates("Cast")
def _cast(t: Translator, primitive: Primitive, x: Tensor) -> Any:
    dtype = primitive.outputs[0].dtype
    if x.dtype in _COMPLEX and dtype not in (*_COMPLEX, DType.BOOL):
        return elementwise(t, lambda a: t.cast(attribute(a, "real"), dtype), [x])
    return elementwise(t, lambda a: t.cast(a, dtype), [x])


@translates("Real Imag ComplexAbs Angle")
def _component(t: Translator, primitive: Primitive, x: Tensor) -> Any:
    name = primitive.op.removeprefix("Complex").lower()
    return elementwise(t, lambda a: t.cast(torch(name, a), primitive.outputs[0].dtype), [x])


@translates("Bitcast")
def _bitcast(t: Translator, primitive: Primitive, x: Tensor) -> Code:
    """A wider type takes the last axis away, and a narrower one adds it."""
    dtype = primitive.outputs[0].dtype
    source = cast(t(x), x.dtype) if x.dtype is DType.FLOAT32 else t(x)
    if dtype.bits < x.dtype.bits:
        source = method(source, "unsqueeze", -1)
    viewed = t.let(method(t.let(method(source, "contiguous")), "view", torch_type(dtype)))
    return method(viewed, "squeeze", -1) if dtype.bits > x.dtype.bits else viewed
