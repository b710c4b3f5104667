"""The function of one number that a few elementwise operators compute, as its values at sample points.

An activation has too many spellings to list: the factors come in any order, a division may be a product, and a clamp
may be fused or not. Its values are the same in all of them.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tflite2tf.ir import Array, DType, Node, Value
from tflite2tf.ops.raised.activations import SELU_ALPHA, SELU_SCALE
from tflite2tf.passes.raising.clips import CLAMPS, bounds_of
from tflite2tf.passes.rewriting.constants import lone_number
from tflite2tf.passes.rewriting.declining import present, require

_MOST_OPERATORS = 14  # in one spelling

LARGEST = float(np.finfo(np.float32).max)

# Dense where activations bend, and out to the end of float32, where a clamp that is part of the chain shows.
_MAGNITUDES = np.concatenate([np.arange(1, 129) / 16, np.geomspace(1e-4, 500, 48), np.geomspace(1e3, LARGEST, 16)])
POINTS = np.concatenate([[-1.0, 0.0], _MAGNITUDES, -_MAGNITUDES])
SLOPES = np.array([[-1.75], [0.25], [2.5]])  # tried in the place of a tensor of constants, each in a row of its own

_erf = np.vectorize(math.erf, otypes=[float])
_erfc = np.vectorize(math.erfc, otypes=[float])


def _sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _elu(x: Array) -> Array:
    return np.where(x > 0, x, np.expm1(x))


def _gelu(x: Array, approximate: bool) -> Any:
    """Computes GELU in forms that keep their precision far below zero."""
    if approximate:
        return x * _sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    return x * _erfc(-x / math.sqrt(2)) / 2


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
_SATURATING = ("ADD", "SUB", "MUL", "DIV")  # LiteRT keeps their results finite
_COMPARISONS = {"GREATER": np.greater, "GREATER_EQUAL": np.greater_equal, "LESS": np.less, "LESS_EQUAL": np.less_equal}
_STEPS: dict[str, Callable[..., Any]] = {
    **_COMPARISONS,
    **dict.fromkeys(("SELECT", "SELECT_V2"), np.where),
    **dict.fromkeys(CLAMPS, np.positive),  # `bounds_of` gives the clamp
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
    "CUSTOM:FlexErfc": _erfc,
    "CUSTOM:FlexLog1p": np.log1p,
    "CUSTOM:FlexExpm1": np.expm1,
}
KINDS = frozenset((*_STEPS, *ACTIVATIONS))  # of the operators that a curve may have


def can_evaluate(node: Node) -> bool:
    if node.kind not in KINDS:
        return False
    if node.op in _COMPARISONS and 0 not in map(lone_number, node.operands):  # a jump could fall between the points
        return False
    return all(value.dtype in (DType.FLOAT32, DType.BOOL) for value in (*node.operands, *node.outputs))


class Omission(NamedTuple):
    """A part of an operator to leave out: one of its two operands, or one of its two bounds."""

    node: Node
    operand: int | None = None
    bound: int | None = None


class Curve:
    """Evaluates operators with `POINTS` in the place of `x`. NumPy's warnings are for the caller to turn off.

    It computes in float64. With `overflows`, a result that is too large for float32 becomes what LiteRT makes of it.
    """

    def __init__(self, x: Value, omission: Omission | None = None, *, overflows: bool = False) -> None:
        self.inner: list[Node] = []
        self.slopes: Value | None = None  # the one constant with several elements that the operators may read
        self._omission = omission
        self._overflows = overflows
        self._values: dict[Value, Array] = {x: POINTS}

    def result(self, node: Node, *, is_clamped: bool = True) -> Array:
        """Returns the node's values. Declines if they depend on more than `x` and constants."""
        for value in node.operands:
            if value not in self._values:
                self._values[value] = self._evaluate(value)
        operands = [self._values[value] for value in node.operands]
        values = np.asarray(self._step(node, operands))
        if values.dtype == bool:
            return values
        if self._overflows:
            limit = LARGEST if node.op in _SATURATING else math.inf
            values = np.where(np.abs(values) > LARGEST, np.sign(values) * limit, values)
        return self._clamped(node, values) if is_clamped else values

    def _step(self, node: Node, operands: list[Array]) -> Any:
        if node.op in ACTIVATIONS:
            return ACTIVATIONS[node.op](*operands, *(node.options or ()))
        omission = self._omission
        if omission and omission.node is node and omission.operand is not None:
            neutral = {"MAXIMUM": -math.inf, "MINIMUM": math.inf}.get(node.op, 0.0)
            operands[omission.operand] = np.full_like(operands[omission.operand], neutral)
        return _STEPS[node.kind](*operands)

    def _clamped(self, node: Node, values: Array) -> Array:
        bounds = list(bounds_of(node))
        unbounded = [-math.inf, math.inf]
        omission = self._omission
        if omission and omission.node is node and omission.bound is not None:
            bounds[omission.bound] = unbounded[omission.bound]
        return values if bounds == unbounded else np.asarray(np.clip(values, bounds[0], bounds[1]))

    def _evaluate(self, value: Value) -> Array:
        if (number := lone_number(value)) is not None:
            return np.asarray(number)
        if value.constant is not None and self.slopes is None:
            self.slopes = value
            return SLOPES
        node = present(value.producer)
        require(can_evaluate(node) and len(self.inner) < _MOST_OPERATORS)
        self.inner.append(node)
        return self.result(node)
