"""Makes the metadata follow whatever has been done to a model's inputs and outputs."""

from typing import NamedTuple

from tflite2tf.analyses.described_ends import (
    SIDES,
    DescribedGraph,
    End,
    MetadataBlob,
    Side,
    described_graph,
    entry_positions,
    is_rewritten,
    main_first,
    present_ends,
    unfollowed_edits,
    values_of,
)
from tflite2tf.backends.tflite.metadata import descriptions
from tflite2tf.backends.tflite.metadata.custom import Kept, with_custom_entries
from tflite2tf.backends.tflite.metadata.detections import with_detection_entries
from tflite2tf.backends.tflite.metadata.entries import channel_axis, new_entry
from tflite2tf.backends.tflite.metadata.numbers import retyped, retyped_input, stored_codes
from tflite2tf.backends.tflite.metadata.shapes import changed_sizes, former_axes, reshaped
from tflite2tf.backends.tflite.metadata.storing import store, stored_root
from tflite2tf.backends.tflite.subgraph import is_as_read
from tflite2tf.ir import Graph, Model, Value
from tflite2tf.options import Options
from tflite2tf.text.quoting import listed, quoted
from tflite2tf_schema import metadata_tables as tables
from tflite2tf_schema.fields import Fields
from tflite2tf_schema.metadata import NAME
from tflite2tf_schema.metadata_reading import file_names
from tflite2tf_schema.tables import DamageError


def follow_edits(model: Model, original: Model | None = None) -> None:
    """Rewrites the metadata of a typed model, unless it still holds. It may be called after each of several edits.

    An end is known by its name in the signature, or else by the tensor that it came from. With `original`, the model
    is first given that one's metadata and packed files; then only the names count, so it may come from any file.
    """
    if original is not None:
        _adopt(model, original)
    if not _is_unedited(model):
        _rewrite_if_stale(model)


def follow_conversion(model: Model, options: Options) -> None:
    """Follows the edits of a model whose record these options are about to replace.

    An older record is all that marks its file's metadata as stale, so that is mended even without an edit.
    """
    if options.changed() and unfollowed_edits(model) != Options():
        _rewrite_if_stale(model)
    else:
        follow_edits(model)


def _rewrite_if_stale(model: Model) -> None:
    """Rewrites the metadata, unless it still holds. Damaged metadata stays, with a warning."""
    notes, warnings = list(model.notes), list(model.warnings)
    try:
        if (root := stored_root(model)) is not None:
            _follow(model, root)
    except DamageError as error:
        model.notes, model.warnings = notes, warnings
        if (warning := f"its {NAME} is damaged, and is kept as it was: {error}") not in warnings:
            model.warn(warning)


def followed_tables(model: Model, root: Fields) -> tuple[list[Fields], bool]:
    """Returns a table for the main graph, and for as many others as need one; and whether any has changed."""
    old_tables = root["subgraph_metadata"]
    graphs = main_first(model)
    described = [described_graph(model, graph) for graph in graphs]
    described = [each if each and each.position < len(old_tables) else None for each in described]
    count = max((place + 1 for place, each in enumerate(described) if each), default=1)
    followers = [
        _Follower(model, graph, old_tables[each.position] if each else Fields(tables.SUBGRAPH), each)
        for graph, each in zip(graphs[:count], described)
    ]
    have_moved = [each and each.position for each in described[:count]] != list(range(len(old_tables)))
    return [each.table() for each in followers], have_moved or any(each.is_edited for each in followers)


def _follow(model: Model, root: Fields) -> None:
    if not root["subgraph_metadata"]:
        return
    main = described_graph(model, main_first(model)[0])
    new_tables, is_edited = followed_tables(model, root)
    if not is_edited:
        return
    sizes = _lost_sizes(model, main_first(model)[0], main)
    new_root = descriptions.without_sentences(model, root, descriptions.of_sizes(sizes), "the model")
    new_root = new_root.replace(subgraph_metadata=new_tables)
    store(model, new_root, main_first(model)[: len(new_tables)], root)
    named = set(file_names(new_root))
    if unchecked := [name for name in model.packed_files if name not in named]:
        model.notes.append(f"The packed files {listed(unchecked)} are kept as they were; check that they still hold.")


def _is_unedited(model: Model) -> bool:
    """Tells whether it is as its file has it. Then even metadata that never fitted stays as it is."""
    if is_rewritten(model) or not is_as_read(model) or len(model.graphs) != len(model.file_table.subgraphs):
        return False
    for graph in model.graphs:
        outputs = tuple(value.origin and value.origin.tensor for value in graph.outputs)
        if graph.origin is None or graph.origin.outputs != outputs:
            return False
    ends = [value for graph in model.graphs for value in (*graph.inputs, *graph.outputs)]
    has_same_scales = all(value.origin and value.quantization is value.origin.quantization for value in ends)
    return has_same_scales and main_first(model)[0] is model.graphs[0]


