"""Functions of one number that no builtin computes, in forms that keep float32's precision near 0 and far from it."""

import math
from collections.abc import Callable, Sequence

from tflite2tf.backends.tflite.builtins.scope import translates
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Primitive, Tensor

_SELU_SCALE = 1.0507009873554805
_SELU_ALPHA = 1.6732632423543772
_LARGE = 2.0**12  # from here on, float32 has no room for the 1 in x * x + 1
# erf(x) is x * p(x * x) / q(x * x) within float32's precision, up to where it rounds to 1. Highest powers first.
_ERF_LIMIT = 4.0
_ERF_NUMERATOR = (
    -2.72614225801306e-10, 2.77068142495902e-08, -2.10102402082508e-06, -5.69250639462346e-05,
    -7.34990630326855e-04, -2.95459980854025e-03, -1.60960333262415e-02,
)  # fmt: skip
_ERF_DENOMINATOR = (
    -1.45660718464996e-05, -2.13374055278905e-04, -1.68282697438203e-03, -7.37332916720468e-03, -1.42647390514189e-02,
)  # fmt: skip
# erfc(x) is t * exp(p(t) - x * x) for t = 1 / (1 + x / 2) and x >= 0, with a relative error of 1.2e-7.
_ERFC_EXPONENT = (
    0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807,
    -0.18628806, 0.09678418, 0.37409196, 1.00002368, -1.26551223,
)  # fmt: skip


def _unary(name: str) -> Callable[[Tensor], Tensor]:
    return lambda x: emit.op(name, x)


_abs, _exp, _log, _sign, _sqrt = map(_unary, ("Abs", "Exp", "Log", "Sign", "Sqrt"))


def _log1p(x: Tensor) -> Tensor:
    """Near 0, where `1 + x` would lose digits, it is the series of 2 * atanh(x / (2 + x))."""
    ratio = x / (2 + x)
    series = ratio * _polynomial(ratio * ratio, (2 / 7, 2 / 5, 2 / 3, 2))
    return emit.op("SelectV2", _abs(x) < 0.25, series, _log(1 + x))


def _expm1(x: Tensor) -> Tensor:
    return emit.op("Tanh", x * 0.5) * (_exp(x) + 1)


def _cosh(x: Tensor) -> Tensor:
    return (_exp(x) + _exp(-x)) * 0.5


def _asinh(x: Tensor) -> Tensor:
    size = _abs(x)
    square = size * size
    near = _log1p(size + square / (1 + _sqrt(1 + square)))
    return _sign(x) * emit.op("SelectV2", size < _LARGE, near, _log(size) + math.log(2))


def _acosh(x: Tensor) -> Tensor:
    excess = x - 1
    return emit.op("SelectV2", x < _LARGE, _log1p(excess + _sqrt(excess * (x + 1))), _log(x) + math.log(2))


def _atanh(x: Tensor) -> Tensor:
    return (_log1p(x) - _log1p(-x)) * 0.5


def _other_leg(x: Tensor) -> Tensor:
    """Returns sqrt(1 - x * x)."""
    return _sqrt((1 - x) * (1 + x))


def _polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    total = x * coefficients[0] + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total


def _erf(x: Tensor) -> Tensor:
    x = emit.clip(x, -_ERF_LIMIT, _ERF_LIMIT)
    square = x * x
    return emit.clip(x * (_polynomial(square, _ERF_NUMERATOR) / _polynomial(square, _ERF_DENOMINATOR)), -1, 1)


def _erfc(x: Tensor) -> Tensor:
    t = 1 / (1 + _abs(x) * 0.5)
    tail = t * _exp(_polynomial(t, _ERFC_EXPONENT) - x * x)
    return emit.op("SelectV2", x < 0, 2 - tail, tail)


def _selu(x: Tensor) -> Tensor:
    return (emit.op("Relu", x) + _expm1(emit.minimum(x, 0)) * _SELU_ALPHA) * _SELU_SCALE


_FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "Acos": lambda x: emit.op("Atan2", _other_leg(x), x),
    "Acosh": _acosh,
    "Asin": lambda x: emit.op("Atan2", x, _other_leg(x)),
    "Asinh": _asinh,
    "Atan": lambda x: emit.op("Atan2", x, 1),
    "Atanh": _atanh,
    "Cosh": _cosh,
    "Erf": _erf,
    "Erfc": _erfc,
    "Expm1": _expm1,
    "Log1p": _log1p,
    "Selu": _selu,
    "Sinh": lambda x: emit.op("Tanh", x) * _cosh(x),
    "Softplus": lambda x: emit.op("Relu", x) + _log1p(_exp(-_abs(x))),
    "Softsign": lambda x: x / (1 + _abs(x)),
    "Tan": lambda x: emit.op("Sin", x) / emit.op("Cos", x),
}


@translates(" ".join(_FUNCTIONS))
def _function(primitive: Primitive, x: Tensor) -> Tensor:
    return _FUNCTIONS[primitive.op](x)
