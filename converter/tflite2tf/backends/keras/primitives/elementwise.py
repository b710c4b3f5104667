"""Primitives that compute each element by itself."""

import re
from typing import Any

from tflite2tf.backends.keras.code import Code, call, indexed, operation, ops, unless_default
from tflite2tf.backends.keras.primitives.translator import Complex, Translator, translates
from tflite2tf.backends.keras.stored_arrays import keras_type
from tflite2tf.backends.keras.sums import Spelling, spelling_of_sum
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Constant, DType
from tflite2tf.lowering.builder.scope import Primitive, Tensor

# By TensorFlow's name. The others differ from it only in spelling.
_RENAMED = {
    "Atan": "arctan", "Atan2": "arctan2", "BitwiseAnd": "bitwise_and", "DivNoNan": "divide_no_nan",
    "Invert": "bitwise_invert", "IsFinite": "isfinite", "IsNan": "isnan", "IsInf": "isinf", "Neg": "negative",
    "Pow": "power", "Rint": "round",
}  # fmt: skip
_ALIKE = """Abs BitwiseOr BitwiseXor Ceil Cos Elu Equal Erf Erfc Exp Expm1 Floor Greater GreaterEqual Less
    LessEqual Log Log1p LogicalAnd LogicalNot LogicalOr Maximum NotEqual Relu Relu6 Round Rsqrt
    Sigmoid Sign Sin Softplus Softsign Sqrt Square StopGradient Tanh ZerosLike"""
_OPERATORS = {
    "AddV2": ("+", "add"),
    "BiasAdd": ("+", "add"),
    "Sub": ("-", "subtract"),
    "Mul": ("*", "multiply"),
    "RealDiv": ("/", "divide"),
    "FloorDiv": ("//", "floor_divide"),
    "FloorMod": ("%", "mod"),
}


def _operands(t: Translator, *inputs: Tensor) -> list[Code]:
    """A plain number takes the type of the tensor beside it, so there must be one."""
    has_tensor = any(tensor.constant is None or tensor.shape != () for tensor in inputs)
    return [t.number(tensor) if has_tensor else t(tensor) for tensor in inputs]


@translates(" ".join([_ALIKE, *_RENAMED]))
def _function(t: Translator, primitive: Primitive, *inputs: Tensor) -> Code:
    name = _RENAMED.get(primitive.op) or re.sub(r"(?<=.)(?=[A-Z])", "_", primitive.op).lower()
    result = ops(name, *_operands(t, *inputs))
    promotes = primitive.op in ("Ceil", "Floor", "Relu", "Relu6", "Round", "Pow") and inputs[0].dtype.is_integer
    return t.cast(result, inputs[0]) if promotes else result


@translates("LeftShift RightShift")
def _shift(t: Translator, primitive: Primitive, x: Tensor, count: Tensor) -> Code:
    """TensorFlow keeps the count within the type's width."""
    kept = t.cast(ops("clip", t(count), 0, min(x.dtype.bits, 32) - 1), count)
    return ops("left_shift" if primitive.op == "LeftShift" else "right_shift", t(x), t.let(kept))


@translates("Minimum")
def _minimum(t: Translator, primitive: Primitive, x: Tensor, high: Tensor) -> Code:
    """After a maximum, it makes one `clip` with it."""
    inner, low = x.node.inputs if x.node.op == "Maximum" else (x, x)
    bounds = [bound.known() for bound in (low, high) if bound.shape == () and bound.dtype is DType.FLOAT32]
    if inner is x or len(bounds) < 2 or bounds[0] is None or bounds[1] is None or not bounds[0] <= bounds[1]:
        return _function(t, primitive, x, high)
    return ops("clip", t(inner), t.number(low), t.number(high))


@translates(" ".join(_OPERATORS))
def arithmetic(t: Translator, primitive: Primitive, a: Tensor, b: Tensor) -> Code:
    symbol, name = _OPERATORS[primitive.op]
    operands = _operands(t, a, b)
    if primitive.attrs.get("data_format") == "NCHW":  # the bias of a Flex op
        operands[1] = t.let(ops("reshape", operands[1], (-1,) + (1,) * (a.rank - 2)))
    tensors = [tensor for tensor in (a, b) if tensor.constant is None or tensor.shape != ()]
    are_plain = bool(tensors) and all(x.constant is None if t.is_in_layer else x in t.symbolic for x in tensors)
    # Outside a functional model the operators are each back end's own, which agree only on floats.
    is_same_everywhere = not t.is_in_layer or (a.dtype.is_float and symbol not in ("//", "%"))
    spelling = spelling_of_sum(a.shape, b.shape) if primitive.op == "AddV2" else Spelling.PLAIN
    if spelling is Spelling.SWAPPED or (spelling is Spelling.SUBTRACTED and b not in t.symbolic):
        operands.reverse()
    if spelling is Spelling.SUBTRACTED:
        return ops("subtract", operands[0], ops("negative", operands[1]))
    return operation(f"{{}} {symbol} {{}}", *operands) if are_plain and is_same_everywhere else ops(name, *operands)


@translates("MulNoNan")
def _product_unless_zero(t: Translator, primitive: Primitive, a: Tensor, b: Tensor) -> Code:
    return ops("where", ops("equal", t(b), 0), t(b), t.let(ops("multiply", t(a), t(b))))


