"""The model as a whole: its subgraphs, signatures and metadata."""

from collections import Counter
from typing import Any, TypeVar

from tflite2tf.containers import ModelFile
from tflite2tf.errors import InvalidModelError, LimitError
from tflite2tf.importer.buffers import attach_data, attached_bytes, buffer_bytes
from tflite2tf.importer.calls import check_calls
from tflite2tf.importer.compression import decompress
from tflite2tf.importer.flatbuffer import read_tables
from tflite2tf.importer.packed_files import read_packed_files
from tflite2tf.importer.subgraph import ModelTables, SubgraphReader
from tflite2tf.importer.weights import center_spec_weights, retype_hybrid_weights, warn_of_ignored_scales
from tflite2tf.ir import Constant, DType, Graph, Model, Signature, Symbol, Value
from tflite2tf.limits import DATA_BYTES, MOST_ENDS, check_count
from tflite2tf.text.quoting import quoted
from tflite2tf_schema.tflite import items, text

_Entry = TypeVar("_Entry")


def import_model(file: ModelFile) -> Model:
    """The op graph, with the types and shapes that the file records."""
    try:
        return _read_model(file, read_tables(file))
    except LimitError as error:
        raise LimitError(f"{file.label} is refused: {error}") from error
    except InvalidModelError as error:
        raise InvalidModelError(f"{file.label} is damaged: {error}") from error


def _read_model(file: ModelFile, root: Any) -> Model:
    has_external_buffers = bool(root.externalBuffers)
    attach_data(root, file)
    was_compressed = decompress(root, file.stored_bytes)
    budget = DATA_BYTES.budget(file.stored_bytes)
    budget.spend(attached_bytes(root))
    tables = ModelTables(root, budget)
    readers = [SubgraphReader(tables, index) for index in range(len(tables.graphs))]
    for reader in readers:
        reader.read()
    signatures = [_read_signature(definition, readers) for definition in items(root.signatureDefs)]
    signatures = signatures or [_implicit_signature(tables.graphs[0])]
    check_calls(tables.graphs, signatures)
    _name_dynamic_dimensions(signatures)
    blobs = {text(entry.name): buffer_bytes(root, entry.buffer) for entry in items(root.metadata)}
    model = Model(
        tables.graphs,
        _distinct([(signature.key, signature) for signature in signatures], "signatures have the key"),
        text(root.description),
        {name: Constant.of(() if raw is None else raw, DType.UINT8) for name, raw in blobs.items()},
        read_packed_files(file, budget),
        file_table=root,
        was_compressed=was_compressed,
        has_external_buffers=has_external_buffers,
        file_bytes=file.stored_bytes,
    )
    retype_hybrid_weights(model)
    center_spec_weights(model)
    warn_of_ignored_scales(model)
    return model


def _read_signature(definition: Any, readers: list[SubgraphReader]) -> Signature:
    key = text(definition.signatureKey)
    if definition.subgraphIndex >= len(readers):
        raise InvalidModelError(f"signature {quoted(key)}: subgraph {definition.subgraphIndex} is out of range")
    reader = readers[definition.subgraphIndex]
    try:
        fed = [(text(entry.name), reader.fed(entry.tensorIndex)) for entry in items(definition.inputs)]
        fetched = [(text(entry.name), reader.current(entry.tensorIndex)) for entry in items(definition.outputs)]
        inputs, outputs = _distinct(fed, "inputs have the name"), _distinct(fetched, "outputs have the name")
        if len(set(inputs.values())) < len(inputs):
            raise InvalidModelError("two inputs are one tensor")
        check_count(len(outputs), MOST_ENDS, "outputs")
    except InvalidModelError as error:
        raise type(error)(f"signature {quoted(key)}: {error}") from error
    returned = set(reader.graph.outputs)
    reader.graph.outputs += [value for value in dict.fromkeys(outputs.values()) if value not in returned]
    return Signature(key, reader.graph, inputs, outputs)


def _distinct(entries: list[tuple[str, _Entry]], clash: str) -> dict[str, _Entry]:
    for name, count in Counter(name for name, _ in entries).items():
        if count > 1:
            raise InvalidModelError(f"{count} {clash} {quoted(name)}")
    return dict(entries)


def _implicit_signature(graph: Graph) -> Signature:
    return Signature("serving_default", graph, _by_name(graph.inputs, "input"), _by_name(graph.outputs, "output"), True)


def _by_name(values: list[Value], side: str) -> dict[str, Value]:
    counts = Counter(value.name for value in values)
    named: dict[str, Value] = {}
    for position, value in enumerate(values):
        name = value.name
        if not name or counts[name] > 1:
            name = f"{side}_{position}"
            while counts[name] == 1:  # another tensor really has that name
                name += "_"
        named[name] = value
    return named


def _name_dynamic_dimensions(signatures: list[Signature]) -> None:
    """Each dynamic size of an input is a symbol of its own, since the file never says that two are equal."""
    count = 0
    for value in (value for signature in signatures for value in signature.graph.inputs):
        if value.shape is not None and None in value.shape:
            shape = list(value.shape)
            for axis in (axis for axis, size in enumerate(shape) if size is None):
                count += 1
                shape[axis] = Symbol.named("N" if count == 1 else f"N{count}")
            value.shape = tuple(shape)
