"""The original model in LiteRT: finding kernels and inputs that it accepts, and calling it."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from importlib.metadata import version
from itertools import islice
from typing import NamedTuple

import numpy as np

from tflite2tf.backends.tflite.loading import loadable, with_trap
from tflite2tf.containers import ModelFile
from tflite2tf.errors import LimitError
from tflite2tf.inputs import UserCalls
from tflite2tf.ir import Array, Graph, Model, Shape, Signature, Value
from tflite2tf.limits import SAMPLED_ELEMENTS
from tflite2tf.ops import traits_of
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.validator.inputs import INTEGER_STYLES, Feeds, InputPlan, sample, trial_shapes
from tflite2tf.validator.interpreters import Interpreters
from tflite2tf.validator.large_batches import most_different_rows

REFERENCE, OPTIMIZED, XNNPACK = "BUILTIN_REF", "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "AUTO"
KERNEL_NAMES = {REFERENCE: "reference kernels", OPTIMIZED: "optimized kernels", XNNPACK: "XNNPACK"}
CALLS = 3
SIZES = 3


class Call(NamedTuple):
    """One call of the export. LiteRT is called once for each part of a batch."""

    key: str
    parts: list[Feeds]
    rows: int | None = None  # of a batch
    repeated_to: int | None = None  # the rows of a larger batch, which is made of copies of those


def by_index(feeds: Feeds) -> dict[int, Array]:
    return {value.tensor_index: data for value, data in feeds.items()}


class Reference:
    def __init__(
        self, file: ModelFile, original: Model, cut: Model | None, wanted: Mapping[str, Collection[int]]
    ) -> None:
        """Runs the whole of `original`, or only what is left of it in `cut`. `wanted` are tensors, by signature."""
        self._file, self._original, self._cut, self._wanted = file, original, cut, wanted
        self.signatures = {key: (cut or original).signatures[key] for key in wanted}
        self.subgraphs = {key: original.graphs.index(original.signatures[key].graph) for key in wanted}
        self.model = cut or original
        self.interpreters = Interpreters("reference", b"", REFERENCE)
        self._is_tapped = False
        self.resolver = REFERENCE
        self.refusal = ""  # why LiteRT first said no

    def __str__(self) -> str:
        return f"LiteRT {version('ai-edge-litert')}, {KERNEL_NAMES[self.resolver]}"

    def back_ends(self) -> Iterator[None]:
        """Switches to each of LiteRT's back ends in turn, the most exact first."""
        plain = loadable(self._file, self._original, self._cut, {})
        resolvers = [REFERENCE, OPTIMIZED, XNNPACK, XNNPACK]
        if any(traits_of(node).has_faulty_reference for node in self._original.nodes()):
            resolvers.remove(REFERENCE)
        schemes = [value.quantization for node in self._original.nodes() for value in node.operands]
        if any(scheme and scheme.block_shape and not scheme.has_nd_blocks for scheme in schemes):
            resolvers.remove(OPTIMIZED)  # kernels differ on the older blockwise form; we follow the default ones
        if any(traits_of(node).needs_xnnpack for node in self._original.nodes()):
            resolvers = [XNNPACK, XNNPACK]
        for index, self.resolver in enumerate(resolvers):
            # XNNPACK keeps no inner tensors, so it is first tried with all of them as outputs.
            taps = {self.subgraphs[key]: tensors for key, tensors in self._wanted.items()}
            self._is_tapped = index == resolvers.index(XNNPACK)
            model = loadable(self._file, self._original, self._cut, taps) if self._is_tapped else plain
            self.interpreters = Interpreters("reference", model, self.resolver, self.resolver != XNNPACK)
            yield

    def reset(self) -> None:
        """The next call starts from fresh state."""
        self.interpreters.reset()

    def call(self, key: str, feeds: Feeds, part: int = 0, inner: Collection[int] | None = None) -> dict[int, Array]:
        """Tensors by index: the inputs, the outputs, and of the wanted ones all or those in `inner`."""
        wanted = {value.tensor_index for value in self.signatures[key].graph.outputs}
        if self.resolver != XNNPACK or self._is_tapped:
            wanted.update(self._wanted[key] if inner is None else inner)
        fed = by_index(feeds)
        return self.interpreters.invoke(self.subgraphs[key], fed, wanted, part) | fed

    def subgraph_of(self, graph: Graph) -> int:
        assert graph.origin is not None
        return graph.origin.subgraph

    def failing_in(self, subgraph: int) -> Interpreters:
        """A copy that fails if, and only if, it enters this subgraph."""
        return Interpreters("probe", with_trap(self.model, subgraph), self.resolver)

    def accepts(self, key: str, feeds: Feeds) -> bool:
        try:
            self.call(key, feeds, inner=())
        except RuntimeFailure as failure:
            self.refusal = self.refusal or str(failure)
            self.reset()
            return False
        return True

    def _is_affordable(self, signature: Signature, shapes: Mapping[Value, tuple[int, ...]]) -> bool:
        state = [value.origin.default_shape for value in signature.graph.variables if value.origin]
        try:
            SAMPLED_ELEMENTS.budget(self._original.file_bytes).spend(sum(map(math.prod, (*shapes.values(), *state))))
        except LimitError as error:
            self.refusal = self.refusal or f"it was not asked to, as {error}; pass your own inputs with --data"
            return False
        return True

    def plans(self, signature: Signature, shapes: Mapping[Value, Shape], seed: int) -> list[InputPlan]:
        """A few sizes at which LiteRT runs the signature."""
        has_integers = any(value.dtype and value.dtype.is_integer for value in shapes)

        def accepted() -> Iterator[InputPlan]:
            for trial in filter(partial(self._is_affordable, signature), trial_shapes(shapes)):
                for style in INTEGER_STYLES if has_integers else INTEGER_STYLES[:1]:
                    plan, rng = InputPlan(trial, style), np.random.default_rng(seed)
                    tries = range(CALLS if has_integers else 1)
                    if all(self.accepts(signature.key, sample(signature.graph, plan, rng, call)) for call in tries):
                        yield plan
                        break

        return list(islice(accepted(), SIZES))


