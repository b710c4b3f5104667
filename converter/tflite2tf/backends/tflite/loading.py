"""The original model as LiteRT is given it. Tensors keep their indices, whatever else is edited."""

from collections.abc import Iterable, Mapping
from typing import BinaryIO

import numpy as np
from flatbuffers import flexbuffers

from tflite2tf.backends.tflite.repairs import describe_flaws
from tflite2tf.backends.tflite.writer import TfliteWriter
from tflite2tf.containers import ModelFile
from tflite2tf.containers.mapping import CHUNK_BYTES, release_pages
from tflite2tf.ir import DType, Model, Node, Value
from tflite2tf.ir.copying import copy_model
from tflite2tf.ops import traits_of
from tflite2tf.passes.new_sizes import follows_new_sizes
from tflite2tf.passes.rewriting.nodes import NodeList
from tflite2tf.runtimes.model_bytes import Loadable, TemporaryModel, fits_the_pipe


def misread_by_xnnpack(original: Model) -> list[Node]:
    """Returns the nodes with a 64-bit option. XNNPACK takes its first half for a float32, so 0.35 becomes 2.7e23."""
    nodes = (node for node in original.nodes() if traits_of(node).needs_xnnpack)
    return [node for node in nodes if any(float(np.float32(option)) != option for option in node.options)]


def loadable(file: ModelFile, original: Model, cut: Model | None, taps: Mapping[int, Iterable[int]]) -> Loadable:
    """Returns the original, or its part `cut`. `taps` are further outputs: tensors' indices, by subgraph."""
    if cut is None and not taps and _loads_as_it_is(original):
        return _as_it_is(file)
    model = copy_model(cut or original)
    for graph in model.graphs:
        if graph.origin is not None and graph.origin.subgraph in taps:
            latest = {value.tensor_index: value for value in graph.values() if value.origin}
            tapped = [latest[index] for index in taps[graph.origin.subgraph] if index in latest]
            given = {value.tensor_index for value in graph.outputs}
            graph.outputs += [value for value in dict.fromkeys(tapped) if value.tensor_index not in given]
    return writer_for_litert(model).loadable()


def with_trap(part: Model, subgraph: int) -> Loadable:
    """Has the subgraph begin by looking up a row that a table lacks, which LiteRT notices only when it gets there."""
    model = copy_model(part)
    trap = NodeList()
    index = trap.constant([7], DType.INT32, "index")
    table = trap.constant([[7]], DType.INT32, "table")
    trap.op("EMBEDDING_LOOKUP", index, table, into=Value("row", DType.INT32, (1, 1)))
    graph = next(graph for graph in model.graphs if graph.origin and graph.origin.subgraph == subgraph)
    graph.nodes[:0] = trap
    return writer_for_litert(model).loadable()


def _loads_as_it_is(original: Model) -> bool:
    if original.has_external_buffers or original.was_compressed:
        return False
    return not describe_flaws(original) and not misread_by_xnnpack(original)


def _as_it_is(file: ModelFile) -> Loadable:
    def write(stream: BinaryIO) -> None:
        view = memoryview(file.data)
        for start in range(0, len(view), CHUNK_BYTES):
            stream.write(view[start : start + CHUNK_BYTES])
            release_pages(view)

    if file.path and not isinstance(file.data, bytes):
        return str(file.path.resolve())
    return bytes(file.data) if fits_the_pipe(len(file.data)) else TemporaryModel(write)


def writer_for_litert(model: Model) -> TfliteWriter:
    """Changes the model, which must be a copy."""
    for node in misread_by_xnnpack(model):
        options = node.options._asdict()
        node.options = bytes(flexbuffers.Dumps({name: float(np.float32(x)) for name, x in options.items() if x}))
    for signature in model.signatures.values():
        signature.is_implicit = True  # subgraphs are called by their index
    return TfliteWriter(model, in_place=True, with_new_shapes=follows_new_sizes(model))
