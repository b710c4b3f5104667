"""The op graph as a .tflite file. What a pass has not changed is written as the original had it, in the same place."""

import tempfile
from copy import copy
from pathlib import Path
from typing import Any

from tflite2tf.analyses.described_ends import main_first
from tflite2tf.backends.tflite import flatbuffer
from tflite2tf.backends.tflite.repairs import repair
from tflite2tf.backends.tflite.subgraph import SubgraphWriter, is_as_read
from tflite2tf.backends.tflite.tables import Tables
from tflite2tf.backends.tflite.tensors import Keeping
from tflite2tf.files.archives import write_archive
from tflite2tf.ir import Graph, Model, Signature, Value
from tflite2tf.runtimes.model_bytes import Loadable, TemporaryModel, fits_the_pipe
from tflite2tf_schema.tflite import SCHEMA_VERSION, bindings, items

# A plan of memory for each tensor, and an order among operators. Both are optional, and harmful when stale.
INDEXING_METADATA = ("OfflineMemoryAllocation", "model_control_dependencies")


class TfliteWriter:
    def __init__(
        self, model: Model, *, in_place: bool = False, with_new_shapes: bool = False, drops_unused_codes: bool = False
    ) -> None:
        """Lays out the file. Tensors and subgraphs that the model no longer has are left out, unless `in_place`.

        `in_place`, each keeps its index and what the file says of it, but for new data and scales. New tensors come
        last. `with_new_shapes` then writes the inferred shapes, in place of the file's.
        `drops_unused_codes` also leaves out the operators that the original lists and never uses.
        """
        self._model = model
        if not in_place:
            model.graphs[:] = main_first(model)
        graphs = _in_their_places(model) if in_place else model.graphs
        self._tables = Tables(model, graphs)
        keeping = Keeping(in_place, with_new_shapes, is_as_read(model))
        self._writers = {graph: SubgraphWriter(graph, self._tables, keeping) for graph in graphs}

        root = self._root = copy(model.file_table) if model.file_table else bindings.ModelT(SCHEMA_VERSION)
        root.subgraphs = [writer.table for writer in self._writers.values()]
        root.signatureDefs = None
        if not all(signature.is_implicit for signature in model.signatures.values()):
            root.signatureDefs = list(map(self._signature, model.signatures.values()))
        self.dropped_metadata = self._stale_metadata()
        kept = {name: blob for name, blob in model.metadata.items() if name not in self.dropped_metadata}
        root.metadata = self._tables.metadata(kept) or None
        self._tables.finish(root, drops_unused_codes=in_place or drops_unused_codes)
        self.repair_notes = repair(root)

    def indices(self) -> dict[Value, tuple[int, int]]:
        """Returns the subgraph and tensor of each value."""
        writers = enumerate(self._writers.values())
        return {value: (subgraph, index) for subgraph, writer in writers for value, index in writer.indices.items()}

    def indices_in(self, graph: Graph) -> dict[Value, int]:
        """Returns the tensor of each value of one graph."""
        return self._writers[graph].indices

    @property
    def added_tensors(self) -> int:
        """How many more tensors the subgraphs have than in the original."""
        before = sum(graph.origin.tensor_count for graph in self._writers if graph.origin)
        return sum(len(subgraph.tensors) for subgraph in self._root.subgraphs) - before

    def write(self, path: Path) -> None:
        with path.open("wb") as stream:
            flatbuffer.write(self._root, stream)
        if self._model.packed_files:
            write_archive(path, ((name, blob.numpy().tobytes()) for name, blob in self._model.packed_files.items()))

    def loadable(self) -> Loadable:
        """Returns the model for LiteRT's process, without the packed files."""
        root = self._root
        if fits_the_pipe(sum(len(buffer.data) for buffer in root.buffers if buffer.data is not None)):
            return flatbuffer.pack(root)
        return TemporaryModel(lambda stream: flatbuffer.write_appended(root, stream))

    def _signature(self, signature: Signature) -> Any:
        indices = self._writers[signature.graph].indices
        inputs = [bindings.TensorMapT(name, indices[value]) for name, value in signature.inputs.items()]
        outputs = [bindings.TensorMapT(name, indices[value]) for name, value in signature.outputs.items()]
        return bindings.SignatureDefT(inputs, outputs, signature.key, self._tables.graph_indices[signature.graph])

    def _stale_metadata(self) -> list[str]:
        names = [name for name in INDEXING_METADATA if name in self._model.metadata]
        original = self._model.file_table
        if names and original is not None and self._layout(self._root) != self._layout(original):
            return names
        return []

    def _layout(self, root: Any) -> list[Any]:
        """Returns all that such metadata relies on: each tensor's size and kind, and who reads and writes it."""
        return [
            (
                [(each.type, items(each.shape), self._tables.has_data(each.buffer)) for each in items(graph.tensors)],
                [(items(op.inputs), items(op.outputs)) for op in items(graph.operators)],
                items(graph.inputs),
                items(graph.outputs),
            )
            for graph in root.subgraphs
        ]


def _in_their_places(model: Model) -> list[Graph]:
    """Returns a graph for each subgraph of the file: an empty one, where the model has dropped it."""
    kept = {graph.origin.subgraph: graph for graph in model.graphs if graph.origin}
    subgraphs = enumerate(model.file_table.subgraphs)
    return [kept.get(index) or Graph(file_table=table) for index, table in subgraphs]


def model_bytes(model: Model) -> bytes:
    """Returns the .tflite file of a typed op graph."""
    with tempfile.TemporaryDirectory(prefix="tflite2tf-") as scratch:
        path = Path(scratch, "model.tflite")
        TfliteWriter(model).write(path)
        return path.read_bytes()
