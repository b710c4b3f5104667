"""A .tflite in LiteRT. Its tensors go by their indices in the file."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from tflite2tf.analyses.model_card import card_of
from tflite2tf.cards import Card
from tflite2tf.ir import Model, Signature, Value
from tflite2tf.runtimes.kernels import KERNEL_NAMES, XNNPACK
from tflite2tf.runtimes.model_bytes import Loadable, source_of
from tflite2tf.runtimes.session import (
    PLAIN,
    Named,
    Query,
    Results,
    Session,
    Tensor,
    Tensors,
    Way,
    missing_signature,
    require_inputs,
)
from tflite2tf.runtimes.worker import LITERT, TIMEOUT_SECONDS, RuntimeFailure

_MOST_CALLS_A_REQUEST = 32


class NoKernels(RuntimeFailure):
    """None of the sets of kernels that a session had to choose from can run the model."""


class Setup(NamedTuple):
    """What an interpreter is made of."""

    model: Loadable
    kernels: str
    # Without this, it gives only the subgraph's outputs. XNNPACK keeps nothing else, so its file must list them.
    gives_inner_tensors: bool = False


class Entry(NamedTuple):
    """Where a signature lies in the file."""

    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]
    results: list[int]  # all outputs of the subgraph, named or not

    @staticmethod
    def of(signature: Signature, subgraph: int, index_of: Callable[[Value], int] = attrgetter("tensor_index")) -> Entry:
        inputs = {name: index_of(value) for name, value in signature.inputs.items()}
        outputs = {name: index_of(value) for name, value in signature.outputs.items()}
        return Entry(subgraph, inputs, outputs, list(map(index_of, signature.graph.outputs)))

    def by_index(self, feeds: Tensors) -> Tensors:
        if any(isinstance(tensor, int) for tensor in feeds):
            return feeds
        require_inputs(self.inputs, feeds)
        return {self.inputs[name]: array for name, array in feeds.items()}


class LiteRTSession(Session):
    """Takes feeds by the signature's names, or by indices. A call's `tensors` include the subgraph's outputs."""

    def __init__(
        self,
        name: str,
        model: Model,
        setup: Setup,
        entries: Mapping[str, Entry] | None = None,
        fallbacks: Iterable[Setup] | None = None,
    ) -> None:
        """Makes a session whose interpreters replace those of an earlier one of that name.

        `entries` are needed if the model is not as it was imported from the setup's file. With `fallbacks`, the first
        call tries one after the other for as long as it fails, and raises NoKernels after the last.
        """
        super().__init__()
        self.model = model
        self._name = name
        self._setup = setup
        self._entries = entries or {
            key: Entry.of(signature, model.graphs.index(signature.graph)) for key, signature in model.signatures.items()
        }
        self._fallbacks = None if fallbacks is None else iter(fallbacks)
        self._has_choice = fallbacks is not None
        self._loaded: set[Way] = set()
        self._timeout: float = TIMEOUT_SECONDS

    @property
    def kernels(self) -> str:
        return self._setup.kernels

    @property
    def runtime(self) -> str:
        from importlib.metadata import version  # slow to load

        return f"LiteRT {version('ai-edge-litert')}, {KERNEL_NAMES[self.kernels]}"

    @cached_property
    def card(self) -> Card:
        return card_of(self.model)

    @contextmanager
    def time_limit(self, seconds: float) -> Iterator[None]:
        """Has a call that takes longer raise RuntimeUnavailable."""
        self._timeout = seconds
        try:
            yield
        finally:
            self._timeout = TIMEOUT_SECONDS

    def call_each(
        self,
        key: str,
        calls: Sequence[Tensors],
        wanted: Collection[Tensor] = (),
        *,
        way: Way = PLAIN,
        outputs: Collection[str] | None = None,
    ) -> list[Results]:
        results = []
        if calls and way not in self._carried:  # the first call chooses the kernels, and starts from fresh state
            results.append(self.call(key, calls[0], wanted, way=way, outputs=outputs))
        for start in range(len(results), len(calls), _MOST_CALLS_A_REQUEST):
            query = Query(way, key, {}, list(wanted), {}, outputs)
            results += self._invoke(query, calls[start : start + _MOST_CALLS_A_REQUEST])
        self._require_outputs(results, outputs)
        return results

    def make_room(self) -> None:
        LITERT.call("unload", [self._slot(way) for way in self._loaded])
        self._loaded.clear()

    def _slot(self, way: Way) -> str:
        return f"{self._name} {way.mode.value} {way.part}"

    def _first_state(self, way: Way, key: str, feeds: Tensors) -> Named:
        self._loaded.discard(way)  # only a new interpreter has fresh state
        return {}

    def _run(self, query: Query) -> Results:
        if self._fallbacks is None:
            results = self._invoke(query, [query.feeds])
        else:
            results = self._choose_kernels(query, self._fallbacks)
        self._require_outputs(results, query.outputs)
        return results[0]

    def _require_outputs(self, results: list[Results], outputs: Collection[str] | None) -> None:
        missing = [name for each in results for name in outputs or () if name not in each.outputs]
        if missing and self._has_choice:
            raise NoKernels(f"it does not hand out {missing[0]!r}")

    def _choose_kernels(self, query: Query, fallbacks: Iterator[Setup]) -> list[Results]:
        self._fallbacks = None
        refusal = ""
        while True:
            try:
                return self._invoke(query, [query.feeds])
            except RuntimeFailure as failure:
                refusal = refusal or str(failure)
                if (setup := next(fallbacks, None)) is None:
                    raise NoKernels(refusal) from failure
                self._setup = setup
                self._loaded.clear()

    def _invoke(self, query: Query, calls: Sequence[Tensors]) -> list[Results]:
        """Answers the query for each of these feeds, in one request."""
        entry = self._entries.get(query.key)
        if entry is None:
            raise missing_signature(query.key)
        calls = [entry.by_index(feeds) for feeds in calls]
        slot = self._slot(query.way)
        if query.way not in self._loaded:
            self._load(slot)
            self._loaded.add(query.way)
        wanted = {*entry.results, *query.wanted} if self._setup.gives_inner_tensors else entry.results
        timeout = self._timeout * len(calls)
        return [
            Results({name: tensors[index] for name, index in entry.outputs.items() if index in tensors}, tensors)
            for tensors in LITERT.call("invoke_each", slot, entry.subgraph, calls, list(wanted), timeout=timeout)
        ]

    def _load(self, slot: str) -> None:
        model, kernels, gives_inner_tensors = self._setup
        LITERT.call("load", slot, source_of(model), kernels, gives_inner_tensors and kernels != XNNPACK)
