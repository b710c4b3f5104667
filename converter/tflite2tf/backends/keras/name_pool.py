"""Hands out `name`, `name_1`, `name_2` and so on, without trying all that are taken each time."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable


class NamePool:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self._next: Counter[str] = Counter()  # for each stem, the first number that has not been tried
        self._released: dict[str, list[int]] = defaultdict(list)  # for each stem, a heap of numbers
        self._origins: dict[str, tuple[str, int]] = {}

    def claim(self, stem: str) -> str:
        """Takes the stem, or the stem with the lowest number that is free."""
        while True:
            if self._released[stem]:
                number = heapq.heappop(self._released[stem])
            else:
                number = self._next[stem]
                self._next[stem] += 1
            name = f"{stem}_{number}" if number else stem
            if name not in self.taken:
                self.taken.add(name)
                self._origins[name] = stem, number
                return name

    def release(self, name: str) -> None:
        stem, number = self._origins.pop(name)
        self.taken.remove(name)
        heapq.heappush(self._released[stem], number)
