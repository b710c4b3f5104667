"""Primitives that compute each element by itself, Fourier transforms, and random numbers."""

import re
from typing import Any

from tflite2tf.backends.keras.primitives.registry import translates
from tflite2tf.backends.keras.primitives.translator import Complex, Translator
from tflite2tf.backends.keras.stored_arrays import keras_type
from tflite2tf.backends.keras.sums import Spelling, spelling_of_sum
from tflite2tf.backends.keras.vocabulary import indexed_along, ops
from tflite2tf.backends.source.translator import vector_shape
from tflite2tf.codegen.expressions import Code, call, operation, unless_default
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Constant, DType
from tflite2tf.lowering.builder.scope import Primitive, Tensor

# The functions of `keras.ops`, by TensorFlow's names. Those of `_ALIKE` have the same name, in snake case.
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


def _is_number(tensor: Tensor) -> bool:
    return tensor.constant is not None and tensor.shape == ()


def _operands(t: Translator, *inputs: Tensor) -> list[Code]:
    """Returns constant scalars as plain numbers, if there is a tensor beside them to give them their type."""
    if all(map(_is_number, inputs)):
        return [t(tensor) for tensor in inputs]
    return [t.number(tensor) for tensor in inputs]


@translates(" ".join([_ALIKE, *_RENAMED]))
def _function(t: Translator, primitive: Primitive, *inputs: Tensor) -> Code:
    name = _RENAMED.get(primitive.op) or re.sub(r"(?<=.)(?=[A-Z])", "_", primitive.op).lower()
    result = ops(name, *_operands(t, *inputs))
    changes_type = primitive.op in ("Ceil", "Floor", "Relu", "Relu6", "Round", "Pow") and inputs[0].dtype.is_integer
    return t.cast(result, inputs[0]) if changes_type else result


@translates("LeftShift RightShift")
def _shift(t: Translator, primitive: Primitive, x: Tensor, count: Tensor) -> Code:
    most = min(x.dtype.bits, 32) - 1  # TensorFlow keeps the count within the type's width
    kept = t.cast(ops("clip", t(count), 0, most), count)
    return ops("left_shift" if primitive.op == "LeftShift" else "right_shift", t(x), t.let(kept))


@translates("Minimum")
def _minimum(t: Translator, primitive: Primitive, x: Tensor, high: Tensor) -> Code:
    """Writes a minimum, or one `clip` if it follows a maximum."""
    if x.node.op == "Maximum":
        inner, low = x.node.inputs
        if _are_bounds(low, high):
            return ops("clip", t(inner), t.number(low), t.number(high))
    return _function(t, primitive, x, high)


def _are_bounds(low: Tensor, high: Tensor) -> bool:
    """Whether both are known float32 scalars, in this order."""
    if any(bound.shape != () or bound.dtype is not DType.FLOAT32 for bound in (low, high)):
        return False
    least, most = low.known(), high.known()
    return least is not None and most is not None and bool(least <= most)


@translates(" ".join(_OPERATORS))
def _arithmetic(t: Translator, primitive: Primitive, a: Tensor, b: Tensor) -> Code:
    symbol, name = _OPERATORS[primitive.op]
    operands = _operands(t, a, b)
    if primitive.attrs.get("data_format") == "NCHW":  # the bias of a Flex op
        operands[1] = t.let(ops("reshape", operands[1], vector_shape(0, a.rank - 1)))
    spelling = spelling_of_sum(a.shape, b.shape) if primitive.op == "AddV2" else Spelling.PLAIN
    if spelling is Spelling.SWAPPED or (spelling is Spelling.SUBTRACTED and b not in t.symbolic):
        operands.reverse()
    if spelling is Spelling.SUBTRACTED:
        return ops("subtract", operands[0], ops("negative", operands[1]))
    if _can_use_operator(t, symbol, a, b):
        return operation("{} " + symbol + " {}", *operands)
    return ops(name, *operands)