@translates("Identity EnsureShape")
def _identity(t: Translator, primitive: Primitive, x: Tensor) -> Any:
    return t.result(x)


@translates("AddN")
def _add_n(t: Translator, primitive: Primitive, first: Tensor, *others: Tensor) -> Code:
    total = t(first)
    for term in others:
        total = t.let(ops("add", total, t(term)))
    return total


@translates("SquaredDifference")
def _squared_difference(t: Translator, primitive: Primitive, a: Tensor, b: Tensor) -> Code:
    return ops("square", t.let(ops("subtract", *_operands(t, a, b))))


@translates("TruncateDiv")
def _truncated_quotient(t: Translator, primitive: Primitive, a: Tensor, b: Tensor) -> Code:
    magnitude = t.let(ops("floor_divide", ops("abs", t(a)), ops("abs", t(b))))
    return ops("multiply", magnitude, t.let(ops("multiply", ops("sign", t(a)), ops("sign", t(b)))))


@translates("LeakyRelu")
def _leaky_relu(t: Translator, primitive: Primitive, x: Tensor) -> Code:
    return ops("leaky_relu", t(x), float(primitive.attrs["alpha"]))


@translates("ClipByValue")
def _clip(t: Translator, primitive: Primitive, x: Tensor, low: Tensor, high: Tensor) -> Code:
    return ops("minimum", ops("maximum", t(x), t.number(low)), t.number(high))


@translates("Cast")
def _cast(t: Translator, primitive: Primitive, x: Tensor) -> Code:
    target = keras_type(primitive.outputs[0].dtype)
    return t(x) if target == keras_type(x.dtype) else ops("cast", t(x), target)


@translates("Bitcast")
def _bitcast(t: Translator, primitive: Primitive, x: Tensor) -> Code:
    if not (
        x.dtype.is_integer and primitive.outputs[0].dtype.is_integer and x.dtype.bits == primitive.outputs[0].dtype.bits
    ):
        raise UnsupportedError("keras.ops cannot read the bits of one type as another on all back ends")
    return t.cast(t(x), primitive.outputs[0])


@translates("SelectV2 Select")
def _select(t: Translator, primitive: Primitive, condition: Tensor, a: Tensor, b: Tensor) -> Code:
    test = t(condition)
    if primitive.op == "Select" and condition.rank == 1 and a.rank > 1:  # it picks whole rows
        test = t.let(ops("reshape", test, (-1,) + (1,) * (a.rank - 1)))
    return ops("where", test, *_operands(t, a, b))


@translates("Bucketize")
def _bucketize(t: Translator, primitive: Primitive, x: Tensor) -> Code:
    boundaries = t.arrays.constant(Constant.of(primitive.attrs["boundaries"], DType.FLOAT32), "boundaries")
    is_below = t.let(ops("less", ops("expand_dims", t(x), -1), boundaries))  # a NaN is below none
    return ops("sum", ops("cast", ops("logical_not", is_below), "int32"), axis=-1)


@translates("FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel")
def _fake_quantize(t: Translator, primitive: Primitive, x: Tensor, low: Tensor, high: Tensor) -> Code:
    attrs, is_per_channel = primitive.attrs, primitive.op.endswith("Channel")
    settings = unless_default(num_bits=(attrs["num_bits"], 8), narrow_range=(bool(attrs["narrow_range"]), False))
    settings |= {"axis": x.rank - 1} if is_per_channel else {}
    return call("keras.quantizers.fake_quant_with_min_max_vars", t(x), t.number(low), t.number(high), **settings)


@translates("RFFT RFFT2D")
def _fourier_transform(t: Translator, primitive: Primitive, x: Tensor, lengths: Tensor) -> Complex:
    *heights, width = t.constants(lengths)
    rows = indexed(t(x), [*[slice(None)] * (x.rank - 2), slice(heights[0]), slice(None)]) if heights else t(x)
    parts = t.body.unpack(ops("rfft", rows, fft_length=width), ["real", "imaginary"])
    if heights not in ([], [1]):
        turned = t.body.unpack(
            ops("fft", tuple(ops("swapaxes", part, -1, -2) for part in parts)), ["real", "imaginary"]
        )
        parts = [t.let(ops("swapaxes", part, -1, -2)) for part in turned]
    return Complex(*parts)


@translates("Real Imag ComplexAbs")
def _component(t: Translator, primitive: Primitive, x: Tensor) -> Code:
    parts = t.result(x)
    if not isinstance(parts, Complex):
        raise UnsupportedError(f"Keras has no {x.dtype} on all of its back ends")
    if primitive.op != "ComplexAbs":
        return parts.real if primitive.op == "Real" else parts.imaginary
    return ops("sqrt", t.let(operation("{} + {}", *(t.let(ops("square", part)) for part in parts))))


@translates("RandomUniform RandomStandardNormal Multinomial")
def _random(t: Translator, primitive: Primitive, first: Tensor, *count: Tensor) -> Code:
    if primitive.attrs.get("seed") or primitive.attrs.get("seed2"):
        raise UnsupportedError("Keras draws other numbers than LiteRT from a seed")
    t.require_eager("random numbers, which are drawn anew on each call")
    if count:
        return call("keras.random.categorical", t(first), *t.integers(count[0]))
    return call(f"keras.random.{'uniform' if 'Uniform' in primitive.op else 'normal'}", tuple(t.integers(first)))
