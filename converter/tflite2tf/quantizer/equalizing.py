"""Evens out the channels of activations, which share one scale though their ranges differ by a factor of 100 or so.

A layer's weights have a scale for each output, so it costs nothing to multiply one of its channels by a factor. ReLU,
pooling and sums hand that factor on, and the next layer's weights take it back. The model then computes the same, and
its narrow channels use more of the codes.
"""

import math
from collections import Counter
from collections.abc import Collection

import numpy as np

from tflite2tf.analyses.ranges import natural_range
from tflite2tf.analyses.stored_values import stored_identity
from tflite2tf.ir import Array, Constant, Graph, Model, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.rules import integers
from tflite2tf.ops.traits import Axes
from tflite2tf.quantizer.calibration import Calibration
from tflite2tf.quantizer.choosing import data_of
from tflite2tf.quantizer.layers import Layer

# A channel is widened by less than would fit, since other data may take it further than calibration did.
_POWER = 0.9
_GREATEST_FACTOR = 32
_GREATEST_AT_AN_END = 2**20


def even_out(
    model: Model, calibration: Calibration, integer: Collection[Node], rescalers: Collection[Node]
) -> dict[Value, Array]:
    """Returns the factors of each tensor that gets any, and has the calibration and the rescalers follow them.

    The layers' weights are still to be multiplied by them.
    """
    layers = {node: layer for node in model.nodes() if node in integer and (layer := Layer.of(node))}
    uses = Counter(stored_identity(layer.weights) for layer in layers.values())
    free = {
        node: layer
        for node, layer in layers.items()
        if uses[stored_identity(layer.weights)] == 1 and not layer.stored_codes
    }
    factors: dict[Value, Array] = {}
    for graph in model.graphs:
        factors |= _Channels(graph, calibration).factors(free, integer, rescalers)
    for value, found in factors.items():
        calibration.tensors[value] = calibration.tensors[value].times(found)
    for node in rescalers:
        ones = node.input(1)
        assert ones.producer is not None and ones.constant is not None
        ratio = ones.constant.numpy() * factors.get(node.output, 1) / factors.get(node.input(0), 1)
        ones.producer.options = Constant.of(ratio, ones.dtype)
    return factors