def _can_use_operator(t: Translator, symbol: str, a: Tensor, b: Tensor) -> bool:
    """Whether Python's operator does what the function does. Neither operand may be a NumPy array."""
    tensors = [tensor for tensor in (a, b) if not _is_number(tensor)]
    if not tensors:
        return False
    if not t.is_in_layer:
        return all(tensor in t.symbolic for tensor in tensors)
    # Outside a functional model the operators are each back end's own, which agree only on floats.
    return a.dtype.is_float and symbol not in ("//", "%") and all(tensor.constant is None for tensor in tensors)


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
    target = primitive.outputs[0].dtype
    if not (x.dtype.is_integer and target.is_integer and x.dtype.bits == target.bits):
        raise UnsupportedError("keras.ops cannot read the bits of one type as another on all back ends")
    return t.cast(t(x), primitive.outputs[0])


@translates("SelectV2 Select")
def _select(t: Translator, primitive: Primitive, condition: Tensor, a: Tensor, b: Tensor) -> Code:
    test = t(condition)
    if primitive.op == "Select" and condition.rank == 1 and a.rank > 1:  # it picks whole rows
        test = t.let(ops("reshape", test, vector_shape(0, a.rank)))
    return ops("where", test, *_operands(t, a, b))


@translates("Bucketize")
def _bucketize(t: Translator, primitive: Primitive, x: Tensor) -> Code:
    boundaries = t.arrays.constant(Constant.of(primitive.attrs["boundaries"], DType.FLOAT32), "boundaries")
    is_below = t.let(ops("less", ops("expand_dims", t(x), -1), boundaries))  # a NaN is below none
    return ops("sum", ops("cast", ops("logical_not", is_below), "int32"), axis=-1)


@translates("FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel")
def _fake_quantize(t: Translator, primitive: Primitive, x: Tensor, low: Tensor, high: Tensor) -> Code:
    attrs = primitive.attrs
    settings = unless_default(num_bits=(attrs["num_bits"], 8), narrow_range=(bool(attrs["narrow_range"]), False))
    if primitive.op == "FakeQuantWithMinMaxVarsPerChannel":
        settings["axis"] = x.rank - 1
    return call("keras.quantizers.fake_quant_with_min_max_vars", t(x), t.number(low), t.number(high), **settings)


@translates("RFFT RFFT2D")
def _fourier_transform(t: Translator, primitive: Primitive, x: Tensor, lengths: Tensor) -> Complex:
    *heights, width = t.constants(lengths)
    rows = indexed_along(t(x), x.rank - 2, slice(heights[0]), x.rank) if heights else t(x)
    parts = t.body.unpack(ops("rfft", rows, fft_length=width), Complex._fields)
    if heights and heights[0] != 1:  # a second transform, along the columns
        columns = tuple(ops("swapaxes", part, -1, -2) for part in parts)
        transformed = t.body.unpack(ops("fft", columns), Complex._fields)
        parts = [t.let(ops("swapaxes", part, -1, -2)) for part in transformed]
    return Complex(*parts)


@translates("Real Imag ComplexAbs")
def _component(t: Translator, primitive: Primitive, x: Tensor) -> Code:
    parts = t.result(x)
    if not isinstance(parts, Complex):
        raise UnsupportedError(f"Keras has no {x.dtype} on all of its back ends")
    if primitive.op != "ComplexAbs":
        return parts.real if primitive.op == "Real" else parts.imaginary
    squares = [t.let(ops("square", part)) for part in parts]
    return ops("sqrt", t.let(operation("{} + {}", *squares)))


@translates("RandomUniform RandomStandardNormal Multinomial")
def _random(t: Translator, primitive: Primitive, first: Tensor, *count: Tensor) -> Code:
    if primitive.attrs.get("seed") or primitive.attrs.get("seed2"):
        raise UnsupportedError("Keras draws other numbers than LiteRT from a seed")
    t.require_eager("random numbers, which are drawn anew on each call")
    if primitive.op == "Multinomial":
        return call("keras.random.categorical", t(first), *t.integers(count[0]))
    function = "uniform" if primitive.op == "RandomUniform" else "normal"
    return call(f"keras.random.{function}", tuple(t.integers(first)))
