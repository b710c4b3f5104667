"""Convolutions and pooling, where no layer of `forms` fits."""

import math
from collections.abc import Sequence
from typing import Any

from tflite2tf.backends.keras.primitives.registry import translates
from tflite2tf.backends.keras.primitives.translator import Translator
from tflite2tf.backends.keras.refusals import RUN_TIME_SIZE
from tflite2tf.backends.keras.vocabulary import indexed, ops
from tflite2tf.backends.keras.windows import convolved
from tflite2tf.backends.source.windows import margin_pairs, per_axis
from tflite2tf.codegen.expressions import ALL, Code, call, operation
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Dim, dims
from tflite2tf.lowering.builder.scope import Primitive, Tensor
from tflite2tf.lowering.plain.windows import margins, span
from tflite2tf.ops.windows import Window


def _channels_last(t: Translator) -> dict[str, str]:
    """Returns the argument that an operation needs inside a layer, whose `call` runs under the user's settings."""
    return {"data_format": "channels_last"} if t.is_in_layer else {}


def _windows(primitive: Primitive, sizes: Sequence[Dim]) -> list[Window]:
    attrs = primitive.attrs
    dilations = attrs.get("dilations") or [1] * len(attrs["strides"])
    padding = "VALID" if attrs["padding"] == "EXPLICIT" else attrs["padding"]
    return [Window(*axis, padding) for axis in zip(sizes, attrs["strides"][1:-1], dilations[1:-1])]


def _explicitly_padded(t: Translator, primitive: Primitive, x: Tensor, **fill: float) -> Code:
    """Adds the margins that a Flex op may list."""
    if primitive.attrs["padding"] != "EXPLICIT":
        return t(x)
    return t.let(ops("pad", t(x), margin_pairs(primitive.attrs["explicit_paddings"]), **fill))


@translates("Conv2D Conv3D DepthwiseConv2dNative")
def _convolve(t: Translator, primitive: Primitive, x: Tensor, kernel: Tensor) -> Code:
    is_depthwise = primitive.op == "DepthwiseConv2dNative"
    if isinstance(x.dims[-1], int) and x.dims[-1] != kernel.dims[-2]:
        t.require_layer("groups of channels, with a filter that is computed")

    def convolve(image: Code, **settings: Any) -> Code:
        return ops("depthwise_conv" if is_depthwise else "conv", image, t(kernel), **settings, **_channels_last(t))

    padded = _explicitly_padded(t, primitive, x)
    return convolved(t.let, convolve, padded, x.shape, _windows(primitive, kernel.dims[:-2]), is_depthwise)


@translates("Conv2DBackpropInput Conv3DBackpropInputV2")
def _convolve_transposed(t: Translator, primitive: Primitive, target: Tensor, kernel: Tensor, x: Tensor) -> Code:
    """Convolves without padding, and then cuts the result to the size that is asked for."""
    windows = _windows(primitive, kernel.dims[:-2])
    if primitive.attrs["padding"] == "EXPLICIT":
        raise UnsupportedError(f"keras.ops has nothing for TensorFlow's {primitive.op} with explicit padding")
    strides = per_axis([window.stride for window in windows])
    full = t.let(ops("conv_transpose", t(x), t(kernel), strides=strides, **_channels_last(t)))
    full = t.let(ops("pad", full, [(0, 0), *((0, window.stride - 1) for window in windows), (0, 0)]))
    shape = primitive.outputs[0].shape
    sizes: Sequence[Any] | None = None if shape is None else shape[1:-1]
    if not dims.is_static(sizes):
        t.require_eager(RUN_TIME_SIZE)
        sizes = t.integers(target)[1:-1]
    return indexed(full, [ALL, *(_crop(t, window, size) for window, size in zip(windows, sizes)), ALL])


def _crop(t: Translator, window: Window, size: Any) -> slice:
    """Returns the part of one axis that is left without the padding. `size` is a number or code."""
    if isinstance(size, int):
        before, _ = margins(window, size)
        return slice(before, before + size)
    if window.padding == "SAME":
        pattern = f"max({span(window) - 1} - ({{}} - 1) % {window.stride}, 0) // 2"
    else:
        pattern = "0 * {}"
    start = t.body.assign(operation(pattern, size), "start")
    return slice(start, t.body.assign(operation("{} + {}", start, size), "end"))


@translates("MaxPool AvgPool")
def _pool(t: Translator, primitive: Primitive, x: Tensor) -> Code:
    attrs = primitive.attrs
    if attrs["ksize"][-1] != 1:
        raise UnsupportedError(f"keras.ops has nothing for TensorFlow's {primitive.op} across channels")
    sizes = per_axis(attrs["ksize"][1:-1])
    strides = per_axis(attrs["strides"][1:-1])
    padding = {"padding": "same"} if attrs["padding"] == "SAME" else {}
    image = _explicitly_padded(t, primitive, x, constant_values=-math.inf)
    if t.names and x in t.symbolic:  # an operation's sizes would come back from a .keras file as lists, and fail
        kind = "MaxPooling2D" if primitive.op == "MaxPool" else "AveragePooling2D"
        return call(call(f"layers.{kind}", sizes, strides, **padding, name=t.names.of(None, kind)), image)
    name = "max_pool" if primitive.op == "MaxPool" else "average_pool"
    return ops(name, image, sizes, strides, **padding, **_channels_last(t))
