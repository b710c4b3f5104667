"""Which layers of two graphs are the same.

The surest signs go first: a name that both have; the very same wiring; kernels of nearly the same numbers; and last a
layer's place among those that are paired by then.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from tflite2tf.comparing.layers import Layer, real_weights
from tflite2tf.ir import Array

_SAMPLED_WEIGHTS = 512
_LEAST_WEIGHTS = 16  # fewer may be alike by chance
_ALIKE = 0.9  # a cosine
_FURTHEST = 4  # layers from a paired one, which either model may have added in between


class Match(NamedTuple):
    a: Layer
    b: Layer
    paired_by: str


def match_layers(first: Sequence[Layer], second: Sequence[Layer], known: Iterable[Match]) -> list[Match]:
    """Returns the pairs in the order of `first`. Inputs are paired only as `known` says."""
    matching = _Matching(first, second, known)
    matching.by_names(attrgetter("kind"))
    matching.by_wiring()
    matching.by_weights()
    matching.by_neighbours(first, attrgetter("sources"), attrgetter("readers"))
    matching.by_neighbours(first[::-1], attrgetter("readers"), attrgetter("sources"))
    matching.by_names(attrgetter("sizes"))  # as where builtin operators stand for a custom one
    return [matching.matches[layer] for layer in first if layer in matching.matches]


class _Matching:
    def __init__(self, first: Sequence[Layer], second: Sequence[Layer], known: Iterable[Match]) -> None:
        self._first = first
        self._second = second
        self.matches = {match.a: match for match in known}
        self._taken = {match.b for match in self.matches.values()}
        self._order = {layer: position for layers in (first, second) for position, layer in enumerate(layers)}
        self._directions: dict[Layer, Array] = {}

    def _pair(self, a: Layer, b: Layer, paired_by: str) -> None:
        if self._is_free(a) and self._is_free(b):
            self.matches[a] = Match(a, b, paired_by)
            self._taken.add(b)

    def _is_free(self, layer: Layer) -> bool:
        return layer.node is not None and layer not in self.matches and layer not in self._taken

    def _groups(self, keys: Callable[[Layer], Iterable[Hashable]]) -> Iterator[tuple[list[Layer], list[Layer]]]:
        """Yields the free layers of either model that have one key."""
        groups = defaultdict[Hashable, tuple[list[Layer], list[Layer]]](lambda: ([], []))
        for side, layers in enumerate((self._first, self._second)):
            for layer in filter(self._is_free, layers):
                for key in keys(layer):
                    groups[key][side].append(layer)
        return (group for group in groups.values() if all(group))

    def by_names(self, trait: Callable[[Layer], Hashable]) -> None:
        for ours, theirs in self._groups(lambda layer: [(name, trait(layer)) for name in sorted(layer.names)]):
            if len(ours) == len(theirs) == 1:
                self._pair(ours[0], theirs[0], "name")

    def by_wiring(self) -> None:
        """Pairs by position if the graphs are wired alike, and no name says otherwise."""

        def wiring(layers: Sequence[Layer]) -> list[object]:
            return [(layer.kind, [self._order[source] for source in layer.sources]) for layer in layers]

        is_in_order = all(self._order[match.a] == self._order[match.b] for match in self.matches.values())
        if is_in_order and wiring(self._first) == wiring(self._second):
            for a, b in zip(self._first, self._second):
                self._pair(a, b, "structure")

    def by_weights(self) -> None:
        for ours, theirs in self._groups(lambda layer: [layer.kind] if self._direction(layer).size else []):
            cosines = np.stack(list(map(self._direction, ours))) @ np.stack(list(map(self._direction, theirs))).T
            is_alike = cosines > _ALIKE
            is_sole = is_alike & (is_alike.sum(0, keepdims=True) == 1) & (is_alike.sum(1, keepdims=True) == 1)
            for row, column in np.argwhere(is_sole).tolist():
                self._pair(ours[row], theirs[column], "weights")

    def _direction(self, layer: Layer) -> Array:
        """Returns some of its kernel's numbers, scaled to a length of 1; or none, if it has too few."""
        if layer not in self._directions:
            kernel, sample = layer.kernel, np.zeros(0)
            if kernel is not None and kernel.constant is not None and kernel.constant.size >= _LEAST_WEIGHTS:
                places = np.linspace(0, kernel.constant.size - 1, _SAMPLED_WEIGHTS).astype(int)
                sample = np.nan_to_num(real_weights(kernel).flat[places]).astype(float)
            self._directions[layer] = sample / (np.linalg.norm(sample) or 1)
        return self._directions[layer]

    def by_neighbours(
        self, layers: Sequence[Layer], behind: Callable[[Layer], list[Layer]], ahead: Callable[[Layer], list[Layer]]
    ) -> None:
        """Pairs each layer with a like one that lies ahead of the partners of the paired layers behind it."""
        for layer in filter(self._is_free, layers):
            anchors = [each for each in self._reached(layer, behind) if each in self.matches]
            distances = [self._reached(self.matches[anchor].b, ahead) for anchor in anchors]
            ranks = {
                other: self._rank(layer, other, distances)
                for reached in distances
                for other in reached
                if self._is_free(other) and other.kind == layer.kind
            }
            if ranks:
                self._pair(layer, min(ranks, key=ranks.__getitem__), "structure")

    def _rank(self, layer: Layer, other: Layer, distances: list[dict[Layer, int]]) -> tuple[float, ...]:
        """Returns a key that is least for the layer's likeliest partner."""
        steps = [reached[other] for reached in distances if other in reached]
        return -len(steps), sum(steps), -float(self._direction(layer) @ self._direction(other)), self._order[other]

    def _reached(self, start: Layer, neighbours: Callable[[Layer], list[Layer]]) -> dict[Layer, int]:
        """Returns the steps to each layer nearby. No way leads on through a paired one."""
        reached = dict.fromkeys(neighbours(start), 1)
        pending = list(reached)
        for layer in pending:
            if self._is_free(layer) and reached[layer] < _FURTHEST:
                further = [each for each in dict.fromkeys(neighbours(layer)) if each not in reached]
                reached.update(dict.fromkeys(further, reached[layer] + 1))
                pending += further
        return reached
