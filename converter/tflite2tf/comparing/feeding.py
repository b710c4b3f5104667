"""Gives two models the same inputs, each in the form that it takes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from tflite2tf.cards import Port
from tflite2tf.comparing.ends import as_feed, port_reals
from tflite2tf.comparing.pairs import Pairs
from tflite2tf.errors import UsageError
from tflite2tf.inputs import Data, Fitting, Sample, read_samples
from tflite2tf.runtimes.session import Named


class Call(NamedTuple):
    feeds: tuple[Named, Named]  # A's and B's
    rows: tuple[int, int]  # of their batches, in proportion

    @staticmethod
    def of(pairs: Pairs, a: Named, b: Named) -> "Call":
        sizes = ((a[pair.a].shape, b[pair.b].shape) for pair in pairs.inputs)
        batches = ((x, y) for x, y in sizes if x[:1] != y[:1] and x[1:] and math.prod(x[1:]) == math.prod(y[1:]))
        first, second = next(batches, ((1,), (1,)))
        return Call((a, b), (first[0], second[0]))


class Round(NamedTuple):
    """One sample as both models get it. They start it from fresh state."""

    pairs: Pairs
    calls: Iterator[Call]
    samples: Sequence[Sample] = ()  # A's and B's, unless the inputs are random


def handed_over(pairs: Pairs, giver: int, feeds: Named) -> Named | None:
    """Returns the other model's paired inputs, with the same real numbers; or None if it takes other shapes."""
    ours, theirs = (pairs.sides[side].card[pairs.keys[side]].inputs for side in (giver, 1 - giver))
    found = {}
    for pair in pairs.inputs:
        source, target = (pair.b, pair.a) if giver else (pair.a, pair.b)
        array = as_feed(port_reals(feeds[source], ours[source]), theirs[target])
        if array is None:
            return None
        found[target] = array
    return found


class UserData:
    """Reads the data as the rounds are asked for, and keeps none of it.

    A model that says how it wants a photo gets it so. One that does not say gets the real numbers that the other got.
    """

    def __init__(self, signatures: Sequence[Pairs], data: Data, fitting: Fitting) -> None:
        self._signatures = [pairs for pairs in signatures if pairs.inputs] or signatures
        self._data = data
        self._fitting = fitting
        self.notes: dict[str, None] = {}

    def rounds(self) -> Iterator[Round]:
        """Raises UsageError if the data feeds no signature."""
        errors = []
        for pairs in self._signatures:
            try:
                readers, giver = self._start(pairs)
            except UsageError as error:
                errors.append(error)
                continue
            for samples in zip(*readers):
                yield self._round(pairs, samples, giver)
        if len(errors) == len(self._signatures):
            raise errors[0]

    def _start(self, pairs: Pairs) -> tuple[list[Iterator[Sample]], int | None]:
        """Returns both models' samples; or one model's, and which that is."""
        readers: dict[int, Iterator[Sample]] = {}
        firsts: dict[int, Sample] = {}
        errors = []
        for side in (0, 1):
            reader = read_samples(self._data, {pairs.keys[side]: _all_inputs(pairs, side)}, self._fitting)
            try:
                firsts[side] = next(reader)
            except UsageError as error:
                errors.append(error)
            else:
                readers[side] = chain([firsts[side]], reader)
        giver = next(iter(firsts), None) if errors else self._giver(pairs, firsts)
        if giver is not None and handed_over(pairs, giver, firsts[giver].calls[0]) is not None:
            return [readers[giver]], giver
        if errors:
            raise errors[0]
        return list(readers.values()), None

    def _giver(self, pairs: Pairs, firsts: Mapping[int, Sample]) -> int | None:
        """Returns the model whose reading of the data both should get, or None if each knows best."""
        a, b = firsts[0], firsts[1]
        if len(a.calls) != len(b.calls):  # one takes a row at a time what the other takes as a batch
            return int(len(b.calls) > len(a.calls))
        ports = [pairs.sides[side].card[pairs.keys[side]].inputs for side in (0, 1)]
        ends = [(ports[0][pair.a], ports[1][pair.b]) for pair in pairs.inputs]
        if all(_form(ours) == _form(theirs) for ours, theirs in ends):
            return 0
        lead = sum(_knowledge(theirs) - _knowledge(ours) for ours, theirs in ends)
        is_photo = any(fitted.frame for fitted in a.fitted.values()) and not (self._fitting.mean or self._fitting.std)
        is_sound = any(fitted.is_windowed for fitted in a.fitted.values()) and not any(p.codes for p in chain(*ends))
        are_codes = all(np.array_equal(a.calls[0][pair.a], b.calls[0][pair.b]) for pair in pairs.inputs)
        are_codes = are_codes and any(array.any() for array in a.calls[0].values() if array.dtype != object)
        return int(lead > 0) if lead and (is_photo or is_sound or are_codes) else None

    def _round(self, pairs: Pairs, samples: Sequence[Sample], giver: int | None) -> Round:
        if giver is None:
            a, b = samples
            if len(a.calls) != len(b.calls):
                raise UsageError(f"A takes {a.title or 'the data'} in {len(a.calls)} calls, and B in {len(b.calls)}")
            self.notes.update(dict.fromkeys(_notes(a, b)))
            return Round(pairs, (self._call(pairs, feeds) for feeds in zip(a.calls, b.calls)), samples)
        [sample] = samples
        self.notes.update(dict.fromkeys(sample.notes))
        if _differ_in_form(pairs):
            self.notes[f"That is how {'AB'[giver]} takes the data, and {'BA'[giver]} got the same real numbers."] = None
        calls = (self._call(pairs, _with_handed_over(pairs, giver, feeds)) for feeds in sample.calls)
        return Round(pairs, calls, [sample._replace(signature=key) for key in pairs.keys])

    @staticmethod
    def _call(pairs: Pairs, feeds: Sequence[Named]) -> Call:
        inputs = (side.card[key].inputs for side, key in zip(pairs.sides, pairs.keys))
        return Call.of(pairs, *({name: given[name] for name in names} for given, names in zip(feeds, inputs)))


