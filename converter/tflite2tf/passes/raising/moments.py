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

from tflite2tf.ir import Node, Value, dims
from tflite2tf.passes.raising.chains import NoMatch, activation_of, can_end_chain, require
from tflite2tf.passes.raising.indexed_values import Indexed
from tflite2tf.passes.raising.indices import (
    Indices,
    Layout,
    after_move,
    broadcast_from,
    dims_of,
    flat,
    is_move,
    is_same,
    listed,
    new_layout,
    size_of,
)
from tflite2tf.passes.raising.matching import Site, lone_number, made_by
from tflite2tf.passes.raising.polynomials import Polynomial, monomial

X = "x"
_MOST_OPERATORS = 200  # that are looked at for one tensor, which keeps the pass linear in the graph
_MOST_TERMS = 8
_MOST_POWER = 2
_POWERS = {"SQUARE": 2.0, "SQRT": 0.5, "RSQRT": -0.5}
_ARITHMETIC = {"ADD", "SUB", "MUL", "DIV", "SQUARED_DIFFERENCE", "MAXIMUM", "POW", "NEG", "RELU", *_POWERS}


@dataclass(eq=False)
class Reduction:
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
    tensor: Indexed


class Formula(NamedTuple):
    polynomial: Polynomial
    layout: Layout


