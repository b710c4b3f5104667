"""Two sessions on the same calls. The first says what each paired value should be, and the second what it is."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from copy import copy
from typing import NamedTuple, TypeAlias

from tflite2tf.comparison.pairing import Output, Pairing
from tflite2tf.ir import Array, Value
from tflite2tf.runtimes.session import PLAIN, Mode, Named, Session, Tensors, Way
from tflite2tf.runtimes.worker import RuntimeFailure

_KEPT_BYTES = 2**29
_NARROWED = {"int64": "int32", "uint64": "uint32", "float64": "float32", "complex128": "complex64"}


class Call(NamedTuple):
    """One call of the second model. The first is called once for each part of a batch."""

    key: str
    parts: list[Tensors]  # the first model's feeds
    rows: int | None = None  # of a batch
    repeated_to: int | None = None  # the rows of a larger batch, which the caller makes of copies of those


Run: TypeAlias = list[Call]  # calls in a row, from fresh state


class Expected(NamedTuple):
    """A call that the first model has made."""

    call: Call
    parts: list[Tensors]  # its feeds, outputs and inner tensors, for each part of a batch
    feeds: Named  # the second model's inputs
    wants: dict[Value, Array]  # what the second model's values should be

    @property
    def key(self) -> str:
        return self.call.key

    @property
    def nbytes(self) -> int:
        arrays = [*(array for part in self.parts for array in part.values()), *self.wants.values()]
        return sum({id(array): array.nbytes for array in arrays}.values())


class Found(NamedTuple):
    """What the second model has computed."""

    outputs: Named
    values: dict[Value, Array]


class Comparison:
    def __init__(
        self, first: Session, second: Session, pairings: Mapping[str, Pairing], resets_each_call: bool = False
    ) -> None:
        """`pairings` go by the second model's signatures. `resets_each_call` says that this one keeps no state."""
        self.first = first
        self.second = second
        self.pairings = pairings
        self.resets_each_call = resets_each_call
        self.refusals: list[str] = []  # the first model's, of calls that were then left out
        self._kept: dict[int, tuple[Run, list[Expected]]] = {}  # by the run's identity
        self._room = _KEPT_BYTES

    def against(self, second: Session) -> Comparison:
        """Returns a comparison with another second model, which shares the calls that the first has made."""
        other = copy(self)
        other.second = second
        return other

    def anew(self) -> Comparison:
        """Returns a comparison of the same models with no calls yet. This one frees the tensors that it has kept."""
        self._kept.clear()
        return Comparison(self.first, self.second, self.pairings, self.resets_each_call)

    def expected_calls(self, runs: Iterable[Run]) -> Iterator[Expected]:
        """Yields each call that the first model makes. The second is reset before each run, to follow it."""
        for run in runs:
            self.second.reset()
            yield from self.first_calls(run)

    def first_calls(self, run: Run) -> Iterator[Expected]:
        """Yields the first model's calls of one run. They are kept if there is room, since kernels can be slow."""
        if id(run) in self._kept:
            yield from self._kept[id(run)][1]
            return
        kept: list[Expected] = []
        room = self._room
        self.first.reset()
        for call in run:
            if self.resets_each_call:
                self.first.reset()
            try:
                expected = self._call_first(call)
            except RuntimeFailure as failure:
                self.refusals.append(str(failure))
                break  # the state is no longer to be trusted
            room -= expected.nbytes
            if room >= 0:
                kept.append(expected)
            else:
                kept.clear()
            yield expected
        if kept and room >= 0:
            self._kept[id(run)] = run, kept
            self._room = room

    def _call_first(self, call: Call) -> Expected:
        pairing = self.pairings[call.key]
        mode = Mode.INNER if pairing.first_tensors else Mode.PLAIN
        parts = []
        for part, feeds in enumerate(call.parts):
            outputs, tensors = self.first.call(pairing.first_key, feeds, pairing.first_tensors, way=Way(mode, part))
            parts.append(tensors | feeds | {Output(name): array for name, array in outputs.items()})
        values = (*pairing.inputs.values(), *pairing.inner, *pairing.outputs.values())
        wants = {value: x for value in values if (x := pairing.expected(value, parts, call.rows)) is not None}
        feeds = {name: wants[value] for name, value in pairing.inputs.items() if value in wants}
        return Expected(call, parts, feeds, wants)

    def call_second(
        self,
        key: str,
        feeds: Named,
        wanted: Collection[Value] = (),
        *,
        way: Way = PLAIN,
        pins: Mapping[Value, Array] | None = None,
        outputs: Collection[str] | None = None,
    ) -> Found:
        """Calls the second model as `Session.call` does, but by the values that it has taps for."""
        taps = self.second.taps
        tensors = [taps[value].tensor for value in wanted]
        pinned = {taps[value].tensor: taps[value].pin(array) for value, array in (pins or {}).items() if value in taps}
        results = self.second.call(key, feeds, tensors, way=way, pins=pinned, outputs=outputs)
        given = (value for value in wanted if taps[value].tensor in results.tensors)
        try:
            values = {value: taps[value].read(results.tensors[taps[value].tensor]) for value in given}
        except ValueError as error:
            raise RuntimeFailure(f"an inner tensor has another shape than it should: {error}") from error
        if not self.second.narrows_64_bits:
            return Found(results.outputs, values)
        paired = self.pairings[key].outputs
        return Found(
            {name: _widened(paired.get(name), array) for name, array in results.outputs.items()},
            {value: _widened(value, array) for value, array in values.items()},
        )


def _widened(value: Value | None, array: Array) -> Array:
    """Gives 64-bit numbers that a runtime holds in 32 bits their type again, so that only their values count."""
    if value is None or value.dtype is None or _NARROWED.get(value.dtype) != array.dtype.name:
        return array
    return array.astype(value.dtype.numpy)
