"""Which weights a layer may own. Two operators share a weight by sharing their layer, so they must be alike."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable
from typing import NamedTuple

import numpy as np

from tflite2tf.analyses.fixed_tables import fixed_tables
from tflite2tf.analyses.operands import unrounded
from tflite2tf.analyses.parameters import parameters
from tflite2tf.codegen.expressions import LateText
from tflite2tf.ir import Array, Constant, Model, Node, Value
from tflite2tf.ops.raised.decoders import TIED
from tflite2tf.text.quoting import listed


class Weight(NamedTuple):
    value: Value
    arrange: Callable[[Array], Array] = np.asarray  # from the operator's layout to the layer's
    is_idle: bool = False  # the layer insists on it, and it changes no result


def weights_among(**operands: Value | None) -> dict[str, Weight]:
    """Returns the operands that are present, as weights that a layer takes as they are."""
    return {name: Weight(value) for name, value in operands.items() if value}


class Parameters:
    def __init__(self, model: Model) -> None:
        self.values = parameters(model)
        self.fixed_tables = fixed_tables(model)
        self._frozen_layers: list[LateText] = []
        self._in_subgraphs = {inner for node in model.nodes() for graph in node.graphs for inner in graph.nodes}
        # Several values may hold one constant, and a fake-quant node may stand between one and its reader.
        self._readers: dict[Constant, list[Node]] = defaultdict(list)
        for node in model.nodes():
            if node.op != "FakeQuantize":
                for constant in filter(None, self._constants(node)):
                    self._readers[constant].append(node)
        self._layer_keys = {constant: set(map(self.layer_key, nodes)) for constant, nodes in self._readers.items()}

    def _constant(self, value: Value) -> Constant | None:
        return value.constant if value in self.values else None

    def _constants(self, node: Node) -> tuple[Constant | None, ...]:
        """Returns the parameter behind each input, or None for an input that is none."""
        return tuple(self._constant(unrounded(value)) if value else None for value in node.inputs)

    def _fellow_readers(self, node: Node) -> list[list[Node]]:
        """Lists all the readers of each of the node's parameters."""
        return [self._readers[constant] for constant in self._constants(node) if constant]

    def layer_key(self, node: Node) -> Hashable:
        """Returns a key that is equal for operators that one layer can serve."""
        if node.op in TIED:
            return TIED, self._constants(node)[1], node in self._in_subgraphs
        widths = tuple((value.rank, value.shape and value.shape[-1]) for value in node.operands)
        return node.op, repr(node.options), self._constants(node), widths, node in self._in_subgraphs

    def can_own(self, node: Node, *operands: Value | None) -> bool:
        """Whether each operand that is present is a distinct parameter, which only this operator or its like read."""
        constants = [self._constant(value) for value in operands if value]
        if len(set(constants)) < len(constants):
            return False
        own_key = {self.layer_key(node)}
        return all(constant and self._layer_keys.get(constant, own_key) == own_key for constant in constants)

    def has_one_reader(self, constant: Constant) -> bool:
        return len(self._readers.get(constant, ())) == 1

    def is_shared(self, node: Node) -> bool:
        return any(len(readers) > 1 for readers in self._fellow_readers(node))

    def serves_several_shapes(self, node: Node) -> bool:
        """Whether the operators that share its layer have results of different sizes, apart from the batch."""
        for readers in self._fellow_readers(node):
            shapes = [reader.output.shape for reader in readers if reader.outputs]
            if len({shape[1:] for shape in shapes if shape}) > 1:
                return True
        return False

    def freezing(self, layer_name: LateText, constants: Collection[Constant | None]) -> dict[str, bool]:
        """Returns the setting that freezes a layer whose weights are all fixed tables, and notes its name."""
        if not constants or not self.fixed_tables.issuperset(constants):
            return {}
        self._frozen_layers.append(layer_name)
        return {"trainable": False}

    def notes(self) -> list[str]:
        if not self._frozen_layers:
            return []
        return [
            f"These layers hold fixed tables, and are frozen: {listed(name.text for name in self._frozen_layers)}."
            " To train one, set model.get_layer(name).trainable = True."
        ]
