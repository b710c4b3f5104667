"""The original model as LiteRT is given it. Tensors keep their indices, whatever else is edited."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from tflite2tf.backends.tflite.repairs import flaws, repair
from tflite2tf.containers import ModelFile
from tflite2tf.importer import read_tables
from tflite2tf.importer.compression import METADATA_NAME
from tflite2tf.ir import Model, Node
from tflite2tf.ops import traits_of
from tflite2tf.validator.model_bytes import Loadable, from_bytes, from_record
from tflite2tf.validator.resized_part import is_rewritten, write_rewritten
from tflite2tf_schema.tflite import bindings, items, text


def misread_by_xnnpack(original: Model) -> list[Node]:
    """It takes the first four bytes of a 64-bit option for a float32, so that a scale of 0.35 becomes 2.7e23."""
    nodes = (node for node in original.nodes() if traits_of(node).needs_xnnpack)
    return [node for node in nodes if any(float(np.float32(option)) != option for option in node.options)]


def loadable(file: ModelFile, original: Model, cut: Model | None, taps: Mapping[int, Iterable[int]]) -> Loadable:
    """`cut` keeps only the operators of that model; `taps` makes more tensors outputs."""
    has_external_data = bindings.Model.GetRootAs(file.data).ExternalBuffersLength()  # the interpreter cannot read it
    stored = bindings.Model.GetRootAs(file.data)
    is_compressed = any(text(stored.Metadata(i).Name()) == METADATA_NAME for i in range(stored.MetadataLength()))
    needs_repair = flaws(original.file_table) or misread_by_xnnpack(original) or has_external_data or is_compressed
    if cut is None and not taps and not needs_repair:
        return str(file.path.resolve()) if file.path and not isinstance(file.data, bytes) else from_bytes(file.data)
    record = _record(file, original, cut)
    for subgraph, tensors in taps.items():
        record.subgraphs[subgraph].outputs = list(dict.fromkeys([*items(record.subgraphs[subgraph].outputs), *tensors]))
    return from_record(record)


def with_trap(file: ModelFile, original: Model, cut: Model | None, subgraph: int) -> Loadable:
    """The subgraph begins by looking up a row that a table lacks, which LiteRT notices only when it gets there."""
    record = _record(file, original, cut)
    graph, types = record.subgraphs[subgraph], bindings.TensorType
    first, buffer = len(items(graph.tensors)), len(record.buffers)
    record.buffers.append(bindings.BufferT(np.array([7], np.int32).view(np.uint8)))
    operands = [bindings.TensorT([1], types.INT32, buffer), bindings.TensorT([1, 1], types.INT32, buffer)]
    graph.tensors = [*items(graph.tensors), *operands, bindings.TensorT([1, 1], types.INT32)]
    lookup = bindings.BuiltinOperator.EMBEDDING_LOOKUP
    record.operatorCodes.append(bindings.OperatorCodeT(lookup, None, 1, lookup))
    trap = bindings.OperatorT(len(record.operatorCodes) - 1, [first, first + 1], [first + 2])
    graph.operators = [trap, *items(graph.operators)]
    record.metadata = None  # which may count operators
    return from_record(record)


def _record(file: ModelFile, original: Model, cut: Model | None) -> Any:
    record = read_tables(file)
    repair(record)
    for node in misread_by_xnnpack(original):
        assert node.position is not None
        narrow = {name: float(np.float32(option)) for name, option in node.options._asdict().items() if option}
        operator = record.subgraphs[node.position[0]].operators[node.position[1]]
        operator.customOptions = np.frombuffer(flexbuffers.Dumps(narrow), np.uint8)
    if cut is not None:
        _keep_only(record, cut, original)
    return record


def _keep_only(record: Any, cut: Model, original: Model) -> None:
    operators = [items(graph.operators) for graph in record.subgraphs]
    kept = {node.position for node in cut.nodes()}
    for index, graph in enumerate(record.subgraphs):
        graph.operators = [op for position, op in enumerate(operators[index]) if (index, position) in kept]
    if is_rewritten(cut):
        write_rewritten(record, cut, original, operators)
    for key, signature in cut.signatures.items():
        graph = record.subgraphs[original.graphs.index(original.signatures[key].graph)]
        graph.inputs, graph.outputs = (
            [value.tensor_index for value in ends] for ends in (signature.graph.inputs, signature.graph.outputs)
        )
    record.signatureDefs = None
    # LiteRT refuses a model that so much as lists an operator which it lacks.
    used = {operator.opcodeIndex for graph in record.subgraphs for operator in graph.operators}
    record.operatorCodes = [
        c if i in used else bindings.OperatorCodeT() for i, c in enumerate(record.operatorCodes or ())
    ]
