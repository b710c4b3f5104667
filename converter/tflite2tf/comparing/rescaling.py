"""Undoes what `quantize` does to even out channels, so that it does not count as an error.

A rescaled tensor holds the original times a factor for each entry of its last axis. The layer that makes it has its
kernel and bias multiplied by those factors, and a layer that reads it has its kernel divided by them. So the factors
follow from the two kernels, by least squares. Rounding blurs that by some 0.2%, which would double a small error; but a
channel's scale was chosen to span its largest weight, and gives the factor exactly. Factors lead from A to B.
"""

from collections.abc import Sequence

import numpy as np

from tflite2tf.comparing.layers import Layer, real_weights, stored
from tflite2tf.comparing.matching import Match
from tflite2tf.ir import Array, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.rules import integers
from tflite2tf.ops.traits import Axes, Product

_ONE = np.ones(1)
_CLOSE = 0.05  # how far rounding can take a fitted factor from the true one
_COARSE = 1 / 16  # of the range of the codes


class Rescaling:
    """Its dicts go by A's layers. They have NaN for a channel of zeros, whose factor does not show."""

    def __init__(self, matches: Sequence[Match]) -> None:
        """`matches` are in the order of execution."""
        self._matches = matches
        self._computed: dict[Layer, Array] = {}  # the factors of what a layer's operator gives
        self._handed_on: dict[Layer, Array] = {}  # and of what its readers get
        self._fitted: dict[Layer, Array] = {}
        self.unknown: set[Layer] = set()  # the rescaled layers whose factors the weights do not tell
        self._derive()

    def _derive(self) -> None:
        self.unknown.clear()
        for match in self._matches:
            a, b, _ = match
            if a.computes_rescaled or b.computes_rescaled:
                factors = self._from_kernels(match) if a.kernel else self._from_operands(match)
                if factors is None and a not in self._fitted:
                    self.unknown.add(a)
                    continue
                self._computed[a] = self._fitted[a] if factors is None else factors
            if a.is_rescaled or b.is_rescaled:
                self._handed_on[a] = self._computed.get(a, _ONE) * _multipliers(b) / _multipliers(a)

    def fit(self, layer: Layer, a: Array, b: Array) -> None:
        """Takes the factors of a layer that is `unknown` from the two tensors. Those of later layers follow."""
        self._fitted[layer] = _fitted(a, b, a.ndim - 1) if a.ndim else _ONE
        self._derive()

    def of_result(self, layer: Layer) -> Array | None:
        return _known(self._handed_on[layer]) if layer in self._handed_on else None

    def of_operand(self, layer: Layer, position: int) -> Array:
        """Returns what B's constant operand is A's times, in a shape that broadcasts."""
        assert layer.node is not None
        own = _known(self._computed.get(layer, _ONE))
        product = traits_of(layer.node).product
        if product and position == product.weights:
            rank = layer.node.input(position).rank or 1
            return np.asarray(_along(own, product.channel_axis_of(layer.node), rank) / self._of_input(layer, product))
        is_bias = product is not None and position == product.bias
        return own if is_bias or layer in self._fitted else _ONE

    def _from_operands(self, match: Match) -> Array | None:
        """Returns the factors of a layer that pools, pads, joins, adds, gates or reshapes tensors which have some."""
        layer, node, channels = match.a, match.a.node, _channels(match.a)
        if node is None or not channels or not any(source in self._handed_on for source in layer.sources):
            return None
        given = [self._handed_on.get(source, np.ones(_channels(source) or 1)) for source in layer.sources]
        axes = traits_of(node).axes
        if axes is Axes.JOINING and sum(map(len, given)) == channels:
            return np.concatenate(given)
        if axes is Axes.PADDING and (margins := integers(node.input(1))):
            return np.pad(given[0], margins[-2:], constant_values=np.nan)
        if axes is Axes.RESHAPING and not max(channels, len(given[0])) % min(channels, len(given[0])):
            return np.resize(given[0], channels)
        given = [self._handed_on[source] for source in layer.sources if source in self._handed_on]
        if any(len(factors) != channels for factors in given):
            return None
        return np.asarray(np.prod(given, axis=0) if node.op == "MUL" else np.fmax.reduce(given))

    def _from_kernels(self, match: Match) -> Array | None:
        node, ours, theirs = match.a.node, match.a.kernel, match.b.kernel
        if node is None or match.b.node is None or ours is None or theirs is None or ours.shape != theirs.shape:
            return None
        product = traits_of(node).product
        assert product is not None
        of_input, axis = self._of_input(match.a, product), product.channel_axis_of(node) % (ours.rank or 1)
        before, after = real_weights(ours), real_weights(theirs)
        factors = _fitted(before / of_input, after, axis)
        with np.errstate(all="ignore"):
            if match.b.computes_rescaled:
                by_scales = _spans(theirs, axis) / _peaks(before / of_input, axis)
            else:
                by_scales = _peaks(after * of_input, axis) / _spans(ours, axis)
            factors = np.where(np.abs(by_scales / factors - 1) < _CLOSE, by_scales, factors)
        first, second = _bias(node, product), _bias(match.b.node, product)
        if not first or not second or not first.shape == second.shape == factors.shape:
            return factors
        by_biases = _fitted(real_weights(first), real_weights(second), 0)
        says_little = np.isnan(factors) | _is_coarse(ours, axis) | _is_coarse(theirs, axis)
        return np.where(says_little & ~np.isnan(by_biases), by_biases, factors)

    def _of_input(self, layer: Layer, product: Product) -> Array:
        """Returns the factor of the input channel that each element of the kernel meets."""
        assert layer.node is not None
        factors = self.of_result(layer.sources[0]) if layer.sources else None
        kernel = layer.kernel
        if factors is None or kernel is None or kernel.constant is None:
            return _ONE
        shape = kernel.constant.shape
        if layer.operator == "DEPTHWISE_CONV_2D":
            return factors.repeat(shape[-1] // len(factors))
        if layer.operator == "CONV_2D" and len(factors) > shape[-1]:  # in groups
            groups = factors.reshape(-1, 1, 1, shape[-1])
            return groups.repeat(shape[0] // len(groups), axis=0)
        has_channels_last = product.channel_axis_of(layer.node) % len(shape) == len(shape) - 1
        axis = len(shape) - 1 - has_channels_last
        return _along(np.resize(factors, shape[axis]), axis, len(shape))  # a dense layer may flatten its input


def _known(factors: Array) -> Array:
    return np.nan_to_num(factors, nan=1)


def _channels(layer: Layer) -> int:
    """Returns 0 if their number is not known."""
    size = (layer.result.shape or (0,))[-1]
    return size if isinstance(size, int) else 0


def _multipliers(layer: Layer) -> Array:
    factors = stored(layer.rescaler.input(1)) if layer.rescaler else None
    return real_weights(factors).ravel() if factors else _ONE


def _peaks(kernel: Array, axis: int) -> Array:
    """Returns the greatest magnitude in each channel."""
    return np.asarray(np.abs(kernel.astype(float)).max(tuple(each for each in range(kernel.ndim) if each != axis)))


def _spans(kernel: Value, axis: int) -> Array:
    """Returns what the greatest code of each channel stands for; or NaN, unless each has a scale."""
    scheme = kernel.quantization
    if (
        scheme is None
        or not kernel.is_quantized
        or scheme.block_shape
        or scheme.scale.size != (kernel.shape or ())[axis]
    ):
        return np.array(np.nan)
    return np.asarray(scheme.scale.ravel().astype(float) * scheme.dtype.limits[1])


def _is_coarse(kernel: Value, axis: int) -> Array:
    """Tells which channels use only a few codes, as those do whose scale a large bias has decided."""
    return np.asarray(_peaks(real_weights(kernel), axis) < _COARSE * _spans(kernel, axis))


def _bias(node: Node, product: Product) -> Value | None:
    return None if product.bias is None else stored(node.optional_input(product.bias))


def _along(factors: Array, axis: int, rank: int) -> Array:
    return factors.reshape([-1 if each == axis % rank else 1 for each in range(rank)])


def _fitted(a: Array, b: Array, axis: int) -> Array:
    """Returns for each entry of the axis the positive factor that takes `a` closest to `b`, or NaN."""
    others = tuple(each for each in range(a.ndim) if each != axis)
    a = a.astype(float)
    with np.errstate(all="ignore"):
        factors = (a * b).sum(others) / (a * a).sum(others)
    return np.where(np.isfinite(factors) & (factors > 0), factors, np.nan)
