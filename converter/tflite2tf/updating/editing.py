"""Puts new data into the op graph of the original file."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from tflite2tf.analyses.structure import unpacking
from tflite2tf.ir import Constant, DType, Model, Node, Quantization, Value
from tflite2tf.passes.rewriting.nodes import uncompared
from tflite2tf.passes.slots import Place, Slot
from tflite2tf.updating.rounding import Stored, growth
from tflite2tf.updating.scales import Scales

Address: TypeAlias = tuple[int, int]  # a subgraph of the file, and a tensor


class Editor:
    def __init__(self, model: Model) -> None:
        """`model` is a fresh import of the file, which this changes. Slots know their places in another one."""
        self._operators = {node.position: node for node in model.nodes()}
        self._values = {address_of(value): value for graph in model.graphs for value in graph.values() if value.origin}
        self._added_tensors = 0

    def store(self, slots: list[Slot], changes: Mapping[Slot, Stored], scales: Scales) -> None:
        weights = {slot: [self._weight(slot, place, changes) for place in slot.places] for slot in slots}
        for slot, stored in changes.items():
            constant = Constant.of(stored.data, slot.stored.dtype)
            for weight in weights[slot]:
                assert weight.producer is not None
                weight.producer.options = constant
            if stored.quantization is not slot.quantization and stored.quantization:
                carriers = [self._values[address_of(value)] for value in scales.carriers.get(slot, ())]
                for value in (*weights[slot], *carriers):
                    _rescale(value, slot, stored.quantization)

    def _weight(self, slot: Slot, place: Place, changes: Mapping[Slot, Stored]) -> Value:
        """Returns the slot's tensor in this place. A slot that shares a tensor gets its own once either has changed."""
        shared = self._values[address_of(place.value)]
        if place.keeper is None or (slot not in changes and place.keeper not in changes):
            return shared
        assert shared.producer is not None
        readers = [(self._operators[node.position], position) for node, position in place.reads]
        own = self._copy_before(readers[0][0], shared.producer, [])
        for reader, position in readers:
            value = own
            for step in unpacking(reader.input(position))[1:]:
                value = self._copy_before(reader, step, [value])
            reader.inputs[position] = value
        return own

    def _copy_before(self, reader: Node, node: Node, inputs: list[Value | None]) -> Value:
        """Puts a copy of the node before the reader, and returns its result, which is a new tensor."""
        graph = reader.graph
        assert graph is not None and graph.origin is not None
        name = f"{node.output.name}_{graph.origin.tensor_count + self._added_tensors}"
        self._added_tensors += 1
        result = replace(node.output, name=name, origin=uncompared(node.output.origin))
        graph.nodes.insert(graph.nodes.index(reader), replace(node, inputs=inputs, outputs=[result]))
        return result


def address_of(value: Value) -> Address:
    assert value.origin is not None
    return value.origin.subgraph, value.origin.tensor


def _rescale(value: Value, slot: Slot, quantization: Quantization) -> None:
    if value.quantization is None:
        return  # a bias may leave its scale to the kernel
    if slot.stored.dtype not in (DType.INT32, DType.INT64):
        value.quantization = quantization
        return
    # The file's scale of a bias may differ from the one that its kernel takes it to have, and grows as that does.
    scale = (value.quantization.scale * growth(slot, quantization)).astype(np.float32)
    value.quantization = value.quantization._replace(
        scale=scale, zero_point=np.resize(quantization.zero_point, len(scale))
    )
