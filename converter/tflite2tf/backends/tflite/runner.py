"""Runs a .tflite export in LiteRT for the validator."""

from collections.abc import Mapping
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

from tflite2tf.backends.tflite.flatbuffer import pack
from tflite2tf.backends.tflite.writer import TfliteWriter
from tflite2tf.ir import Array, Value
from tflite2tf.runtimes.candidate import Candidate, Named, Runner, Setting
from tflite2tf.runtimes.export_file import ExportFile, ReadTflite
from tflite2tf.runtimes.worker import LITERT, RuntimeFailure
from tflite2tf_schema.tflite import items


class LiteRunner(Runner):
    worker = LITERT

    def candidate(self, export: ExportFile, setting: Setting) -> Candidate:
        indices = TfliteWriter(setting.model).indices()
        return LiteCandidate(export.path, setting.resolver, setting.read_tflite, indices)


class LiteCandidate(Candidate):
    def __init__(
        self, source: Path | bytes, resolver: str, read_tflite: ReadTflite, indices: Mapping[Value, tuple[int, int]]
    ) -> None:
        """`indices` gives the subgraph and tensor of each value, as a fresh conversion writes them."""
        self._read, self._resolver = partial(read_tflite, source), resolver
        self.model = self._read()
        tensors = [graph.file_table.tensors or () for graph in self.model.graphs]
        self._indices = {
            value: (subgraph, index)
            for value, (subgraph, index) in indices.items()
            if subgraph < len(tensors) and index < len(tensors[subgraph]) and resolver != "AUTO"
            if (tensors[subgraph][index].name or b"").decode(errors="replace") == value.name
        }
        self.reachable = self._indices
        self._loaded: dict[str, dict[Value, int]] = {}

    def reset(self) -> None:
        self._loaded.clear()

    def outputs(self, key: str, feeds: Named) -> Named:
        return self._run("plain", key, feeds, [], {})[1]

    def inner(
        self, key: str, feeds: Named, wanted: list[Value], pins: Mapping[Value, Array] | None
    ) -> tuple[dict[Value, Array], Named]:
        return self._run("inner" if pins is None else f"pinned {key}", key, feeds, wanted, pins or {})

    def _run(
        self, slot: str, key: str, feeds: Named, wanted: list[Value], pins: Mapping[Value, Array]
    ) -> tuple[dict[Value, Array], Named]:
        if key not in self.model.signatures:
            raise RuntimeFailure(f"it has no signature {key!r}")
        signature = self.model.signatures[key]
        if feeds.keys() != signature.inputs.keys():
            raise RuntimeFailure(f"its inputs are {sorted(signature.inputs)}, not {sorted(feeds)}")
        if slot not in self._loaded:
            record = self._read().file_table
            stand_ins = {value: _pin(record, *self._indices[value]) for value in pins if value in wanted}
            LITERT.call("load", slot, pack(record), self._resolver, slot != "plain")
            self._loaded[slot] = stand_ins
        fed = {signature.inputs[name].tensor_index: data for name, data in feeds.items()}
        fed |= {index: pins[value] for value, index in self._loaded[slot].items()}
        fetches = [
            *(value.tensor_index for value in signature.outputs.values()),
            *(self._indices[value][1] for value in wanted),
        ]
        tensors = LITERT.call("invoke", slot, self.model.graphs.index(signature.graph), fed, fetches)
        results = {name: tensors.get(value.tensor_index) for name, value in signature.outputs.items()}
        found = {value: tensors[self._indices[value][1]] for value in wanted if self._indices[value][1] in tensors}
        return found, {name: data for name, data in results.items() if data is not None}


def _pin(record: Any, subgraph: int, index: int) -> int:
    """Makes the readers of a tensor read a new input, whose index it returns."""
    graph = record.subgraphs[subgraph]
    stand_in = len(graph.tensors)
    graph.tensors.append(copy(graph.tensors[index]))
    graph.inputs, graph.outputs = [*items(graph.inputs), stand_in], [*items(graph.outputs), index]
    for operator in graph.operators:
        operator.inputs = [stand_in if operand == index else operand for operand in items(operator.inputs)]
    return stand_in
