"""The function of one number that a few elementwise operators compute, as its values at sample points.

An activation has too many spellings to list: the factors come in any order, a division may be a product, and a clamp
may be fused or not. Its values are the same in all of them.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tflite2tf.ir import Array, DType, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.activation import fused_bounds
from tflite2tf.ops.raised_activations import SELU_ALPHA, SELU_SCALE
from tflite2tf.passes.raising.matching import lone_number

MOST_OPERATORS = 14  # in one spelling

# Dense where activations bend, and out to the end of float32, where a clamp that is part of the chain shows.
_MAGNITUDES = np.concatenate([np.arange(1, 129) / 16, np.geomspace(1e-4, 500, 48), np.geomspace(1e3, 1e38, 16)])
POINTS = np.concatenate([[-1.0, 0.0], _MAGNITUDES, -_MAGNITUDES])
_MAY_OVERFLOW = np.abs(POINTS) > 500
_SLOPES = np.array([[-1.75], [0.25], [2.5]])  # tried in the place of a tensor of constants, each in a row of its own
_TOLERANCE = 2e-6  # a few roundings of the constants to float32

_erf = np.vectorize(math.erf, otypes=[float])


def _sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _elu(x: Array) -> Array:
    return np.where(x > 0, x, np.expm1(x))


def _gelu(x: Array, approximate: bool) -> Any:
    inner = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)) if approximate else _erf(x / math.sqrt(2))
    return x * (1 + inner) / 2


def leaky(x: Array, slope: float | Array) -> Array:
    return np.where(x > 0, x, slope * x)


# Each takes the arrays of the operands, and then the operator's options.
ACTIVATIONS: dict[str, Callable[..., Any]] = {
    "Silu": lambda x: x * _sigmoid(x),
    "HardSigmoid": lambda x: np.clip(x + 3, 0, 6) / 6,
    "HARD_SWISH": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "GELU": _gelu,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "Selu": lambda x: SELU_SCALE * np.where(x > 0, x, SELU_ALPHA * np.expm1(x)),
    "ELU": _elu,
    "LEAKY_RELU": leaky,
}
_COMPARISONS = {"GREATER": np.greater, "GREATER_EQUAL": np.greater_equal, "LESS": np.less, "LESS_EQUAL": np.less_equal}
_STEPS: dict[str, Callable[..., Any]] = {
    **_COMPARISONS,
    **dict.fromkeys(("SELECT", "SELECT_V2"), np.where),
    **dict.fromkeys(("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1"), np.positive),  # their traits give the clamp
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "DIV": np.divide,
    "POW": np.power,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "NEG": np.negative,
    "ABS": np.abs,
    "SQUARE": np.square,
    "EXP": np.exp,
    "LOG": np.log,
    "TANH": np.tanh,
    "LOGISTIC": _sigmoid,
    "CUSTOM:FlexErf": _erf,
    "CUSTOM:FlexErfc": lambda x: 1 - _erf(x),
    "CUSTOM:FlexLog1p": np.log1p,
    "CUSTOM:FlexExpm1": np.expm1,
}


def can_evaluate(node: Node) -> bool:
    if node.kind not in _STEPS and node.kind not in ACTIVATIONS:
        return False
    if node.op in _COMPARISONS and 0 not in map(lone_number, node.operands):  # a jump could fall between the points
        return False
    return all(value.dtype in (DType.FLOAT32, DType.BOOL) for value in (*node.operands, *node.outputs))


def agree(values: Array, expected: Array) -> Array:
    """For each row. Far out, a spelling may overflow where its function does not, as `log(1 + exp(x))` does."""
    is_close = np.abs(values - expected) <= _TOLERANCE * np.maximum(np.abs(expected), 1)
    return np.asarray((is_close | (_MAY_OVERFLOW & ~np.isfinite(values))).all(axis=-1))


class Curve:
    """Evaluates operators with `POINTS` in the place of `x`. NumPy's warnings are for the caller to turn off."""

    def __init__(self, x: Value) -> None:
        self.inner: list[Node] = []
        self.slopes: Value | None = None  # the one constant with several elements that the operators may read
        self._values: dict[Value, Array | None] = {x: POINTS}

    def before_clamp(self, node: Node) -> Array | None:
        """The node's result without its fused activation. None if that depends on more than `x` and constants."""
        operands = []
        for value in node.operands:
            if value not in self._values:
                self._values[value] = self._evaluate(value)
            if (operand := self._values[value]) is None:
                return None
            operands.append(operand)
        if node.op in ACTIVATIONS:
            return np.asarray(ACTIVATIONS[node.op](*operands, *(node.options or ())))
        result = _STEPS[node.kind](*operands)
        return np.asarray(np.clip(result, *traits_of(node).bounds) if node.op.startswith("RELU") else result)

    def _evaluate(self, value: Value) -> Array | None:
        if (number := lone_number(value)) is not None:
            return np.asarray(number)
        if value.constant is not None and self.slopes is None:
            self.slopes = value
            return _SLOPES
        node = value.producer
        if node is None or not can_evaluate(node) or len(self.inner) >= MOST_OPERATORS:
            return None
        self.inner.append(node)
        result = self.before_clamp(node)
        return None if result is None else clamped(node, result)


def clamped(node: Node, values: Array) -> Array:
    low, high = fused_bounds(node)
    return values if low == -math.inf else np.clip(values, low, high)


def is_prelu(values: Array) -> bool:
    return values.ndim == 2 and bool(agree(values, leaky(POINTS, _SLOPES)).all())
