"""Convolutions, poolings and up-sampling, over sequences, images and volumes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tflite2tf.backends.source.parameters import Weight
from tflite2tf.backends.source.windows import per_axis
from tflite2tf.backends.torch.builder import ModuleBuilder
from tflite2tf.backends.torch.forms.registry import Result, form_of
from tflite2tf.backends.torch.vocabulary import functional, indexed, method
from tflite2tf.backends.torch.windows import convolution_input, pooled, steps, transposed_settings
from tflite2tf.codegen.expressions import Code, call, unless_default
from tflite2tf.ir import Array, DType, Node, dims
from tflite2tf.ir.axis_orders import inverse
from tflite2tf.lowering.plain.windows import checked_windows, span
from tflite2tf.ops.raised.upsampling import surplus
from tflite2tf.ops.windows import Window


def _windows(node: Node, sizes: Sequence[int]) -> list[Window]:
    return [node.options.window(sizes[0])] if len(sizes) == 1 else checked_windows(node, sizes)


def _finished(builder: ModuleBuilder, node: Node, x: Code, windows: Sequence[Window]) -> Result:
    return builder.translator.hold_image(builder.activated(node, x), len(windows) + 2)


def kernel_and_bias(
    node: Node, arrange: Callable[[Array], Array] = np.asarray
) -> tuple[dict[str, Weight], dict[str, Any]]:
    """Returns the weights of an operator whose second and third operands they are, and its layer's `bias` setting."""
    weights = {"weight": Weight(node.input(1), arrange)}
    if bias := node.optional_input(2):
        return weights | {"bias": Weight(bias, np.ravel)}, {}
    return weights, {"bias": False}


def bias_argument(builder: ModuleBuilder, node: Node) -> list[Code]:
    """Returns the third operand for a function, unless that is absent, or zeros that are not trained."""
    bias = node.optional_input(2)
    if bias is None or (bias.constant and not builder.is_trained(bias) and not bias.constant.numpy().any()):
        return []
    return [builder.read(bias) if bias.rank == 1 else method(builder.read(bias), "flatten")]


@form_of("CONV_2D CONV_3D DEPTHWISE_CONV_2D Conv1D DepthwiseConv1D")
def _convolution(builder: ModuleBuilder, node: Node) -> Result | None:
    x, filter = node.operands[:2]
    channels = x.shape[-1] if x.shape else None
    if not isinstance(channels, int) or not dims.is_static(filter.shape) or 0 in filter.shape:
        return None
    if any(value.dtype is not DType.FLOAT32 for value in node.operands):
        return None
    rank = len(filter.shape)
    is_depthwise = node.op in ("DEPTHWISE_CONV_2D", "DepthwiseConv1D")
    # Where the filter has its outputs, the channels of a group, and its sizes.
    order = (4, 3, 0, 1, 2) if node.op == "CONV_3D" else (0, rank - 1, *range(1, rank - 1))
    if is_depthwise:
        order = (rank - 1, *range(rank - 1))
    outputs, group_size, *sizes = (filter.shape[axis] for axis in order)
    windows = _windows(node, sizes)
    image = builder.image(x, rank)
    settings = steps(windows)
    grouping = unless_default(groups=(channels // group_size, 1))

    def arrange(array: Array) -> Array:
        return array.transpose(order)

    if not builder.can_own(node, filter, node.optional_input(2)):
        image, padding = convolution_input(builder.translator, image, windows, x.shape)
        table = builder.read(filter, inverse(order))
        sums = functional(
            f"conv{rank - 2}d", image, table, *bias_argument(builder, node), **settings, **padding, **grouping
        )
        return _finished(builder, node, sums, windows)

    kind = "Conv2dSame"
    if not _suits_same_class(windows) or not builder.pads_unevenly:
        kind = f"nn.Conv{rank - 2}d"
        image, padding = convolution_input(builder.translator, image, windows, x.shape)
        settings |= padding
    weights, bias_setting = kernel_and_bias(node, arrange)
    role = "depthwise" if is_depthwise else "conv"
    arguments = channels, outputs, per_axis(sizes)
    layer = builder.layer(node, kind, *arguments, role=role, weights=weights, **settings, **grouping, **bias_setting)
    return _finished(builder, node, call(layer, image), windows)


def _suits_same_class(windows: Sequence[Window]) -> bool:
    """Whether a `Conv2dSame` can pad for these. A model that needs that class uses it throughout, so blocks match."""
    spans = list(map(span, windows))
    if len(windows) != 2 or windows[0].padding != "SAME" or max(spans) == 1:
        return False
    if all(window.stride == 1 for window in windows):
        return all(size % 2 for size in spans)
    return all(window.dilation == 1 for window in windows)


@form_of("Conv1DTranspose Conv2DTranspose")
def _transposed_convolution(builder: ModuleBuilder, node: Node) -> Result | None:
    x, filter = node.operands[:2]
    if not builder.can_own(node, filter, node.optional_input(2)) or not dims.is_static(filter.shape):
        return None
    outputs, *sizes, channels = filter.shape
    windows = _windows(node, sizes)
    # The padding is the same for an input of any size, so it is that of one pixel.
    settings, crops = transposed_settings(windows, [1] * len(sizes), [w.stride + surplus(w) for w in windows])
    weights, bias_setting = kernel_and_bias(node, lambda array: np.moveaxis(array, -1, 0))
    arguments = channels, outputs, per_axis(sizes)
    kind = f"nn.ConvTranspose{len(sizes)}d"
    layer = builder.layer(node, kind, *arguments, role="upconv", weights=weights, **settings, **bias_setting)
    sums = builder.let(call(layer, builder.image(x, len(sizes) + 2)))
    return _finished(builder, node, indexed(sums, crops), windows)


@form_of("AveragePool1D MaxPool1D")
def _pooling(builder: ModuleBuilder, node: Node) -> Result:
    x = node.input(0)
    windows = [node.options.window()]
    kind = "max" if node.op == "MaxPool1D" else "avg"
    return _finished(builder, node, pooled(builder.translator, kind, builder.image(x, 3), windows, x.shape), windows)


@form_of("UpSampling1D UpSampling2D")
def _upsampling(builder: ModuleBuilder, node: Node) -> Result:
    factors, interpolation = node.options
    rank = len(factors) + 2
    # At these centres no position falls between two pixels, where rounding could pick the wrong one.
    nearest = "nearest" if all(factor & (factor - 1) == 0 for factor in factors) else "nearest-exact"
    settings = unless_default(mode=("bilinear" if interpolation == "bilinear" else nearest, "nearest"))
    enlarged = functional("interpolate", builder.image(node.input(0), rank), scale_factor=per_axis(factors), **settings)
    return builder.translator.hold_image(enlarged, rank)