def _with_handed_over(pairs: Pairs, giver: int, feeds: Named) -> list[Named]:
    others = handed_over(pairs, giver, feeds)
    if others is None:
        raise UsageError(f"some of the data has a shape that {'AB'[giver]} takes, and {'BA'[giver]} does not")
    return [feeds | others, feeds] if giver else [feeds, feeds | others]


def _all_inputs(pairs: Pairs, side: int) -> dict[str, Port]:
    """Returns a model's inputs, which also go by their partners' names, and those of the other that have no partner."""
    ours, theirs = (dict(pairs.sides[each].card[pairs.keys[each]].inputs) for each in (side, 1 - side))
    for pair in pairs.inputs:
        name, partner = (pair.b, pair.a) if side else (pair.a, pair.b)
        own, others = ours[name].aliases, theirs.pop(partner).aliases
        of_a, of_b = (others, own) if side else (own, others)
        names_in_b = (alias for alias in of_b if not alias.startswith("%"))  # a tensor's number is the one in A
        ours[name] = ours[name]._replace(aliases=(*of_a, *names_in_b, partner))
    return theirs | ours


def _form(port: Port) -> tuple[object, ...]:
    """Returns all that decides which numbers an input gets of a file."""
    return port.dtype, port.codes, port.metadata.mean, port.metadata.std, port.metadata.sample_rate


def _differ_in_form(pairs: Pairs) -> bool:
    ours, theirs = (side.card[key].inputs for side, key in zip(pairs.sides, pairs.keys))
    return any(_form(ours[pair.a]) != _form(theirs[pair.b]) for pair in pairs.inputs)


def _knowledge(port: Port) -> int:
    """Returns how much an input says of the numbers that it expects. Its metadata says more than its range."""
    if port.metadata.mean or port.metadata.sample_rate:
        return 2
    return int(port.codes is not None or port.dtype == "uint8")


def _notes(a: Sample, b: Sample) -> list[str]:
    shared = [note for note in a.notes if note in b.notes]
    own = [f"{model}: {note}" for model, sample in zip("AB", (a, b)) for note in sample.notes if note not in shared]
    return shared + own