class _Channels:
    """Gives each channel of each tensor a number, and joins the numbers of those that must have the same factor."""

    def __init__(self, graph: Graph, calibration: Calibration) -> None:
        self._graph = graph
        self._seen = {value: calibration.tensors[value] for value in graph.values() if value in calibration.tensors}
        self._numbers: dict[Value, Array] = {}
        count = 0
        for value, seen in self._seen.items():
            self._numbers[value] = np.arange(count, count + len(seen.lows))
            count += len(seen.lows)
        self._room = np.full(count, _GREATEST_AT_AN_END, float)  # the greatest factor that each may get
        self._is_at_an_end = np.zeros(count, bool)
        self._pairs: list[tuple[Array, Array]] = []

    def factors(
        self, layers: dict[Node, Layer], integer: Collection[Node], rescalers: Collection[Node]
    ) -> dict[Value, Array]:
        self._pin(*self._graph.inputs, *self._graph.outputs)
        for node in self._graph.nodes:
            if node in rescalers:
                self._follow_rescaler(node)
            elif node in layers:
                self._follow_layer(layers[node])
            elif not traits_of(node).reads_only_shape and not (node in integer and self._follow(node)):
                self._pin(*node.operands, *node.outputs)
            self._keep_below_clamp(node)
        for value, seen in self._seen.items():
            with np.errstate(all="ignore"):
                fitting = seen.peaks.max() / seen.likely_peaks
            # A channel that has only been zero says nothing.
            self._limit(value, np.where(np.isfinite(fitting), fitting, np.inf))
        found = self._joined_factors()
        return {value: found[numbers] for value, numbers in self._numbers.items() if (found[numbers] != 1).any()}

    def _joined_factors(self) -> Array:
        leaders = _leaders(len(self._room), self._pairs)
        room = np.full(len(leaders), np.inf)
        np.minimum.at(room, leaders, self._room)
        room[room >= _GREATEST_AT_AN_END] = 1
        is_at_an_end = np.bincount(leaders, self._is_at_an_end, len(leaders)) > 0
        factors = np.where(is_at_an_end, np.maximum(room / 2, 1), np.minimum(room**_POWER, _GREATEST_FACTOR))
        return np.asarray(factors[leaders])

    def _limit(self, value: Value, factors: Array | float) -> None:
        if value in self._numbers:
            numbers = self._numbers[value]
            self._room[numbers] = np.minimum(self._room[numbers], np.maximum(factors, 1))

    def _pin(self, *values: Value) -> None:
        for value in values:
            self._limit(value, 1)

    def _has_channels(self, value: Value) -> bool:
        return value in self._numbers and bool(value.shape) and (value.shape or ())[-1] == len(self._numbers[value])

    def _keep_below_clamp(self, node: Node) -> None:
        """A channel may grow until it reaches a ReLU6's limit, which cannot grow with it."""
        if node.op == "Const" or node.outputs[:1] == [] or node.output not in self._seen:
            return
        traits = traits_of(node)
        low, high = natural_range(node) if traits.fuses_clamp else traits.bounds
        if low not in (0, -math.inf) or high <= 0:
            self._pin(node.output)
        elif high != math.inf:
            with np.errstate(divide="ignore"):
                self._limit(node.output, high / self._seen[node.output].peaks)

    def _follow_rescaler(self, node: Node) -> None:
        outer, inner = node.output, node.input(0)
        if inner in self._graph.inputs:
            outer, inner = inner, outer
        self._pin(outer)
        self._is_at_an_end[self._numbers[inner]] = True

    def _follow_layer(self, layer: Layer) -> None:
        if not self._has_channels(layer.node.output):
            self._pin(layer.node.output)
        channels = len(self._numbers[layer.input]) if self._has_channels(layer.input) else 0
        if not channels or layer.groups * layer.depth % channels:
            self._pin(layer.input)

    def _follow(self, node: Node) -> bool:
        """Joins the channels that the operator hands on. Returns whether it does."""
        traits = traits_of(node)
        if traits.integer_kernel is None or not traits.integer_kernel.passes_factors:
            return False
        *operands, result = data_of(node)
        if node.op in ("MUL", "PRELU"):
            # The factor of one operand is the result's. A gate or a slope keeps its numbers.
            carrier = next((each for each in operands if each.shape == result.shape and each in self._seen), None)
            if carrier is None or operands[0] is operands[1] or (node.op == "PRELU" and carrier is not operands[0]):
                return False
            self._pin(*(each for each in operands if each is not carrier))
            operands = [carrier]
        if not all(map(self._has_channels, (*operands, result))):
            return False
        sources = [self._numbers[value] for value in operands]
        results = self._numbers[result]

        if traits.axes is Axes.JOINING and sum(map(len, sources)) == len(results) and len(sources) > 1:
            sources = [np.concatenate(sources)]
        elif traits.axes is Axes.PADDING:
            margins = integers(node.input(1))
            if not margins or (node.op != "PAD" and any(margins[-2:])):
                return False
            results = results[margins[-2] : len(results) - margins[-1]]
        elif traits.axes is Axes.RESHAPING and len(results) % len(sources[0]) == 0:
            sources = [np.resize(sources[0], len(results))]
        elif traits.axes is Axes.RESHAPING and len(sources[0]) % len(results) == 0:
            results = np.resize(results, len(sources[0]))
        elif traits.axes is Axes.REDUCING:
            axes, rank = integers(node.input(1)), node.input(0).rank or 0
            if axes is None or rank - 1 in [axis % rank for axis in axes]:
                return False
        if any(len(source) != len(results) for source in sources):
            return False
        self._pairs += [(source, results) for source in sources]
        return True


def _leaders(count: int, pairs: list[tuple[Array, Array]]) -> Array:
    """Returns for each number the least one that a chain of pairs joins it to."""
    leaders = np.arange(count)
    if not pairs:
        return leaders
    first, second = (np.concatenate(side) for side in zip(*pairs))
    while (leaders[first] != leaders[second]).any():
        least = np.minimum(leaders[first], leaders[second])
        for side in (leaders[first], leaders[second]):
            np.minimum.at(leaders, side, least)
        while (leaders[leaders] != leaders).any():
            leaders = leaders[leaders]
    return leaders
