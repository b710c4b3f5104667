"""Puts new data into the tables of the original file. Tensors and operators keep their places."""

from collections import Counter
from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np

from tflite2tf.backends.tflite.tables import encode
from tflite2tf.backends.tflite.writer import INDEXING_METADATA
from tflite2tf.ir import Array, DType, Quantization, Value
from tflite2tf.updating.rounding import Stored, growth
from tflite2tf.updating.scales import Scales
from tflite2tf.updating.slots import Place, Slot, unpacking
from tflite2tf.updating.sparsity import sparsified
from tflite2tf_schema.tflite import bindings, items, text


class Editor:
    def __init__(self, record: Any) -> None:
        """`record` is a fresh reading of the file, which this changes."""
        self._record = record
        self._operators = [items(graph.operators) for graph in record.subgraphs]  # by their positions in the original
        self.added_tensors = 0

    def store(self, slots: list[Slot], changes: Mapping[Slot, Stored], scales: Scales) -> None:
        tensors = {slot: [self._tensor(slot, place, changes) for place in slot.places] for slot in slots}
        users = (*items(self._record.metadata), *(t for graph in self._record.subgraphs for t in items(graph.tensors)))
        self._buffer_users = Counter(user.buffer for user in users)
        for slot, stored in changes.items():
            data, own = stored.data, [tensor for _, tensor in tensors[slot]]
            if own[0].sparsity is not None:
                data, sparsity = sparsified(data, own[0].sparsity)
                for tensor in own:
                    tensor.sparsity = sparsity
            self._fill(own, encode(data, slot.stored.dtype))
            if stored.quantization is not slot.quantization and stored.quantization:
                for subgraph, tensor in (*tensors[slot], *map(self._located, scales.carriers.get(slot, ()))):
                    self._rescale(subgraph, tensor, slot, stored.quantization)

    def drop_stale_metadata(self) -> list[str]:
        entries = items(self._record.metadata)
        stale = [entry for entry in entries if self.added_tensors and text(entry.name) in INDEXING_METADATA]
        self._record.metadata = [entry for entry in entries if entry not in stale] or None
        return [text(entry.name) for entry in stale]

    def _located(self, value: Value) -> tuple[Any, Any]:
        assert value.origin is not None
        subgraph = self._record.subgraphs[value.origin.subgraph]
        return subgraph, subgraph.tensors[value.tensor_index]

    def _tensor(self, slot: Slot, place: Place, changes: Mapping[Slot, Stored]) -> tuple[Any, Any]:
        """With its subgraph. A slot that shares a tensor gets its own once either has changed."""
        subgraph, tensor = self._located(place.value)
        if place.keeper is None or (slot not in changes and place.keeper not in changes):
            return subgraph, tensor
        own = self._append(subgraph, tensor)
        for node, position in place.reads:
            assert node.position is not None
            operators, index = self._operators[node.position[0]], own
            reader = operators[node.position[1]]
            for step in unpacking(node.input(position))[1:]:
                assert step.position is not None
                operator = copy(operators[step.position[1]])
                operator.inputs, index = [index], self._append(subgraph, subgraph.tensors[operator.outputs[0]])
                operator.outputs = [index]
                subgraph.operators.insert(subgraph.operators.index(reader), operator)
            reader.inputs = [index if at == position else given for at, given in enumerate(items(reader.inputs))]
        return subgraph, subgraph.tensors[own]

    def _append(self, subgraph: Any, like: Any) -> int:
        tensor = copy(like)
        tensor.name = (like.name or b"") + b"_%d" % len(subgraph.tensors)
        subgraph.tensors.append(tensor)
        self.added_tensors += 1
        return len(subgraph.tensors) - 1

    def _fill(self, tensors: list[Any], data: Array) -> None:
        """In their buffer, unless others use that too."""
        buffer, buffers = tensors[0].buffer, self._record.buffers
        self._buffer_users.subtract(tensor.buffer for tensor in tensors)
        if self._buffer_users[buffer] or not buffer:
            buffer = len(buffers)
            buffers.append(None)
        buffers[buffer], self._buffer_users[buffer] = bindings.BufferT(data), len(tensors)
        for tensor in tensors:
            tensor.buffer = buffer

    def _rescale(self, subgraph: Any, tensor: Any, slot: Slot, quantization: Quantization) -> None:
        assert slot.quantization is not None
        if tensor.quantization is None or (tensor.quantization.scale is None and not quantization.block_shape):
            return  # a bias may leave its scale to the kernel
        table = tensor.quantization = copy(tensor.quantization)
        if quantization.block_shape:
            self._rescale_blocks(subgraph, table, quantization.scale)
            return
        factors, is_bias = growth(slot, quantization), slot.stored.dtype in (DType.INT32, DType.INT64)
        grown = table.scale * factors if is_bias else quantization.scale  # a bias keeps what the file says of it
        table.scale, table.min, table.max = np.asarray(grown, np.float32), None, None
        if len(table.zeroPoint) != len(table.scale) or (quantization.zero_point != slot.quantization.zero_point).any():
            table.zeroPoint = quantization.zero_point.astype(np.int64)

    def _rescale_blocks(self, subgraph: Any, table: Any, scale: Array) -> None:
        """Those scales are a tensor, which equal weights may share."""
        details = table.details = copy(table.details)
        others = (tensor.quantization for tensor in subgraph.tensors if tensor.quantization not in (None, table))
        if any(getattr(other.details, "scales", None) == details.scales for other in others):
            details.scales = self._append(subgraph, subgraph.tensors[details.scales])
            self._buffer_users[subgraph.tensors[details.scales].buffer] += 1
        self._fill([subgraph.tensors[details.scales]], encode(scale, DType.of(scale)))
