"""Convolutions and pooling. The native layers use `slid` too."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from tflite2tf.backends.keras.code import Code, call, indexed, operation, ops, unless_default
from tflite2tf.backends.keras.primitives.translator import Translator, translates
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Dim, Shape, dims
from tflite2tf.lowering.builder.scope import Primitive, Tensor
from tflite2tf.lowering.plain.windows import margins, span
from tflite2tf.ops.windows import Window


def channels_last(t: Translator) -> dict[str, str]:
    """Returns the argument that an operation needs inside a layer, whose `call` runs under the user's settings."""
    return {"data_format": "channels_last"} if t.is_in_layer else {}


def per_axis(values: Sequence[Any]) -> Any:
    """One number if it holds for all axes."""
    return values[0] if len(set(values)) == 1 else tuple(values)


def slid(
    let: Callable[[Code], Code],
    convolve: Callable[..., Code],
    x: Code,
    shape: Shape,
    axes: Sequence[Window],
    is_depthwise: bool,
) -> Code:
    """`convolve(x, **settings)`. Keras has no stride with a dilation, and no unequal strides if it is depthwise."""
    strides, dilations = [axis.stride for axis in axes], [axis.dilation for axis in axes]
    settings = unless_default(dilation_rate=(per_axis(dilations), 1))
    if max(strides) == 1 or (max(dilations) == 1 and not (is_depthwise and len(set(strides)) > 1)):
        stepping = unless_default(strides=(per_axis(strides), 1), padding=(axes[0].padding.lower(), "valid"))
        return convolve(x, **stepping, **settings)
    if axes[0].padding == "SAME":
        sizes = None if shape is None else shape[1:-1]
        if not dims.is_static(sizes):
            raise UnsupportedError("such strides need an input of a fixed size in Keras; give it with --input-shape")
        x = let(ops("pad", x, [(0, 0), *(margins(axis, size) for axis, size in zip(axes, sizes)), (0, 0)]))
    every = [slice(None, None, stride if stride > 1 else None) for stride in strides]
    return indexed(let(convolve(x, **settings)), [slice(None), *every, slice(None)])


def _windows(primitive: Primitive, sizes: Sequence[Dim]) -> list[Window]:
    attrs = primitive.attrs
    dilations = attrs.get("dilations") or [1] * len(attrs["strides"])
    padding = "VALID" if attrs["padding"] == "EXPLICIT" else attrs["padding"]
    return [Window(*axis, padding) for axis in zip(sizes, attrs["strides"][1:-1], dilations[1:-1])]


def _explicitly_padded(t: Translator, primitive: Primitive, x: Tensor, **fill: float) -> Code:
    """Adds the margins that a Flex op may list."""
    if primitive.attrs["padding"] != "EXPLICIT":
        return t(x)
    flat = primitive.attrs["explicit_paddings"]
    return t.let(ops("pad", t(x), list(zip(flat[::2], flat[1::2])), **fill))


@translates("Conv2D Conv3D DepthwiseConv2dNative")
def _convolve(t: Translator, primitive: Primitive, x: Tensor, kernel: Tensor) -> Code:
    is_depthwise = primitive.op.startswith("Depthwise")
    if isinstance(x.dims[-1], int) and x.dims[-1] != kernel.dims[-2]:
        t.require_layer("groups of channels, with a filter that is computed")

    def convolve(image: Code, **settings: Any) -> Code:
        return ops("depthwise_conv" if is_depthwise else "conv", image, t(kernel), **settings, **channels_last(t))

    padded = _explicitly_padded(t, primitive, x)
    return slid(t.let, convolve, padded, x.shape, _windows(primitive, kernel.dims[:-2]), is_depthwise)


@translates("Conv2DBackpropInput Conv3DBackpropInputV2")
def _convolve_transposed(t: Translator, primitive: Primitive, target: Tensor, kernel: Tensor, x: Tensor) -> Code:
    """Without padding, and then cut to the size that is asked for."""
    axes, shape = _windows(primitive, kernel.dims[:-2]), primitive.outputs[0].shape
    if primitive.attrs["padding"] == "EXPLICIT":
        raise UnsupportedError(f"keras.ops has nothing for TensorFlow's {primitive.op} with explicit padding")
    strides = per_axis([axis.stride for axis in axes])
    full = t.let(ops("conv_transpose", t(x), t(kernel), strides=strides, **channels_last(t)))
    sizes = None if shape is None else shape[1:-1]
    if not dims.is_static(sizes):
        t.require_eager("a size that is known only at run time")
    full = t.let(ops("pad", full, [(0, 0), *((0, axis.stride - 1) for axis in axes), (0, 0)]))
    crops: list[slice[Any, Any, Any]] = []
    for axis, size in zip(axes, sizes if dims.is_static(sizes) else t.integers(target)[1:-1]):
        if isinstance(size, int):
            crops.append(slice(before := margins(axis, size)[0], before + size))
        else:
            pattern = (
                f"max({span(axis) - 1} - ({{}} - 1) % {axis.stride}, 0) // 2" if axis.padding == "SAME" else "0 * {}"
            )
            start = t.body.assign(Code(pattern, [size]), "start")
            crops.append(slice(start, t.body.assign(operation("{} + {}", start, size), "end")))
    return indexed(full, [slice(None), *crops, slice(None)])


@translates("MaxPool AvgPool")
def _pool(t: Translator, primitive: Primitive, x: Tensor) -> Code:
    attrs = primitive.attrs
    if attrs["ksize"][-1] != 1:
        raise UnsupportedError(f"keras.ops has nothing for TensorFlow's {primitive.op} across channels")
    sizes, strides = per_axis(attrs["ksize"][1:-1]), per_axis(attrs["strides"][1:-1])
    padding = {"padding": "same"} if attrs["padding"] == "SAME" else {}
    image = _explicitly_padded(t, primitive, x, constant_values=-math.inf)
    if t.names and x in t.symbolic:  # an operation's sizes would come back from a .keras file as lists, and fail
        kind = "MaxPooling2D" if primitive.op == "MaxPool" else "AveragePooling2D"
        return call(call(f"layers.{kind}", sizes, strides, **padding, name=t.names.of(None, kind)), image)
    name = "max_pool" if primitive.op == "MaxPool" else "average_pool"
    return ops(name, image, sizes, strides, **padding, **channels_last(t))