class Expansion:
    def __init__(self, site: Site, x: Value, order: Mapping[Node, int]) -> None:
        """`order` numbers the nodes of the graph."""
        layout = new_layout(dims_of(x))
        self.views = {x: layout}  # x, and its reshapes and transposes
        self.results: dict[Node, Formula] = {}  # in the graph's order, and before any fused activation
        self._formulas = {x: Formula(Polynomial.symbol(X), layout)}
        self._reductions: list[Reduction] = []
        self._operands: dict[Value, Operand] = {}
        waiting: list[tuple[int, Node]] = []
        seen: set[Node] = set()
        readers = site.readers.get(x, [])
        while True:
            for reader in readers[: _MOST_OPERATORS - len(seen)]:
                if reader not in seen and reader in order:
                    seen.add(reader)
                    heapq.heappush(waiting, (order[reader], reader))
            if not waiting:
                break
            _, node = heapq.heappop(waiting)
            readers = site.readers.get(node.output, []) if self._add(node) else []

    def _add(self, node: Node) -> bool:
        """Whether later operators can be expanded in turn."""
        try:
            require(can_end_chain(node))
            formula = self._expand(node)
            terms = formula.polynomial.terms
            require(len(terms) <= _MOST_TERMS and all(abs(n) <= _MOST_POWER for term in terms for _, n in term))
        except NoMatch:
            return False
        self.results[node] = formula
        if is_move(node) and node.input(0) in self.views:
            self.views[node.output] = formula.layout
        if activation_of(node) == "NONE" or (activation_of(node) == "RELU" and self._is_variance(formula.polynomial)):
            self._formulas[node.output] = formula
        return node.output in self._formulas

    def _expand(self, node: Node) -> Formula:
        if node.op in _ARITHMETIC:
            layout = self._broadcast_layout(node)
            return Formula(self._arithmetic(node, *(self._polynomial(v, layout) for v in node.operands)), layout)
        require(node.optional_input(0) in self._formulas)
        polynomial, layout = self._formulas[node.input(0)]
        if is_move(node):
            return Formula(polynomial, after_move(node, layout))
        if node.op == "BROADCAST_TO":
            return Formula(polynomial, self._broadcast_layout(node))
        require(node.op in ("MEAN", "SUM") and layout)
        axes = {axis % len(layout) for axis in listed(node.input(1))}
        indices = flat(*(layout[axis] for axis in axes))
        count = size_of(indices) if node.op == "SUM" else 1
        if not indices or not isinstance(count, int):
            raise NoMatch
        kept = (axis for axis in range(len(layout)) if node.options.keep_dims or axis not in axes)
        return Formula(self._mean(polynomial, indices) * count, tuple(() if a in axes else layout[a] for a in kept))

    def _broadcast_layout(self, node: Node) -> Layout:
        shape = dims_of(node.output)
        layouts = [self._formulas[value].layout for value in node.operands if value in self._formulas]
        padded = [((),) * (len(shape) - len(layout)) + layout for layout in layouts]
        found = [{flat(indices) for indices in axis if indices} for axis in zip(*padded)]
        require(all(len(choices) < 2 for choices in found))
        layout = tuple(choices.pop() if choices else () for choices in found)
        # An axis that only another tensor has is presumed to be one of x's. That is checked when the two meet.
        for view in (layout, *reversed(self.views.values())):
            filled = tuple(own or (other if size != 1 else ()) for own, other, size in zip(layout, view, shape))
            sizes, indices = tuple(map(size_of, filled)), flat(*filled)
            if len(view) == len(shape) and len(set(indices)) == len(indices) and _numbers(sizes) == _numbers(shape):
                return filled
        raise NoMatch

    def _polynomial(self, value: Value, result: Layout) -> Polynomial:
        if value in self._formulas:
            return self._formulas[value].polynomial
        if spread := made_by(value, "FILL", "BROADCAST_TO"):
            value = spread.input(1 if spread.op == "FILL" else 0)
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
            require(not (a.terms and b.terms) and self._is_variance(a + b))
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
        if exponent == 2:
            return base * base
        epsilon = base.factor_of({})
        require(abs(exponent) == 0.5 and epsilon > 0)
        reduction, is_centered, factor = self._as_variance(base - Polynomial.number(epsilon))
        # Dividing a sum by its count leaves a factor that is 1 but for rounding, which epsilon should not show.
        epsilon = epsilon if math.isclose(factor, 1, rel_tol=1e-6) else epsilon / factor
        deviation = InverseDeviation(node, reduction, is_centered, epsilon)
        return Polynomial.symbol(deviation, 1 if exponent < 0 else -1) * math.pow(factor, exponent)

    def _as_variance(self, polynomial: Polynomial) -> tuple[Reduction, bool, float]:
        """Of a positive multiple of a variance or a mean square: along what, whether the former, and the multiple."""
        for reduction in self._reductions:
            factor = polynomial.factor_of({Moment(reduction, 2): 1})
            variance = reduction.mean_square - reduction.mean * reduction.mean
            for is_centered, spread in ((True, variance), (False, reduction.mean_square)):
                if factor > 0 and polynomial.is_close(spread * factor):
                    return reduction, is_centered, factor
        raise NoMatch

    def _is_variance(self, polynomial: Polynomial) -> bool:
        try:
            return bool(self._as_variance(polynomial))
        except NoMatch:
            return False

    def _mean(self, polynomial: Polynomial, indices: Indices) -> Polynomial:
        reduction = next((r for r in self._reductions if set(flat(r.indices)) == set(indices)), None)
        if reduction is None:
            self._reductions.append(reduction := Reduction(indices))
        require(polynomial.symbols <= {X, Moment(reduction, 1), Moment(reduction, 2)})
        mean = Polynomial()
        for product, factor in polynomial.terms.items():
            powers: dict[Hashable, int] = dict(product)
            power = powers.pop(X, 0)
            term = Polynomial([(monomial(powers), factor)])
            mean += term * Polynomial.symbol(Moment(reduction, power)) if power else term
        return mean


def _inverse(divisor: Polynomial) -> Polynomial:
    """Of a number or a deviation, neither of which is zero."""
    require(len(divisor.terms) == 1 and all(isinstance(symbol, InverseDeviation) for symbol in divisor.symbols))
    ((product, factor),) = divisor.terms.items()
    return Polynomial([(monomial({symbol: -power for symbol, power in product}), 1 / factor)])


def _numbers(shape: dims.Dims) -> list[int | None]:
    return [size if isinstance(size, int) else None for size in shape]
