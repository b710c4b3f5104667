"""The op graph as a .tflite file. What a pass has not changed is written as the original had it, in the same place."""

import tempfile
from collections.abc import Mapping
from copy import copy
from pathlib import Path
from typing import Any

from tflite2tf.backends.tflite import flatbuffer
from tflite2tf.backends.tflite.repairs import repair
from tflite2tf.backends.tflite.subgraph import SubgraphWriter, is_as_read
from tflite2tf.backends.tflite.tables import Tables
from tflite2tf.files.archives import write_archive
from tflite2tf.ir import Constant, DType, Model, Signature, Value
from tflite2tf.options import RECORD_NAME, Options
from tflite2tf_schema.tflite import SCHEMA_VERSION, bindings, items

# A plan of memory for each tensor, and an order among operators. Both are optional, and harmful when stale.
INDEXING_METADATA = ("OfflineMemoryAllocation", "model_control_dependencies")


def _layout(record: Any) -> list[Any]:
    """All that such metadata relies on: each tensor's size and place, and who reads and writes it."""
    return [
        (
            [(tensor.type, items(tensor.shape), tensor.buffer) for tensor in items(graph.tensors)],
            [(items(op.inputs), items(op.outputs)) for op in items(graph.operators)],
            items(graph.inputs),
            items(graph.outputs),
        )
        for graph in record.subgraphs
    ]


class TfliteWriter:
    def __init__(self, model: Model, options: Options) -> None:
        self._model = model
        if not any(signature.graph is model.graphs[0] for signature in model.signatures.values()):
            main = next(iter(model.signatures.values())).graph  # LiteRT prepares the first subgraph by itself
            model.graphs.sort(key=lambda graph: graph is not main)
        tables, as_read = Tables(model), is_as_read(model)
        self._writers = {graph: SubgraphWriter(graph, tables, as_read) for graph in model.graphs}
        record = self.file_table = copy(model.file_table) if model.file_table else bindings.ModelT(SCHEMA_VERSION)
        record.subgraphs = [writer.file_table for writer in self._writers.values()]
        signatures = model.signatures.values()
        record.signatureDefs = (
            None if all(s.is_implicit for s in signatures) else list(map(self._signature, signatures))
        )
        metadata = {name: blob for name, blob in model.metadata.items() if name != RECORD_NAME or not options.changed()}
        is_reindexed = model.file_table is not None and _layout(record) != _layout(model.file_table)
        self.dropped = [name for name in INDEXING_METADATA if name in metadata and is_reindexed]
        metadata = {name: blob for name, blob in metadata.items() if name not in self.dropped}
        if options.changed():
            metadata[RECORD_NAME] = Constant.of(list(options.to_json().encode()), DType.UINT8)
        record.metadata = tables.metadata(metadata) or None
        tables.finish(record)
        self.repaired = repair(record)

    def indices(self) -> dict[Value, tuple[int, int]]:
        """The subgraph and tensor of each value."""
        writers = enumerate(self._writers.values())
        return {value: (subgraph, index) for subgraph, writer in writers for value, index in writer.indices.items()}

    def _signature(self, signature: Signature) -> Any:
        indices = self._writers[signature.graph].indices
        inputs, outputs = (
            [bindings.TensorMapT(name, indices[value]) for name, value in ends.items()]
            for ends in (signature.inputs, signature.outputs)
        )
        return bindings.SignatureDefT(inputs, outputs, signature.key, self._model.graphs.index(signature.graph))

    def write(self, path: Path) -> None:
        write_file(path, self.file_table, self._model.packed_files)


def model_bytes(model: Model) -> bytes:
    """Returns the .tflite file of a typed op graph."""
    with tempfile.TemporaryDirectory(prefix="tflite2tf-") as scratch:
        path = Path(scratch, "model.tflite")
        TfliteWriter(model, Options()).write(path)
        return path.read_bytes()


def write_file(path: Path, record: Any, packed_files: Mapping[str, Constant]) -> None:
    with path.open("wb") as stream:
        flatbuffer.write(record, stream)
    if packed_files:
        write_archive(path, ((name, blob.numpy().tobytes()) for name, blob in packed_files.items()))