class Batching(NamedTuple):
    """The batch sizes to try, and the rows that the original takes in one call."""

    sizes: tuple[int, ...]
    original_rows: Mapping[str, int]
    shared: Collection[tuple[str, int]]  # the input tensors that all rows have in common

    def call(self, key: str, run: int, feeds: Iterator[Feeds]) -> Call:
        if key not in self.original_rows:
            return Call(key, [next(feeds)])
        rows = self.sizes[run % len(self.sizes)]
        different = min(rows, most_different_rows(self.original_rows[key]))
        parts = list(islice(feeds, -(-different // self.original_rows[key])))
        common = {value: data for value, data in parts[0].items() if (key, value.tensor_index) in self.shared}
        return Call(key, [part | common for part in parts], different, rows if rows > different else None)


def sampled_runs(
    reference: Reference, plans: Mapping[str, list[InputPlan]], batching: Batching, seed: int
) -> list[list[Call]]:
    """Each run starts from fresh state, and calls every signature in turn, several times, at one size."""
    rng = np.random.default_rng(seed)

    def samples(key: str, run: int, call: int) -> Iterator[Feeds]:
        while True:
            yield sample(reference.signatures[key].graph, plans[key][run % len(plans[key])], rng, call)

    count = max(len(batching.sizes), *map(len, plans.values()))
    return [
        [batching.call(key, run, samples(key, run, call)) for call in range(CALLS) for key in plans if plans[key]]
        for run in range(count)
    ]


def user_runs(reference: Reference, batching: Batching, data: UserCalls) -> list[list[Call]]:
    calls = []
    for key, named in data.calls.items():
        series = [{value: call[name] for name, value in reference.signatures[key].inputs.items()} for call in named]
        calls += [batching.call(key, 0, _repeated(series, start)) for start in range(len(series))]
    return [calls]


def _repeated(series: list[Feeds], start: int) -> Iterator[Feeds]:
    while True:
        yield from series[start:] + series[:start]
