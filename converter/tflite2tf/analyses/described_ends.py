"""Which inputs and outputs the entries of TFLITE_METADATA describe. They go by position, which passes change."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from tflite2tf.errors import UsageError
from tflite2tf.ir import Constant, Graph, Model, Signature, Value
from tflite2tf.options import Options
from tflite2tf.record.finding import record_in_metadata
from tflite2tf.record.format import RECORD_NAME
from tflite2tf_schema.metadata import NAME, TensorMetadata

Side: TypeAlias = Literal["input", "output"]
SIDES: tuple[Side, ...] = ("input", "output")


class End(NamedTuple):
    """An input or output that an entry describes."""

    tensor: int | None  # its index in the file
    names: frozenset[tuple[str, str]] = frozenset()  # a signature's key, and its name there
    was: Value | None = None  # a copy with the type and shape that it had; None if it is known to be gone


class DescribedGraph(NamedTuple):
    position: int  # of its table in the metadata
    ends: dict[Side, list[End]]  # one for each entry


class MetadataBlob(Constant):
    """TFLITE_METADATA that remembers what it describes, however the op graph is edited afterward."""

    __slots__ = ("graphs", "is_the_files")

    def __init__(self, stored: Constant, graphs: Mapping[Graph, DescribedGraph], *, is_the_files: bool = False) -> None:
        super().__init__(stored.dtype, stored.shape, stored.numpy)
        self.graphs = {_subgraph(graph): described for graph, described in graphs.items()}
        self.is_the_files = is_the_files  # then the other graphs are described as the file has them


def remember_ends(model: Model) -> None:
    """Notes what the metadata of a newly typed model describes. What the file records of outputs may be stale."""
    graphs = {}
    for graph in {signature.graph for signature in model.signatures.values()}:
        if described := described_graph(model, graph):
            ends = {side: _as_present(model, graph, side, described) for side in SIDES}
            graphs[graph] = described._replace(ends=ends)
    model.metadata[NAME] = MetadataBlob(model.metadata[NAME], graphs, is_the_files=True)


def _as_present(model: Model, graph: Graph, side: Side, described: DescribedGraph) -> list[End]:
    present = present_ends(model, graph, side)
    by_position = dict(zip(entry_positions(described.ends[side], present), present))
    return [by_position.get(position, end) for position, end in enumerate(described.ends[side])]


def is_rewritten(model: Model) -> bool:
    """Tells whether the metadata has been made for the op graph, and is no longer that of its file."""
    blob = model.metadata.get(NAME)
    return isinstance(blob, MetadataBlob) and not blob.is_the_files


def main_first(model: Model) -> list[Graph]:
    """Returns the graphs in the order of a written file. A signature has the first, which LiteRT prepares by itself."""
    entries = [signature.graph for signature in model.signatures.values()]
    main = model.graphs[0] if model.graphs[0] in entries else entries[0]
    return sorted(model.graphs, key=lambda graph: graph is not main)


def values_of(graph: Graph, side: Side) -> list[Value]:
    return graph.inputs if side == "input" else graph.outputs


def present_ends(model: Model, graph: Graph, side: Side) -> list[End]:
    """Returns the graph's inputs or outputs as they now are."""
    names: dict[Value, set[tuple[str, str]]] = {}
    for key, signature in model.signatures.items():
        if signature.graph is not graph:
            continue
        for name, value in _named(signature, side).items():
            names.setdefault(value, set()).add((key, name))
    return [
        End(
            value.origin.tensor if value.origin else None,
            frozenset(names.get(value, ())),
            Value(value.name, value.dtype, value.shape, value.quantization, origin=value.origin),
        )
        for value in values_of(graph, side)
    ]


def described_graph(model: Model, graph: Graph) -> DescribedGraph | None:
    """Returns what the metadata would describe of this graph, if it has a table at that position."""
    blob = model.metadata.get(NAME)
    if isinstance(blob, MetadataBlob) and _subgraph(graph) in blob.graphs:
        return blob.graphs[_subgraph(graph)]
    if graph.origin is None or is_rewritten(model):
        return None
    cut = unfollowed_edits(model)
    if cut is None:
        return DescribedGraph(graph.origin.subgraph, {"input": [], "output": []})
    inputs = [] if cut.inputs else _as_in_file(graph.inputs, graph.origin.inputs)
    outputs = [] if cut.outputs else _as_in_file(graph.outputs, graph.origin.outputs)
    return DescribedGraph(graph.origin.subgraph, {"input": inputs, "output": outputs})


def entries_by_name(
    model: Model, signature: Signature, side: Side, entries: Sequence[TensorMetadata]
) -> dict[str, TensorMetadata]:
    """Returns which of the first table's entries is for each of the signature's inputs, or outputs."""
    described = described_graph(model, signature.graph)
    if described is None or described.position != 0 or len(entries) != len(described.ends[side]):
        return {}
    positions = entry_positions(described.ends[side], present_ends(model, signature.graph, side))
    found = zip(values_of(signature.graph, side), positions)
    by_value = {value: entries[position] for value, position in found if position is not None}
    return {name: by_value[value] for name, value in _named(signature, side).items() if value in by_value}


def _named(signature: Signature, side: Side) -> dict[str, Value]:
    return signature.inputs if side == "input" else signature.outputs


def unfollowed_edits(model: Model) -> Options | None:
    """Returns the options of a .tflite of format version 1 or 2, which kept the metadata of the whole original.

    Any other file has the default ones. None if its record is damaged.
    """
    try:
        return Options() if RECORD_NAME in model.metadata else record_in_metadata(model.metadata).options
    except UsageError:
        return None


def entry_positions(described: Sequence[End], present: Sequence[End]) -> list[int | None]:
    """Returns for each present end the position of its entry, or None. A name goes before a tensor's index."""
    positions: list[int | None] = [None] * len(present)
    by_name = {name: position for position, end in enumerate(described) for name in end.names}
    by_tensor: dict[int | None, list[int]] = {}
    for index, end in enumerate(present):
        positions[index] = min((by_name[name] for name in end.names if name in by_name), default=None)
    taken = set(positions)
    for position, end in enumerate(described):
        if end.tensor is not None and position not in taken:
            by_tensor.setdefault(end.tensor, []).append(position)
    for index, end in enumerate(present):
        if positions[index] is None and by_tensor.get(end.tensor):
            positions[index] = by_tensor[end.tensor].pop(0)
    return positions


def _as_in_file(values: Sequence[Value], tensors: Sequence[int]) -> list[End]:
    as_read = {}
    for value in values:
        if origin := value.origin:
            unmoved = origin._replace(batch=None, permutation=None)
            as_read[origin.tensor] = Value(value.name, origin.dtype, origin.shape, origin.quantization, origin=unmoved)
    return [End(tensor, was=as_read.get(tensor)) for tensor in tensors]


def _subgraph(graph: Graph) -> int | None:
    return graph.origin.subgraph if graph.origin else None
