"""Sums of products of symbols. Two spellings of one formula expand to the same polynomial."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import TypeAlias

# A product of symbols, each with its power.
Monomial: TypeAlias = frozenset[tuple[Hashable, int]]
_ROUNDING = 3e-7  # of a float32 such as 1/n, after a few operations
_FAINT = 1e-4  # a term this much smaller than a like one is no part of any layer's formula


def monomial(powers: Mapping[Hashable, int]) -> Monomial:
    return frozenset((symbol, power) for symbol, power in powers.items() if power)


class Polynomial:
    def __init__(self, terms: Iterable[tuple[Monomial, float]] = ()) -> None:
        """Drops the terms that cancel but for rounding, so that a polynomial is zero if it has no terms."""
        self.terms: dict[Monomial, float] = {}
        for product, factor in terms:
            earlier = self.terms.pop(product, 0.0)
            tolerance = _ROUNDING if product else 0  # what is left of two plain numbers is an epsilon
            if not math.isclose(earlier, -factor, rel_tol=tolerance):
                self.terms[product] = earlier + factor

    @staticmethod
    def number(factor: float) -> Polynomial:
        return Polynomial([(frozenset(), factor)])

    @staticmethod
    def symbol(symbol: Hashable, power: int = 1) -> Polynomial:
        return Polynomial([(monomial({symbol: power}), 1.0)])

    @property
    def symbols(self) -> set[Hashable]:
        return {symbol for product in self.terms for symbol, _ in product}

    def factor_of(self, powers: Mapping[Hashable, int]) -> float:
        return self.terms.get(monomial(powers), 0.0)

    def is_close(self, other: Polynomial) -> bool:
        return not (self - other).terms

    def would_absorb(self, other: Polynomial) -> bool:
        """Tells whether a sum would hide a term of either in a far larger one, where it could pass for rounding."""
        for product in self.terms.keys() & other.terms.keys():
            smaller, larger = sorted([abs(self.terms[product]), abs(other.terms[product])])
            if product and smaller < _FAINT * larger:
                return True
        return False

    def with_numbers(self, numbers: Mapping[Hashable, float]) -> Polynomial:
        """Returns the polynomial with numbers in place of some symbols."""
        return Polynomial(
            (
                frozenset((symbol, power) for symbol, power in product if symbol not in numbers),
                factor * math.prod(numbers[symbol] ** power for symbol, power in product if symbol in numbers),
            )
            for product, factor in self.terms.items()
        )

    def __add__(self, other: Polynomial) -> Polynomial:
        return Polynomial([*self.terms.items(), *other.terms.items()])

    def __sub__(self, other: Polynomial) -> Polynomial:
        return self + other * -1.0

    def __mul__(self, other: Polynomial | float) -> Polynomial:
        if not isinstance(other, Polynomial):
            other = Polynomial.number(other)
        return Polynomial((_times(p, q), a * b) for p, a in self.terms.items() for q, b in other.terms.items())


def _times(a: Monomial, b: Monomial) -> Monomial:
    powers = Counter(dict(a))
    powers.update(dict(b))
    return monomial(powers)
