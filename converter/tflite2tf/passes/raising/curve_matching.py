"""Decides whether a chain of operators computes an activation, and nothing besides.

Close values are not enough: `|x| + 1e-6` is close to `|x|` everywhere, and its logarithm is not. So a chain must agree
with the activation in proportion to its values, and it must stop agreeing when any one term or bound is left out.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tflite2tf.ir import Array, Node, Value
from tflite2tf.passes.raising.clips import bounds_of
from tflite2tf.passes.raising.curves import POINTS, Curve, Omission
from tflite2tf.passes.rewriting.constants import lone_number

_INNER_ROUNDING = 1e-6  # of the constants that scale or shift x, which are often written with six digits
_OUTER_ROUNDING = 3e-7  # of those that scale the result
_CANCELLATION = 1e-13  # what float64 loses in a spelling such as `1 + tanh(x)`
_HALF_STEP_BELOW_ONE = 2.0**-25  # of float32
_UNDERFLOW = 1e-50  # float32 holds nothing this small
_MAY_OVERFLOW = np.abs(POINTS) > 500  # in float64, as `log(1 + exp(x))` does
_CAN_BE_SQUARED = np.abs(POINTS) < 1e19  # in float32


class Band(NamedTuple):
    """A function's values at `POINTS`, and how far the rounding of a spelling's constants may move each."""

    values: Array
    margins: Array

    @staticmethod
    def around(function: Callable[[Array], Array]) -> "Band":
        values = function(POINTS)
        moved = np.abs(function(POINTS * (1 + _INNER_ROUNDING)) - values)
        margins = moved + _OUTER_ROUNDING * np.abs(values) + _CANCELLATION
        # Models guard against the 0 and the 1 at which an activation levels off, so those must be met exactly.
        margins[(np.abs(values) == 1) & (moved == 0)] = _HALF_STEP_BELOW_ONE
        margins[np.abs(values) < _UNDERFLOW] = 2 * _UNDERFLOW
        return Band(values, margins)

    def holds(self, values: Array) -> bool:
        if values.shape != self.values.shape:
            return False
        is_close = np.abs(values - self.values) <= self.margins
        return bool((is_close | (_MAY_OVERFLOW & ~np.isfinite(values))).all())


class Chain(NamedTuple):
    """The operators from `x` to `last`, with or without the clamp of `last`."""

    x: Value
    inner: list[Node]
    last: Node
    slopes: Value | None  # of a PRELU
    is_clamped: bool

    def values(self, omission: Omission | None = None, *, overflows: bool = False) -> Array:
        return Curve(self.x, omission, overflows=overflows).result(self.last, is_clamped=self.is_clamped)


def has_unseen_part(chain: Chain, band: Band) -> bool:
    """Tells whether the chain would pass for the activation without one of its terms or bounds too.

    Such a part is too small or too far out for the comparison to see, and the activation does not have it.
    """
    for omission in _omissions(chain):
        values = chain.values(omission)
        if not band.holds(values):
            continue
        # Adding 0 is harmless, and so is the `minimum(x, 0)` that keeps an unused branch from overflowing.
        is_idle = _omitted_number(omission) == 0 and np.array_equal(values, chain.values(), equal_nan=True)
        if not is_idle:
            return True
    return False


def _omissions(chain: Chain) -> Iterator[Omission]:
    for node in (*chain.inner, chain.last):
        if node.op in ("ADD", "SUB", "MAXIMUM", "MINIMUM"):
            yield Omission(node, operand=0)
            yield Omission(node, operand=1)
        if node is chain.last and not chain.is_clamped:
            continue
        if node.op == "Clip":
            continue  # the ceiling of a softplus that has just been raised, which is no clamp of the file's
        for side, bound in enumerate(bounds_of(node)):
            if math.isfinite(bound):
                yield Omission(node, bound=side)


def _omitted_number(omission: Omission) -> float | None:
    if omission.bound is not None:
        return bounds_of(omission.node)[omission.bound]
    assert omission.operand is not None
    return lone_number(omission.node.input(omission.operand))


def overflows_alike(chain: Chain, expected: Array) -> bool:
    """Tells whether the chain still gives about these values where a step of it overflows float32."""
    error = np.abs(chain.values(overflows=True) - expected)
    is_close = error <= 2 * _INNER_ROUNDING * np.maximum(np.abs(expected), 1)
    return bool(is_close[..., _CAN_BE_SQUARED].all())
