"""Walks through the graph. A rule starts from every node, so its walks must be bounded for the pass to be linear."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

from tflite2tf.passes.rewriting.declining import attempt

MOST_STEPS = 24  # between two operators that a rule looks for
MOST_NODES = 200  # in the neighborhood of one

_Item = TypeVar("_Item", bound=Hashable)


def trail(start: _Item, step: Callable[[_Item], _Item | None]) -> Iterator[_Item]:
    """Yields `start`, and then what each step leads to, until one gives None or declines, or after MOST_STEPS."""
    item: _Item | None = start
    for _ in range(MOST_STEPS):
        if item is None:
            return
        yield item
        item = attempt(step, item)


def end_of_trail(start: _Item, step: Callable[[_Item], _Item | None]) -> _Item:
    *_, last = trail(start, step)
    return last


def nearby(
    starts: Iterable[_Item], neighbors: Callable[[_Item], Iterable[_Item]], most: int = MOST_NODES
) -> list[_Item]:
    """Returns the starts and what can be reached from them, the nearest first. It stops once it has over `most`."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for item in found:
        if len(found) > most:
            break
        for neighbor in neighbors(item):
            if neighbor not in seen:
                seen.add(neighbor)
                found.append(neighbor)
    return found
