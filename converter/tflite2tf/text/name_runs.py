"""Runs of like names as one: the 30 inputs `kv_cache_k_0` to `kv_cache_k_29` are `kv_cache_k_{0..29}`."""

import re
from collections.abc import Hashable, Iterable, Mapping
from itertools import groupby
from typing import NamedTuple

_SHORTEST_RUN = 4
_NUMBER = re.compile(r"((?<![0-9])[0-9]{1,9}(?![0-9]))")


class Run(NamedTuple):
    name: str
    positions: list[int]  # of the names that it stands for


def folded(names: Iterable[tuple[str, Hashable]]) -> list[Run]:
    """Each name comes with what must be equal within a run, such as its type. Names may differ in one number."""
    alike: dict[Hashable, dict[int, list[str]]] = {}
    for position, (name, shared) in enumerate(names):
        parts = _NUMBER.split(name)  # the numbers are at the odd places
        alike.setdefault((shared, *parts[::2]), {})[position] = parts
    return sorted((run for group in alike.values() for run in _runs(group)), key=lambda run: run.positions[0])


def _runs(group: dict[int, list[str]]) -> Iterable[Run]:
    places = range(1, len(next(iter(group.values()))), 2)
    place = max(places, key=lambda place: len({parts[place] for parts in group.values()}), default=None)
    runs: dict[Hashable, list[int]] = {}
    for position, parts in group.items():
        key = position if place is None else (*parts[:place], *parts[place + 1 :])
        runs.setdefault(key, []).append(position)
    for positions in runs.values():
        if place is None or len(positions) < _SHORTEST_RUN:
            yield from (Run("".join(group[position]), [position]) for position in positions)
        else:
            parts, numbers = group[positions[0]], _ranges(group[position][place] for position in positions)
            yield Run("".join([*parts[:place], "{", numbers, "}", *parts[place + 1 :]]), positions)


def _ranges(numbers: Iterable[str]) -> str:
    """0, 1, 2 and 5 are `0..2,5`."""
    counted = enumerate(sorted(numbers, key=int))
    spans = [[number for _, number in span] for _, span in groupby(counted, lambda item: int(item[1]) - item[0])]
    return ",".join(f"{span[0]}..{span[-1]}" if len(span) > 2 else ",".join(span) for span in spans)


def typed_names(types: Mapping[str, str]) -> str:
    """Returns a list such as `tokens: int32[1,1], kv_{0..29}: float32[1,256]`."""
    in_order = list(types.values())
    return ", ".join(f"{run.name}: {in_order[run.positions[0]]}" for run in folded(types.items()))


def dict_source(values: Mapping[str, str | None]) -> str:
    """Python for a dict, with a comprehension for each run. A value is source too; None stands for the key."""
    names, entries = list(values), []
    for run in folded(values.items()):
        members = [names[position] for position in run.positions]
        span = re.fullmatch(r"([\w/.:]*)\{(\d+)\.\.(\d+)\}([\w/.:]*)", run.name) if len(members) > 1 else None
        numbers = range(int(span[2]), int(span[3]) + 1) if span else range(0)
        if span and {f"{span[1]}{number}{span[4]}" for number in numbers} == set(members):  # none has leading zeros
            key = f"f'{span[1]}{{n}}{span[4]}'"
            entries.append(f"**{{{key}: {values[members[0]] or key} for n in {numbers}}}")
        else:
            entries += [f"{name!r}: {values[name] or repr(name)}" for name in members]
    return "{" + ", ".join(entries) + "}"
