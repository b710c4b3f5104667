"""Which weights of two models differ, and by how much. One pair is in memory at a time."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

import numpy as np

from tflite2tf.analyses.operands import position_operands
from tflite2tf.comparing.deviations import deviation_of
from tflite2tf.comparing.layers import Layer, bound_of, layers_of, plain_name, real_weights, stored
from tflite2tf.comparing.matching import Match, match_layers
from tflite2tf.comparing.pairs import Pairs
from tflite2tf.comparing.rescaling import Rescaling
from tflite2tf.comparing.results import ComparisonResult, Unpaired, WeightPair
from tflite2tf.exports import session_class_of
from tflite2tf.ir import Array, Graph, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.quantization.scales import bias_quantization
from tflite2tf.runtimes.export_file import ExportFile
from tflite2tf.runtimes.export_session import Setting


def compare_file_weights(signatures: Sequence[Pairs], result: ComparisonResult) -> None:
    """Pairs the constants that paired layers of two .tflite files read, and then those that have one name."""
    found = _FileWeights()
    for pairs in signatures:
        found.add_layers(pairs.matches, pairs.rescaling)
    left = [found.unpaired(_graphs(signatures, side)) for side in (0, 1)]
    namesakes = {value.name: value for value in left[1] if value.name}
    for value in left[0]:
        if (other := namesakes.get(value.name)) and other.shape == value.shape:
            found.add(value, real_weights(value), other, real_weights(other))
    result.weights += found.pairs.values()
    for side, model in enumerate("AB"):
        alone = found.unpaired(_graphs(signatures, side))
        result.unpaired += [Unpaired("weight", model, _name(value)) for value in alone]


def _graphs(signatures: Sequence[Pairs], side: int) -> list[Graph]:
    models = ((pairs.sides[side].model, pairs.keys[side]) for pairs in signatures)
    return [graph for model, key in models if model for graph in model.signatures[key].graph.reachable()]


class _FileWeights:
    def __init__(self) -> None:
        self.pairs: dict[tuple[object, object], WeightPair] = {}
        self._paired: set[Value | None] = set()
        self._visited: set[tuple[Graph, Graph]] = set()

    def add_layers(self, matches: Sequence[Match], rescaling: Rescaling) -> None:
        for a, b, _ in matches:
            self._paired.update(stored(layer.rescaler.input(1)) for layer in (a, b) if layer.rescaler)
            if a.node is None or b.node is None or a.operator != b.operator:
                continue
            self._add_operands(a, a.node, b.node, rescaling)
            for graphs in zip(a.node.graphs, b.node.graphs):
                self._add_subgraphs(*graphs)

    def _add_subgraphs(self, ours: Graph, theirs: Graph) -> None:
        if (ours, theirs) in self._visited:
            return
        self._visited.add((ours, theirs))
        first, second = layers_of(ours), layers_of(theirs)
        inputs = [Match(a, b, "position") for a, b in zip(first, second) if a.node is None and b.node is None]
        matches = match_layers(first, second, inputs)
        self.add_layers(matches, Rescaling(matches))

    def _add_operands(self, layer: Layer, ours: Node, theirs: Node, rescaling: Rescaling) -> None:
        product = traits_of(ours).product
        for position, operands in enumerate(zip_longest(ours.inputs, theirs.inputs)):
            a, b = (_weight(node, value) for node, value in zip((ours, theirs), operands))
            is_bias = product is not None and position == product.bias
            if a and b and a.constant and b.constant and a.constant.size == b.constant.size:
                if _key(a, b) in self.pairs:
                    self._paired.update((a, b))
                    continue
                before, after = _operand_reals(ours, a, is_bias), _operand_reals(theirs, b, is_bias)
            elif is_bias and b and operands[0] is None:  # a layer without a bias has one of zeros
                after = _operand_reals(theirs, b, is_bias)
                before = np.zeros_like(after)
            elif is_bias and a and operands[1] is None:
                before = _operand_reals(ours, a, is_bias)
                after = np.zeros_like(before)
            else:
                continue
            factors = rescaling.of_operand(layer, position)
            after = after.reshape(before.shape)
            if (factors != 1).any():
                before, after = np.broadcast_arrays(before, after / factors)
            self.add(a, before, b, after)

    def add(self, a: Value | None, before: Array, b: Value | None, after: Array) -> None:
        self._paired.update((a, b))
        self.pairs[_key(a, b)] = WeightPair(_name(a or b), _name(b or a), before.shape, deviation_of(before, after))

    def unpaired(self, graphs: Sequence[Graph]) -> list[Value]:
        operands = ((node, value) for graph in dict.fromkeys(graphs) for node in graph.nodes for value in node.operands)
        weights = dict.fromkeys(_weight(node, value) for node, value in operands)
        return [value for value in weights if value and value not in self._paired]


def _key(a: Value | None, b: Value | None) -> tuple[object, object]:
    """Returns what is equal for a pair of weights that several signatures have."""
    return a and (a.constant, a.name), b and (b.constant, b.name)


def _name(value: Value | None) -> str:
    assert value is not None
    return plain_name(value) or f"tensor {value.tensor_index}"


def _weight(node: Node, operand: Value | None) -> Value | None:
    """Returns the constant behind an operand, unless it is a shape, an axis, a clamp's bound or the like."""
    value = stored(operand)
    if value is None or value.origin is None or value.constant is None or operand in position_operands(node):
        return None
    is_structure = not value.holds_reals and value.constant.is_small and not traits_of(node).product
    return None if is_structure or value is bound_of(node) else value


def _operand_reals(node: Node, value: Value, is_bias: bool) -> Array:
    """Returns its real numbers. Kernels take an integer bias's scale from their other operands."""
    product = traits_of(node).product
    if product and is_bias and value.constant and value.dtype and value.dtype.is_integer and not value.is_quantized:
        source, weights = node.input(product.input).quantization, node.input(product.weights).quantization
        if source and weights:
            return bias_quantization(source, weights, value.dtype).dequantize(value.constant.numpy())
    return real_weights(value)


def compare_export_weights(exports: Sequence[ExportFile], setting: Setting, result: ComparisonResult) -> None:
    """Pairs the weights of two exports of one format by their names."""
    ours, theirs = (session_class_of(export).named_weights(export, setting) for export in exports)
    paired = list(_by_names(ours, theirs))
    result.weights += paired
    names = {pair.a for pair in paired}
    for model, weights in zip("AB", (ours, theirs)):
        result.unpaired += [Unpaired("weight", model, name) for name in weights if name not in names]
    if any(pair.deviation.is_discrete and pair.deviation.differing for pair in paired):
        result.notes.append("Some weights are compared as the codes that the export stores, without their scales.")


def _by_names(ours: Mapping[str, Array], theirs: Mapping[str, Array]) -> Iterator[WeightPair]:
    for name in ours:
        if name in theirs:
            a, b = ours[name], theirs[name]
            if a.shape == b.shape and (a.dtype.kind in "iu") == (b.dtype.kind in "iu"):
                yield WeightPair(name, name, a.shape, deviation_of(a, b))
