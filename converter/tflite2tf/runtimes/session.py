"""A model that is loaded in its runtime. LiteRT and each kind of export have a subclass of `Session`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple, TypeAlias

from tflite2tf.cards import Card
from tflite2tf.ir import Array, Node, Value
from tflite2tf.runtimes.worker import RuntimeFailure

Tensor: TypeAlias = str | int  # a name or a number, as the runtime knows it
Tensors: TypeAlias = dict[Any, Array]  # by `Tensor`
Named: TypeAlias = dict[str, Array]  # by a signature's names


class Mode(Enum):
    PLAIN = "plain"  # as users run the model
    INNER = "inner"  # with its inner tensors, and so without the runtime's optimizer
    PINNED = "pinned"  # the same, and the readers of a pinned tensor get the pin in place of what was computed
    OPTIMIZED = "optimized"  # with pins, and with the optimizer


class Way(NamedTuple):
    """One way of running a model. Each has a state of its own, so that several can be used side by side."""

    mode: Mode = Mode.PLAIN
    part: int = 0  # of a batch that is computed in several calls
    cuts: tuple[Tensor, ...] = ()  # when it is optimized, all that any call pins; no rewrite crosses them


PLAIN = Way(Mode.PLAIN)
INNER = Way(Mode.INNER)
PINNED = Way(Mode.PINNED)


class Query(NamedTuple):
    """One call of a signature, with the carried state among its feeds."""

    way: Way
    key: str
    feeds: Tensors
    wanted: list[Tensor]
    pins: Tensors
    outputs: Collection[str] | None


class Results(NamedTuple):
    outputs: Named
    tensors: Tensors  # at least those of the wanted ones that the runtime hands out


def _unchanged(array: Array) -> Array:
    return array


class Tap(NamedTuple):
    """Where a runtime holds a value of the op graph, perhaps in another layout."""

    tensor: Tensor
    read: Callable[[Array], Array] = _unchanged  # from the tensor's layout to the value's
    pin: Callable[[Array], Array] = _unchanged  # and back


class Session(ABC):
    """A loaded model. Its methods raise RuntimeFailure if it fails, and RuntimeUnavailable if the runtime does."""

    optimizer = ""  # the runtime's name, if it rewrites the graph in the modes that allow it
    runs_in_parts = False  # it has no state, and computes no more than a call asks for
    narrows_64_bits = False  # it holds int64 in int32 and float64 in float32, and may give its results so
    has_state = True  # False if `reset` is known to change nothing

    def __init__(self) -> None:
        self.taps: Mapping[Value, Tap] = {}  # the values of the op graph that it can give and pin, if it has one
        self.rounded_by_optimizer: Container[Node] = ()  # the layers whose input it rounds to 8 bits, as LiteRT does
        self._carried: dict[Way, Named] = {}

    @property
    @abstractmethod
    def runtime(self) -> str:
        """The words that complete "Ran in ..."."""

    @property
    @abstractmethod
    def card(self) -> Card:
        """The inputs and outputs of each signature. Those with the role "state" are the session's concern."""

    def named_tensors(self) -> Mapping[str, Tensor]:
        """Returns the inner tensors by the names that the runtime's own tools show."""
        return {}

    def float_tensors(self, key: str) -> Mapping[str, Tensor]:
        """Returns by name, and in their order, the floats that a signature computes. They can be tapped and pinned."""
        return {}

    def reset(self) -> None:
        """Has the next calls start from fresh state."""
        self._carried.clear()

    def make_room(self) -> None:  # noqa: B027
        """Frees what is large and can be loaded again. The state may be lost, so `reset` comes before the next call."""

    def call(
        self,
        key: str,
        feeds: Tensors,
        wanted: Collection[Tensor] = (),
        *,
        way: Way = PLAIN,
        pins: Tensors | None = None,
        outputs: Collection[str] | None = None,
    ) -> Results:
        """Calls a signature, and carries its state on to the next call that is made in the same way.

        `wanted` are inner tensors. If the caller names the `outputs` that it needs, the others may be left out.
        State counts as a reader: where a pinned tensor is stored, the next call gets the pin. But a recurrence's own
        state does not get the pin of its result.
        """
        if way not in self._carried:
            self._carried[way] = self._first_state(way, key, feeds)
        state = self._carried[way]
        results = self._run(Query(way, key, feeds | state, list(wanted), pins or {}, outputs))
        for name in state.keys() & results.outputs.keys():
            state[name] = results.outputs.pop(name)
        return results

    def call_each(
        self,
        key: str,
        calls: Sequence[Tensors],
        wanted: Collection[Tensor] = (),
        *,
        way: Way = PLAIN,
        outputs: Collection[str] | None = None,
    ) -> list[Results]:
        """Makes these calls in turn. A runtime may take them in one request."""
        return [self.call(key, feeds, wanted, way=way, outputs=outputs) for feeds in calls]

    @abstractmethod
    def _first_state(self, way: Way, key: str, feeds: Tensors) -> Named:
        """Clears the state that the runtime keeps, and returns the first of that which is carried."""

    @abstractmethod
    def _run(self, query: Query) -> Results:
        """Makes the call. The next state is among the outputs, under the names that it is fed by."""


def require_inputs(inputs: Collection[str], feeds: Tensors) -> None:
    if feeds.keys() != set(inputs):
        raise RuntimeFailure(f"its inputs are {sorted(inputs)}, not {sorted(feeds)}")


def missing_signature(key: str) -> RuntimeFailure:
    return RuntimeFailure(f"it has no signature {key!r}")
