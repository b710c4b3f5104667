"""The tables that all subgraphs share: buffers and operator codes."""

from typing import Any

import numpy as np

from tflite2tf.backends.tflite.sparsity import sparsified
from tflite2tf.backends.tflite.versions import version_for
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Array, Constant, DType, Graph, Model, Node
from tflite2tf.limits import DATA_BYTES
from tflite2tf_schema.tflite import OPERATOR_NAMES, bindings

_OPERATOR_CODES = {name: code for code, name in OPERATOR_NAMES.items()}


def _buffer_users(root: Any) -> set[int]:
    tensors = (tensor for graph in root.subgraphs for tensor in graph.tensors or ())
    return {user.buffer for user in (*tensors, *(root.metadata or ()))}


def _code_users(root: Any) -> set[int]:
    return {operator.opcodeIndex for graph in root.subgraphs for operator in graph.operators or ()}


class Tables:
    def __init__(self, model: Model, graphs: list[Graph]) -> None:
        self.graph_indices = {graph: index for index, graph in enumerate(graphs)}
        self._original = model.file_table
        self._buffers = list(model.file_table.buffers) if model.file_table else [bindings.BufferT()]
        self._codes = list(model.file_table.operatorCodes or ()) if model.file_table else []
        self._new_buffers: dict[tuple[Constant, bool], tuple[int, Any]] = {}
        self._budget = DATA_BYTES.budget(model.file_bytes)
        self._new_codes: dict[tuple[str, int], int] = {}

    def has_data(self, buffer: int) -> bool:
        return buffer < len(self._buffers) and self._buffers[buffer].data is not None

    def buffer(self, constant: Constant, sparse_layout: Any = None) -> tuple[int, Any]:
        """Returns the constant's buffer and its table of sparsity. One that the original lacks is stored now."""
        if constant.file_table is not None and self._original is not None:
            return int(constant.file_table.buffer), constant.file_table.sparsity
        key = (constant, sparse_layout is not None)
        if key not in self._new_buffers:
            self._budget.spend(constant.stored_bytes)
            data, sparsity = constant.numpy(), None
            if sparse_layout is not None:
                data, sparsity = sparsified(data, sparse_layout)
            self._new_buffers[key] = len(self._buffers), sparsity
            self._buffers.append(bindings.BufferT(_encode(data, constant.dtype)))
        return self._new_buffers[key]

    def metadata(self, blobs: dict[str, Constant]) -> list[Any]:
        """The original's entries, of which several may have one name, unless their blob has changed; then new ones."""
        originals = (self._original and self._original.metadata) or []
        named = [((entry.name or b"").decode(errors="replace"), entry) for entry in originals]
        stored = {name: self._buffers[entry.buffer].data for name, entry in named}
        same = {
            n
            for n, data in stored.items()
            if n in blobs and np.array_equal(() if data is None else data, blobs[n].numpy())
        }
        changed = [bindings.MetadataT(name, self.buffer(blob)[0]) for name, blob in blobs.items() if name not in same]
        return [entry for name, entry in named if name in same] + changed

    def code(self, node: Node) -> int:
        version = version_for(node)
        if node.file_table is not None and self._original is not None and version == node.version:
            return int(node.file_table.opcodeIndex)
        if node.op not in _OPERATOR_CODES:
            raise UnsupportedError(f"{node.place}: TFLite has no such operator")
        if (node.kind, version) not in self._new_codes:
            number = _OPERATOR_CODES[node.op]
            self._new_codes[node.kind, version] = len(self._codes)
            self._codes.append(bindings.OperatorCodeT(min(number, 127), node.custom_code or None, version, number))
        return self._new_codes[node.kind, version]

    def finish(self, root: Any, drops_unused_codes: bool) -> None:
        """Leaves out what edits have orphaned. An emptied buffer keeps its place, and so the others keep theirs.

        LiteRT refuses a model that so much as lists an operator which it lacks, hence `drops_unused_codes`.
        """
        orphaned = _buffer_users(self._original) - _buffer_users(root) if self._original else set()
        root.buffers = [bindings.BufferT() if index in orphaned else each for index, each in enumerate(self._buffers)]

        unused = set(range(len(self._codes))) - _code_users(root)
        if self._original and not drops_unused_codes:
            unused &= _code_users(self._original)
        kept = [index for index in range(len(self._codes)) if index not in unused]
        root.operatorCodes = [self._codes[index] for index in kept]
        new_index = {old: new for new, old in enumerate(kept)}
        for graph in root.subgraphs:
            for operator in graph.operators:
                operator.opcodeIndex = new_index[operator.opcodeIndex]


def _encode(array: Array, dtype: DType) -> Array:
    if dtype is DType.STRING:
        ends = np.cumsum([4 * (array.size + 2), *map(len, array.flat)])
        return np.frombuffer(np.array([array.size, *ends], np.int32).tobytes() + b"".join(array.flat), np.uint8)
    as_bytes = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    if dtype.bits >= 8:
        return as_bytes
    return np.packbits(np.unpackbits(as_bytes[:, None], 1, dtype.bits, "little"), bitorder="little")
