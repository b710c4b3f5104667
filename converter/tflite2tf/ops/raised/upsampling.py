"""Raised operators that enlarge an image or a sequence, to a size that follows from their options."""

from typing import NamedTuple

from tflite2tf.ir import Dim, Node, Shape, Value, dims
from tflite2tf.ops.convolution import TransposeConvOptions, check_bias
from tflite2tf.ops.raised.layers_1d import Conv1DOptions
from tflite2tf.ops.registry import define_raised
from tflite2tf.ops.rules import like, ranked
from tflite2tf.ops.traits import Axes, Product, computing, layer
from tflite2tf.ops.windows import Window, windows


class UpSamplingOptions(NamedTuple):
    factors: tuple[int, ...] = ()  # one for each spatial axis
    interpolation: str = "nearest"  # or, for images, "bilinear" with half-pixel centers


def surplus(window: Window) -> int:
    """How far a transposed convolution's output runs past `size * stride`, by Keras's formulas."""
    assert isinstance(window.span, int), "only static filters are raised"
    return max(window.span - window.stride, 0) if window.padding == "VALID" else 0


def transposed_size(window: Window, size: Dim) -> Dim:
    return dims.add(dims.multiply(size, window.stride), surplus(window))


def _transposed_shape(node: Node, x: Value, filter: Value, bias: Value | None) -> Shape:
    """The filter is [outputs, *sizes, channels]."""
    rank = 3 if node.op == "Conv1DTranspose" else 4
    (batch, *image, channels), (outputs, *sizes, depth) = ranked(x, rank, "input"), ranked(filter, rank, "filter")
    dims.unify(channels, depth, "the channels of input and filter")
    check_bias(bias, outputs)
    axes = [node.options.window(sizes[0])] if rank == 3 else windows(node.options, tuple(sizes))
    return batch, *map(transposed_size, axes, image), outputs


def _upsampled_shape(node: Node, x: Value) -> Shape:
    factors = node.options.factors
    batch, *image, channels = ranked(x, len(factors) + 2, "input")
    return batch, *map(dims.multiply, image, factors), channels


for _name, _options in (("Conv1DTranspose", Conv1DOptions), ("Conv2DTranspose", TransposeConvOptions)):
    define_raised(
        _name,
        "input filter bias?",
        options=_options,
        dtype=like(0),
        shape=_transposed_shape,
        traits=layer(Axes.IMAGE, Product(0, 1, 2, channel_axis=0, fakes_per_channel=False)),
    )
define_raised(
    "UpSampling1D UpSampling2D",
    "input",
    options=UpSamplingOptions,
    dtype=like(0),
    shape=_upsampled_shape,
    traits=computing(Axes.IMAGE, images=(0,), keeps_range=True),
)
