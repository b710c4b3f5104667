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
from tflite2tf.text.quoting import quoted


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
    ours, theirs = pairs.input_ports[giver], pairs.input_ports[1 - giver]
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
        """Raises UsageError if the data fits neither model, or one alone."""
        for pairs in self._signatures:
            readers, giver = self._start(pairs)
            if not readers:
                self.notes[f"The data does not feed the signature {quoted(pairs.keys[0])}."] = None
            for samples in zip(*readers):
                yield self._round(pairs, samples, giver)

    def _samples(self, pairs: Pairs, side: int) -> Iterator[Sample]:
        """Yields those of one signature, as one model takes them. The data may also name the others' inputs."""
        inputs = {each.keys[side]: _all_inputs(each, side) for each in self._signatures}
        samples = read_samples(self._data, inputs, self._fitting)
        return (sample for sample in samples if sample.signature == pairs.keys[side])

    def _start(self, pairs: Pairs) -> tuple[list[Iterator[Sample]], int | None]:
        """Returns both models' samples; or one model's, and which that is; or none, if the data is not for these."""
        readers: dict[int, Iterator[Sample]] = {}
        firsts: dict[int, Sample] = {}
        errors = []
        for side in (0, 1):
            reader = self._samples(pairs, side)
            try:
                firsts[side] = next(reader)
            except StopIteration:
                return [], None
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
        if not _differ_in_form(pairs):
            return 0
        lead = sum(_knowledge(theirs) - _knowledge(ours) for ours, theirs in _paired_ports(pairs))
        if lead and (self._rests_on_defaults(pairs, a) or _are_codes(pairs, a, b)):
            return int(lead > 0)
        return None

    def _rests_on_defaults(self, pairs: Pairs, sample: Sample) -> bool:
        """Tells whether it is a photo or a sound for which a model that says nothing would get a guess."""
        if any(fitted.frame for fitted in sample.fitted.values()):
            return not (self._fitting.mean or self._fitting.std)
        has_rate = any(port.metadata.sample_rate for ports in pairs.input_ports for port in ports.values())
        return has_rate and any(fitted.is_windowed for fitted in sample.fitted.values())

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
        own = ({name: given[name] for name in ports} for given, ports in zip(feeds, pairs.input_ports))
        return Call.of(pairs, *own)


def _with_handed_over(pairs: Pairs, giver: int, feeds: Named) -> list[Named]:
    others = handed_over(pairs, giver, feeds)
    if others is None:
        raise UsageError(f"some of the data has a shape that {'AB'[giver]} takes, and {'BA'[giver]} does not")
    return [feeds | others, feeds] if giver else [feeds, feeds | others]


def _all_inputs(pairs: Pairs, side: int) -> dict[str, Port]:
    """Returns a model's inputs, which also go by their partners' names, and those of the other that have no partner."""
    ours, theirs = dict(pairs.input_ports[side]), dict(pairs.input_ports[1 - side])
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


def _paired_ports(pairs: Pairs) -> list[tuple[Port, Port]]:
    ours, theirs = pairs.input_ports
    return [(ours[pair.a], theirs[pair.b]) for pair in pairs.inputs]


def _differ_in_form(pairs: Pairs) -> bool:
    return any(_form(ours) != _form(theirs) for ours, theirs in _paired_ports(pairs))


def _are_codes(pairs: Pairs, a: Sample, b: Sample) -> bool:
    """Tells whether an array's integers have gone unchanged both to an input of codes and to one of floats."""
    fed = [(a.calls[0][pair.a], b.calls[0][pair.b]) for pair in pairs.inputs]
    mixed = [(ours, theirs) for ours, theirs in fed if (ours.dtype.kind == "f") != (theirs.dtype.kind == "f")]
    return any(np.array_equal(ours, theirs) and ours.any() for ours, theirs in mixed)


def _knowledge(port: Port) -> int:
    """Returns how much an input says of the numbers that it expects. Its metadata says more than its range."""
    if port.metadata.mean or port.metadata.sample_rate:
        return 2
    return int(port.codes is not None or port.dtype == "uint8")


def _notes(a: Sample, b: Sample) -> list[str]:
    shared = [note for note in a.notes if note in b.notes]
    own = [f"{model}: {note}" for model, sample in zip("AB", (a, b)) for note in sample.notes if note not in shared]
    return shared + own
