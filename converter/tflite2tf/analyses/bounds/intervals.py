"""Closed intervals, and their arithmetic."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from tflite2tf.ir import DType

LARGEST_SIZE = 2**30  # of an axis whose size is free, and of a product of sizes


class Interval(NamedTuple):
    low: float
    high: float

    @property
    def magnitude(self) -> float:
        return max(abs(self.low), abs(self.high))

    def lies_in(self, other: Interval) -> bool:
        return other.low <= self.low and self.high <= other.high

    def clamped_to(self, other: Interval) -> Interval:
        low, high = (min(max(end, other.low), other.high) for end in self)
        return Interval(low, high)

    def negated(self) -> Interval:
        return Interval(-self.high, -self.low)

    def plus(self, other: Interval) -> Interval:
        return spanning([self.low + other.low, self.high + other.high])

    def times(self, other: Interval) -> Interval:
        return spanning(a * b if a and b else 0 for a in self for b in other)

    def rounded_outward(self) -> Interval:
        low = math.floor(self.low) if math.isfinite(self.low) else self.low
        high = math.ceil(self.high) if math.isfinite(self.high) else self.high
        return Interval(float(low), float(high))


ANY = Interval(-math.inf, math.inf)
ZERO = Interval(0, 0)
ZERO_OR_ONE = Interval(0, 1)


def spanning(numbers: Iterable[float]) -> Interval:
    listed = [float(number) for number in numbers]
    if not listed:
        return ZERO
    if any(map(math.isnan, listed)):
        return ANY
    return Interval(min(listed), max(listed))


def union(intervals: Iterable[Interval]) -> Interval:
    return spanning(end for interval in intervals for end in interval)


def of_type(dtype: DType | None) -> Interval:
    if dtype is DType.BOOL:
        return ZERO_OR_ONE
    if dtype is not None and dtype.is_integer:
        return spanning(dtype.limits)
    return ANY


INT32 = of_type(DType.INT32)
