"""Which weights a layer may own. Two operators share a weight by sharing their layer, so they must be alike."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable
from typing import NamedTuple

import numpy as np

from tflite2tf.analyses.fixed_tables import fixed_tables
from tflite2tf.analyses.parameters import parameters
from tflite2tf.ir import Array, Constant, Model, Node, Shape, Value
from tflite2tf.text.quoting import listed


class Weight(NamedTuple):
    value: Value
    arrange: Callable[[Array], Array] = np.asarray  # from the operator's layout to the layer's


def unrounded(value: Value) -> Value:
    """The weight behind a fake-quant node."""
    return value.producer.input(0) if value.producer and value.producer.op == "FakeQuantize" else value


class Parameters:
    def __init__(self, model: Model) -> None:
        self.values = parameters(model)
        self.frozen_layers: list[str] = []
        self._fixed = fixed_tables(model)
        self._readers: dict[Constant, list[Node]] = defaultdict(list)
        self._result_sizes: dict[Constant, set[Shape]] = defaultdict(set)
        for node in model.nodes():
            for constant in filter(None, self._constants(node) if node.op != "FakeQuantize" else ()):
                self._readers[constant].append(node)
                self._result_sizes[constant].update(value.shape[1:] for value in node.outputs[:1] if value.shape)
        self._inner = {inner for node in model.nodes() for graph in node.graphs for inner in graph.nodes}
        self._kinds_of_reader = {
            constant: {self._likeness(reader) for reader in readers} for constant, readers in self._readers.items()
        }

    def _constants(self, node: Node) -> tuple[Constant | None, ...]:
        sources = (value and unrounded(value) for value in node.inputs)
        return tuple(value.constant if value in self.values and value else None for value in sources)

    def _likeness(self, node: Node) -> Hashable:
        widths = tuple((value.rank, value.shape and value.shape[-1]) for value in node.operands)
        return node.op, repr(node.options), self._constants(node), widths, node in self._inner

    def can_own(self, node: Node, *values: Value | None) -> bool:
        """Whether each operand that is present is a parameter, which only this operator or its like read."""
        constants = [value.constant if value in self.values else None for value in values if value is not None]
        if len(set(constants)) < len(constants):
            return False
        own_kind = {self._likeness(node)}
        return all(constant and self._kinds_of_reader.get(constant, own_kind) == own_kind for constant in constants)

    def serves_several_shapes(self, node: Node) -> bool:
        """Whether the operators that share its layer have results of different sizes, apart from the batch."""
        return any(len(self._result_sizes[constant]) > 1 for constant in filter(None, self._constants(node)))

    def freezing(self, layer_name: str, constants: Collection[Constant | None]) -> dict[str, bool]:
        """Returns the setting that freezes a layer whose weights are all fixed tables, and notes its name."""
        if not constants or not self._fixed.issuperset(constants):
            return {}
        self.frozen_layers.append(layer_name)
        return {"trainable": False}

    def notes(self) -> list[str]:
        if not self.frozen_layers:
            return []
        return [
            f"These layers hold fixed tables, and are frozen: {listed(self.frozen_layers)}."
            " To train one, set model.get_layer(name).trainable = True."
        ]

    def is_shared(self, node: Node) -> bool:
        return any(len(self._readers[constant]) > 1 for constant in filter(None, self._constants(node)))

    def identity(self, node: Node) -> Hashable:
        """Equal for the operators that share a layer."""
        return self._likeness(node)
