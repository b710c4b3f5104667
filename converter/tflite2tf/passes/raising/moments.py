"""Writes what is computed from one tensor `x` as polynomials in `x`, its means, and the inverses of its deviations.

    m = MEAN(x)                          E[x]
    v = MEAN(SQUARED_DIFFERENCE(x, m))   E[x²] - E[x]²
    r = RSQRT(ADD(v, 0.001))             r, an `InverseDeviation`
    y = MUL(SUB(x, m), MUL(r, gamma))    x r gamma - E[x] r gamma

Reshapes and transposes change only a value's layout. Any other tensor that joins in is an `Operand`.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tflite2tf.ir import Node, Value
from tflite2tf.passes.raising.polynomials import Polynomial, monomial
from tflite2tf.passes.rewriting.constants import lone_number, spread_from
from tflite2tf.passes.rewriting.declining import Declined, attempt, present, require
from tflite2tf.passes.rewriting.indices import (
    MOVES,
    Indices,
    Layout,
    after_move,
    broadcast_from,
    flat,
    is_same,
    size_of,
)
from tflite2tf.passes.rewriting.layouts import Indexed
from tflite2tf.passes.rewriting.matching import activation_of, axes_in, can_end_chain, dims_of, fixed_sizes, static
from tflite2tf.passes.rewriting.rules import Place
from tflite2tf.passes.rewriting.walks import MOST_NODES

X = "x"
_MOST_TERMS = 8
_MOST_POWER = 2
_POWERS = {"SQUARE": 2.0, "SQRT": 0.5, "RSQRT": -0.5}
_ARITHMETIC = {"ADD", "SUB", "MUL", "DIV", "SQUARED_DIFFERENCE", "MAXIMUM", "POW", "NEG", "RELU", *_POWERS}


@dataclass(eq=False)
class Reduction:
    """The indices along which a mean is taken."""

    indices: Indices

    @property
    def mean(self) -> Polynomial:
        return Polynomial.symbol(Moment(self, 1))

    @property
    def mean_square(self) -> Polynomial:
        return Polynomial.symbol(Moment(self, 2))


class Moment(NamedTuple):
    """The mean of a power of x."""

    reduction: Reduction
    power: int


@dataclass(eq=False)
class InverseDeviation:
    """`1 / sqrt(v + epsilon)`, where v is the variance of x if `is_centered`, and else its mean square."""

    node: Node
    reduction: Reduction
    is_centered: bool
    epsilon: float


@dataclass(eq=False)
class Operand:
    """A tensor that is not computed from x, such as a scale."""

    tensor: Indexed


class Formula(NamedTuple):
    polynomial: Polynomial
    layout: Layout


class _Spread(NamedTuple):
    """A positive multiple of the variance of x if `is_centered`, and else of its mean square."""

    reduction: Reduction
    is_centered: bool
    factor: float


class Expansion:
    """The formulas of the operators that are near `x` and have one."""

    def __init__(self, x: Value, places: Mapping[Node, Place]) -> None:
        layout = Indexed.of(x).layout
        self.views = {x: layout}  # x, and its reshapes and transposes
        self.results: dict[Node, Formula] = {}  # in the graph's order, and before any fused activation
        self._formulas = {x: Formula(Polynomial.symbol(X), layout)}
        self._reductions: list[Reduction] = []
        self._operands: dict[Value, Operand] = {}
        self._expand_in_order(x, places)

    def _expand_in_order(self, x: Value, places: Mapping[Node, Place]) -> None:
        """Goes forward in the graph's order, so that each operand has its formula before the nodes that read it."""
        waiting: list[tuple[Place, Node]] = []
        seen: set[Node] = set()

        def add_readers(value: Value) -> None:
            for reader in sorted(set(value.readers) - seen, key=places.__getitem__)[: MOST_NODES - len(seen)]:
                seen.add(reader)
                heapq.heappush(waiting, (places[reader], reader))

        add_readers(x)
        while waiting:
            _, node = heapq.heappop(waiting)
            attempt(self._add, node)
            if node in self.results and node.output in self._formulas:
                add_readers(node.output)

    def _add(self, node: Node) -> None:
        require(can_end_chain(node))
        formula = self._expand(node)
        terms = formula.polynomial.terms
        require(len(terms) <= _MOST_TERMS and all(abs(power) <= _MOST_POWER for term in terms for _, power in term))
        self.results[node] = formula
        if node.op in MOVES and node.input(0) in self.views:
            self.views[node.output] = formula.layout
        if activation_of(node) == "NONE" or (activation_of(node) == "RELU" and self._is_spread(formula.polynomial)):
            self._formulas[node.output] = formula

    def _expand(self, node: Node) -> Formula:
        if node.op in _ARITHMETIC:
            layout = self._broadcast_layout(node)
            operands = [self._polynomial(value, layout) for value in node.operands]
            return Formula(self._arithmetic(node, *operands), layout)
        require(node.optional_input(0) in self._formulas)
        polynomial, layout = self._formulas[node.input(0)]
        if node.op in MOVES:
            return Formula(polynomial, after_move(node, layout))
        if node.op == "BROADCAST_TO":
            return Formula(polynomial, self._broadcast_layout(node))
        require(node.op in ("MEAN", "SUM") and layout)
        axes = set(present(axes_in(node.input(1), len(layout))))
        indices = flat(*(layout[axis] for axis in axes))
        require(indices)
        [count] = static((size_of(indices) if node.op == "SUM" else 1,))
        if node.options.keep_dims:
            kept = tuple(() if axis in axes else own for axis, own in enumerate(layout))
        else:
            kept = tuple(own for axis, own in enumerate(layout) if axis not in axes)
        return Formula(self._mean(polynomial, indices) * count, kept)

    def _broadcast_layout(self, node: Node) -> Layout:
        """Returns the layout of the node's result. Declines if its operands have different indices on one axis."""
        shape = dims_of(node.output)
        layouts = [self._formulas[value].layout for value in node.operands if value in self._formulas]
        padded = [((),) * (len(shape) - len(layout)) + layout for layout in layouts]
        found = [{flat(indices) for indices in axis if indices} for axis in zip(*padded)]
        require(all(len(choices) < 2 for choices in found))
        layout = tuple(choices.pop() if choices else () for choices in found)
        # An axis that only another tensor has is presumed to be one of x's. That is checked when the two meet.
        for view in (layout, *reversed(self.views.values())):
            filled = tuple(own or (other if size != 1 else ()) for own, other, size in zip(layout, view, shape))
            sizes = tuple(map(size_of, filled))
            indices = flat(*filled)
            if (
                len(view) == len(shape)
                and len(set(indices)) == len(indices)
                and fixed_sizes(sizes) == fixed_sizes(shape)
            ):
                return filled
        raise Declined

    def _polynomial(self, value: Value, result: Layout) -> Polynomial:
        if value in self._formulas:
            return self._formulas[value].polynomial
        value = spread_from(value) or value
        number = lone_number(value)
        if number is not None:
            require(math.isfinite(number))
            return Polynomial.number(number)
        layout = broadcast_from(result, dims_of(value))
        if value not in self._operands or not is_same(self._operands[value].tensor.layout, layout):
            self._operands[value] = Operand(Indexed(value, layout))
        return Polynomial.symbol(self._operands[value])

    def _arithmetic(self, node: Node, a: Polynomial, b: Polynomial | None = None) -> Polynomial:
        if node.op in _POWERS:
            return self._power(node, a, _POWERS[node.op])
        b = b or Polynomial()
        if node.op in ("MAXIMUM", "RELU"):  # against a variance that rounding has made negative
            require(not (a.terms and b.terms) and self._is_spread(a + b))
            return a + b
        if node.op == "POW":
            require(not b.symbols)
            return self._power(node, a, b.factor_of({}))
        if node.op in ("MUL", "DIV"):
            return a * (b if node.op == "MUL" else _inverse(b))
        require(not a.would_absorb(b))
        if node.op == "SQUARED_DIFFERENCE":
            return (a - b) * (a - b)
        return {"ADD": a + b, "SUB": a - b, "NEG": b - a}[node.op]

    def _power(self, node: Node, base: Polynomial, exponent: float) -> Polynomial:
        """Returns a square, or the root of a spread plus an epsilon, or the inverse of that root."""
        if exponent == 2:
            return base * base
        epsilon = base.factor_of({})
        require(abs(exponent) == 0.5 and epsilon > 0)
        reduction, is_centered, factor = self._as_spread(base - Polynomial.number(epsilon))
        # Dividing a sum by its count leaves a factor that is 1 but for rounding, which epsilon should not show.
        if not math.isclose(factor, 1, rel_tol=1e-6):
            epsilon /= factor
        deviation = InverseDeviation(node, reduction, is_centered, epsilon)
        return Polynomial.symbol(deviation, 1 if exponent < 0 else -1) * math.pow(factor, exponent)

    def _as_spread(self, polynomial: Polynomial) -> _Spread:
        for reduction in self._reductions:
            factor = polynomial.factor_of({Moment(reduction, 2): 1})
            variance = reduction.mean_square - reduction.mean * reduction.mean
            for is_centered, spread in ((True, variance), (False, reduction.mean_square)):
                if factor > 0 and polynomial.is_close(spread * factor):
                    return _Spread(reduction, is_centered, factor)
        raise Declined

    def _is_spread(self, polynomial: Polynomial) -> bool:
        return attempt(self._as_spread, polynomial) is not None

    def _mean(self, polynomial: Polynomial, indices: Indices) -> Polynomial:
        """Returns the mean along the indices, in which each power of x becomes a moment."""
        reduction = next((r for r in self._reductions if set(flat(r.indices)) == set(indices)), None)
        if reduction is None:
            reduction = Reduction(indices)
            self._reductions.append(reduction)
        require(polynomial.symbols <= {X, Moment(reduction, 1), Moment(reduction, 2)})
        mean = Polynomial()
        for product, factor in polynomial.terms.items():
            powers: dict[Hashable, int] = dict(product)
            power = powers.pop(X, 0)
            term = Polynomial([(monomial(powers), factor)])
            if power:
                term *= Polynomial.symbol(Moment(reduction, power))
            mean += term
        return mean


def _inverse(divisor: Polynomial) -> Polynomial:
    """Returns the inverse of a number or a deviation, neither of which is zero."""
    require(len(divisor.terms) == 1 and all(isinstance(symbol, InverseDeviation) for symbol in divisor.symbols))
    ((product, factor),) = divisor.terms.items()
    return Polynomial([(monomial({symbol: -power for symbol, power in product}), 1 / factor)])
