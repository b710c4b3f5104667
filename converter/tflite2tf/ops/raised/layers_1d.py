"""Raised convolutions and poolings over sequences, which are [batch, length, channels]."""

from typing import NamedTuple

from tflite2tf.ir import Dim, Node, Shape, Value, dims
from tflite2tf.ops.convolution import check_bias
from tflite2tf.ops.registry import define_raised
from tflite2tf.ops.rules import like, ranked
from tflite2tf.ops.traits import Axes, NonFinite, Product, computing, layer
from tflite2tf.ops.windows import Window


class Conv1DOptions(NamedTuple):
    padding: str = "VALID"
    stride: int = 1
    dilation: int = 1
    fused_activation_function: str = "NONE"

    def window(self, size: Dim) -> Window:
        return Window(size, self.stride, self.dilation, self.padding)


class Pool1DOptions(NamedTuple):
    padding: str = "VALID"
    stride: int = 1
    size: int = 1
    fused_activation_function: str = "NONE"

    def window(self) -> Window:
        return Window(self.size, self.stride, 1, self.padding)


def _conv_shape(node: Node, x: Value, filter: Value, bias: Value | None) -> Shape:
    """The filter is [outputs, size, channels of a group]."""
    (batch, length, _), (outputs, size, _) = ranked(x, 3, "input"), ranked(filter, 3, "filter")
    check_bias(bias, outputs)
    return batch, node.options.window(size).output_size(length), outputs


def _depthwise_shape(node: Node, x: Value, filter: Value, bias: Value | None) -> Shape:
    """The filter is [1, size, channels * multiplier]."""
    (batch, length, _), (one, size, outputs) = ranked(x, 3, "input"), ranked(filter, 3, "filter")
    dims.unify(one, 1, "the filter's first size and 1")
    check_bias(bias, outputs)
    return batch, node.options.window(size).output_size(length), outputs


def _pool_shape(node: Node, x: Value) -> Shape:
    batch, length, channels = ranked(x, 3, "input")
    return batch, node.options.window().output_size(length), channels


define_raised(
    "Conv1D",
    "input filter bias?",
    options=Conv1DOptions,
    dtype=like(0),
    shape=_conv_shape,
    traits=layer(Axes.IMAGE, Product(0, 1, 2, channel_axis=0)),
)
define_raised(
    "DepthwiseConv1D",
    "input filter bias?",
    options=Conv1DOptions,
    dtype=like(0),
    shape=_depthwise_shape,
    traits=layer(Axes.IMAGE, Product(0, 1, 2, channel_axis=2)),
)
define_raised(
    "AveragePool1D MaxPool1D",
    "input",
    options=Pool1DOptions,
    dtype=like(0),
    shape=_pool_shape,
    traits=computing(Axes.IMAGE, images=(0,), non_finite=NonFinite.CLAMPED, fuses_clamp=True),
)