def _adopt(model: Model, original: Model) -> None:
    """Gives the model the original's metadata, as the description of ends that have no place in its own file."""
    model.packed_files = dict(original.packed_files)
    model.metadata = {name: blob for name, blob in model.metadata.items() if name != NAME}
    if NAME not in original.metadata:
        return
    graphs = {}
    for key, signature in model.signatures.items():
        source = original.signatures.get(key)
        if source and (described := described_graph(original, source.graph)):
            ends = {side: [end._replace(tensor=None) for end in described.ends[side]] for side in SIDES}
            graphs[signature.graph] = described._replace(ends=ends)
    model.metadata[NAME] = MetadataBlob(original.metadata[NAME], graphs)


def _lost_sizes(model: Model, graph: Graph, described: DescribedGraph | None) -> list[int]:
    sizes: list[int] = []
    for side in SIDES:
        ends = described.ends[side] if described else []
        for position, value in zip(entry_positions(ends, present_ends(model, graph, side)), values_of(graph, side)):
            if position is not None and (was := ends[position].was) is not None:
                sizes += changed_sizes(was, value).values()
    return sizes


class _Matched(NamedTuple):
    """One side of a graph."""

    names: list[str]
    now: list[Kept | None]  # for each end that it has; None if that has no entry
    before: list[Kept | None]  # for each entry; None if its end is gone

    @property
    def has_same_ends(self) -> bool:
        return self.now == self.before and None not in self.now


class _Follower:
    """Follows the edits of one graph."""

    def __init__(self, model: Model, graph: Graph, table: Fields, described: DescribedGraph | None) -> None:
        self._model = model
        self._graph = graph
        self._table = table
        self._sides = {side: self._matched(side, described.ends[side] if described else []) for side in SIDES}

    @property
    def is_edited(self) -> bool:
        return any(
            not side.has_same_ends or any(kept and _differs(kept.was, kept.value) for kept in side.now)
            for side in self._sides.values()
        )

    def table(self) -> Fields:
        table = self._table
        if not self.is_edited:
            return table
        for side in SIDES:
            table = self._with_side(table, side)
        if not self._sides["output"].has_same_ends:
            table = with_detection_entries(table, self._graph)
        inputs = [kept for kept in self._sides["input"].now if kept]
        return with_custom_entries(self._model, self._graph, table, inputs, self._sides["output"].before)

    def _matched(self, side: Side, described: list[End]) -> _Matched:
        entries = self._table[f"{side}_tensor_metadata"]
        values = values_of(self._graph, side)
        present = present_ends(self._model, self._graph, side)
        if len(described) != len(entries):  # nothing tells which is which
            described = []
        now: list[Kept | None] = []
        before: list[Kept | None] = [None] * len(entries)
        for position, value in zip(entry_positions(described, present), values):
            was = None if position is None else described[position].was
            if position is None or was is None:
                now.append(None)
            else:
                before[position] = Kept(was, value, entries[position])
                now.append(before[position])
        names = [min(end.names)[1] if end.names else value.name for end, value in zip(present, values)]
        return _Matched(names, now, before)

    def _with_side(self, table: Fields, side: Side) -> Fields:
        matched = self._sides[side]
        entries = [
            new_entry(name) if kept is None else self._entry(side, name, kept)
            for name, kept in zip(matched.names, matched.now)
        ]
        old_entries = self._table[f"{side}_tensor_metadata"]
        gone = [entry["name"] for entry, kept in zip(old_entries, matched.before) if kept is None]
        table = table.replace(**{f"{side}_tensor_metadata": entries})
        if not gone:
            return table
        self._model.notes.append(f"The metadata no longer describes the {side}s {listed(gone)}, which are gone.")
        groups = _groups_among(table[f"{side}_tensor_groups"], {kept.entry["name"] for kept in matched.now if kept})
        # The subgraph's own process units, such as a tokenizer, are for all of a side's ends together.
        return table.replace(**{f"{side}_tensor_groups": groups or None, f"{side}_process_units": None})

    def _entry(self, side: Side, name: str, kept: Kept) -> Fields:
        was, value, entry = kept
        stale = descriptions.of_sizes(changed_sizes(was, value).values())
        entry = reshaped(self._model, name, entry, was, value)
        if channel_axis(was) != channel_axis(value):
            stale.append(descriptions.OF_LAYOUT)
        if was.dtype is not value.dtype:
            stale.append(descriptions.OF_TYPES)
        if _is_retyped(was, value) and side == "input":
            entry = retyped_input(self._model, name, entry, was, value)
        elif _is_retyped(was, value):
            entry = retyped(entry, was, value)
        return descriptions.without_sentences(self._model, entry, stale, quoted(name))


def _groups_among(groups: list[Fields], names: set[str]) -> list[Fields]:
    thinned = [group.replace(tensor_names=[n for n in group["tensor_names"] if n in names]) for group in groups]
    return [group for group in thinned if group["tensor_names"]]


def _is_retyped(was: Value, value: Value) -> bool:
    return was.dtype is not value.dtype or stored_codes(was) != stored_codes(value)


def _differs(was: Value, value: Value) -> bool:
    is_moved = was.rank is not None and former_axes(was, value) != list(range(was.rank))
    return is_moved or _is_retyped(was, value) or bool(changed_sizes(was, value))
