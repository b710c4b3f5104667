"""A cell's arithmetic as a formula, in which the converter's ways of spelling it no longer show.

Slices sink to the weights, sums are flat, and an activation is one term however many operators it took:

    LOGISTIC(SPLIT(ADD(FULLY_CONNECTED(x, W), FULLY_CONNECTED(h, U, b)))[1])

is `Function("sigmoid", Sum(MatMul(x, W.T[:, 8:16]), MatMul(h, U.T[:, 8:16]), Bias(b[8:16])))`, for 8 units.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tflite2tf.ir import Value
from tflite2tf.ops.raised.recurrent_layers import KERAS_2_HARD_SIGMOID
from tflite2tf.passes.rewriting.declining import require
from tflite2tf.passes.rewriting.weights import Weight


@dataclass(frozen=True)
class Step:
    """This turn's rows of a sequence."""

    sequence: Value


@dataclass(frozen=True)
class State:
    """What a variable of the loop holds when the turn begins."""

    variable: Value


@dataclass(frozen=True)
class Bias:
    weights: Weight


@dataclass(frozen=True)
class MatMul:
    """`rows @ weights`"""

    rows: Term
    weights: Weight


@dataclass(frozen=True)
class Sum:
    parts: tuple[Term, ...]


@dataclass(frozen=True)
class Times:
    """A product, element by element."""

    parts: tuple[Term, Term]


@dataclass(frozen=True)
class Difference:
    minuend: Term
    subtrahend: Term


@dataclass(frozen=True)
class Function:
    name: str  # an activation's, or one of _NOT_ACTIVATIONS
    argument: Term


@dataclass(frozen=True)
class Clamp:
    low: float
    high: float
    argument: Term


Term: TypeAlias = float | Step | State | Bias | MatMul | Sum | Times | Difference | Function | Clamp

_NOT_ACTIVATIONS = ("abs", "one minus")


def addends(term: Term) -> tuple[Term, ...]:
    return term.parts if isinstance(term, Sum) else (term,)


def both_ways(term: Term, kind: type[Sum] | type[Times]) -> Iterator[tuple[Term, Term]]:
    """Yields the parts in either order, if the term is of this kind and has two."""
    if isinstance(term, Sum | Times) and isinstance(term, kind) and len(term.parts) == 2:
        yield term.parts[0], term.parts[1]
        yield term.parts[1], term.parts[0]


def is_number(term: Term, number: float) -> bool:
    """Tells whether the term is that number, once both are rounded to float32."""
    if not isinstance(term, float):
        return False
    with np.errstate(over="ignore", under="ignore"):
        return bool(np.float32(term) == np.float32(number))


def add(*terms: Term) -> Term:
    """Returns a flat sum, in which a bias stays behind the product that it was added to."""
    ordered = sorted(terms, key=lambda term: isinstance(term, Bias))
    return _sum_of([part for term in ordered for part in addends(term) if not is_number(part, 0)])


def _sum_of(parts: list[Term]) -> Term:
    return parts[0] if len(parts) == 1 else Sum(tuple(parts))


def _without_addend(term: Term, number: float) -> Term | None:
    others = [part for part in addends(term) if not is_number(part, number)]
    return _sum_of(others) if others and len(others) == len(addends(term)) - 1 else None


def multiply(first: Term, second: Term) -> Term:
    for a, b in ((first, second), (second, first)):
        if is_number(a, 1):  # dropout leaves such masks behind
            return b
        if b == Function("sigmoid", a):
            return Function("silu", a)
        if not (is_number(a, 1 / 6) and isinstance(b, Clamp) and (b.low, b.high) == (0, 6)):
            continue
        if argument := _without_addend(b.argument, 3):
            return Function("hard_sigmoid", argument)
    return Times((first, second))


def divide(numerator: Term, denominator: Term) -> Term:
    """Returns the quotient by a number, or a softsign. Declines for any other."""
    if isinstance(denominator, float) and denominator:
        return multiply(numerator, 1 / denominator)
    require(_without_addend(denominator, 1) == Function("abs", numerator))
    return Function("softsign", numerator)


def clamp(low: float, high: float, term: Term) -> Term:
    if (low, high) == (-math.inf, math.inf):
        return term
    if isinstance(term, Clamp) and max(low, term.low) < min(high, term.high):
        low = max(low, term.low)
        high = min(high, term.high)
        term = term.argument
    if (low, high) == (0, 1) and (scaled := _without_addend(term, 0.5)):
        for slope, argument in both_ways(scaled, Times):
            if is_number(slope, 0.2):
                return Function(KERAS_2_HARD_SIGMOID, argument)
    return Clamp(low, high, term)


def split_activation(term: Term) -> tuple[str, Term]:
    """Returns the activation's name and its argument."""
    if isinstance(term, Function) and term.name not in _NOT_ACTIVATIONS:
        return term.name, term.argument
    if isinstance(term, Clamp) and term.low == 0 and term.high in (6, math.inf):
        return "relu6" if term.high == 6 else "relu", term.argument
    return "linear", term
