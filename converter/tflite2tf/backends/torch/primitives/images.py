"""Convolutions, poolings and resizing, where no layer of `forms` fits."""

from collections.abc import Sequence
from typing import Any

from tflite2tf.backends.source.windows import margin_pairs
from tflite2tf.backends.torch.primitives.registry import translates
from tflite2tf.backends.torch.translator import Translator
from tflite2tf.backends.torch.vocabulary import cast, functional, indexed, method, torch
from tflite2tf.backends.torch.windows import convolution_input, pad, pooled, steps, transposed_settings
from tflite2tf.codegen.expressions import ALL, Code, call, operation, unless_default
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Dim, DType, dims
from tflite2tf.ir.axis_orders import inverse
from tflite2tf.lowering.builder.scope import Primitive, Tensor
from tflite2tf.lowering.plain.windows import span
from tflite2tf.ops.windows import Window


def _windows(sizes: Sequence[Dim], strides: list[int], dilations: list[int] | None, padding: str) -> list[Window]:
    """From TensorFlow's attrs, which have entries for the batch and the channels too."""
    axes = zip(sizes, strides[1:-1], dilations[1:-1] if dilations else [1] * len(sizes))
    return [Window(*axis, "VALID" if padding == "EXPLICIT" else padding) for axis in axes]


def _kernel(t: Translator, kernel: Tensor) -> Code:
    """From [*sizes, a, b] to [b, a, *sizes]."""
    return t.in_order(kernel, inverse([kernel.rank - 1, kernel.rank - 2, *range(kernel.rank - 2)]))


def _explicitly_padded(t: Translator, x: Tensor, rank: int, margins: list[int] | None, **fill: float) -> Code:
    """Returns the image, with the margins that a Flex op may list."""
    return t.let(pad(t.image(x, rank), margin_pairs(margins or [])[1:-1], **fill))


@translates("Conv2D Conv3D DepthwiseConv2dNative")
def _convolve(
    t: Translator,
    primitive: Primitive,
    x: Tensor,
    kernel: Tensor,
    *,
    strides: list[int],
    dilations: list[int],
    padding: str,
    explicit_paddings: list[int] | None = None,
) -> Any:
    rank = kernel.rank
    windows = _windows(kernel.dims[:-2], strides, dilations, padding)
    image, settings = convolution_input(t, _explicitly_padded(t, x, rank, explicit_paddings), windows, x.shape)
    depth = t.size_of(kernel, -2)
    if primitive.op == "DepthwiseConv2dNative":
        by_channel = t.in_order(kernel, (2, 3, 0, 1))
        filters = t.let(method(method(by_channel, "flatten", 0, 1), "unsqueeze", 1))
        groups = depth
    else:
        filters = t.let(_kernel(t, kernel))
        channels = depth if x.shape is None else t.size_of(x, -1)
        is_fixed = isinstance(channels, int) and isinstance(depth, int)
        groups = channels // depth if is_fixed else t.body.assign(operation("{} // {}", channels, depth), "groups")
    settings = steps(windows) | settings | unless_default(groups=(groups, 1))
    return t.hold_image(functional(f"conv{rank - 2}d", image, filters, **settings), rank)


@translates("Conv2DBackpropInput Conv3DBackpropInputV2")
def _convolve_transposed(
    t: Translator,
    primitive: Primitive,
    target: Tensor,
    kernel: Tensor,
    x: Tensor,
    *,
    strides: list[int],
    dilations: list[int],
    padding: str,
) -> Any:
    rank = kernel.rank
    windows = _windows(kernel.dims[:-2], strides, dilations, padding)
    sources, targets = (y.shape[1:-1] if y.shape else None for y in (x, primitive.outputs[0]))
    if dims.is_static(sources) and dims.is_static(targets):
        settings, crops = transposed_settings(windows, sources, targets)
    else:
        sizes = t.integers(target)
        settings = steps(windows) | {"output_padding": tuple(window.stride - 1 for window in windows)}
        crops = [ALL, ALL, *(_crop(t, *axis) for axis in zip(windows, sizes[1:] if len(sizes) == rank else sizes))]
    full = functional(f"conv_transpose{rank - 2}d", t.image(x, rank), _kernel(t, kernel), **settings)
    return t.hold_image(indexed(t.let(full), crops), rank)


def _crop(t: Translator, window: Window, size: Any) -> slice:
    """Returns the part of one axis that is left without the padding."""
    if window.padding == "VALID":
        return slice(size)
    total = operation("{} - ({} - 1) % {}", span(window) - 1, size, window.stride)
    start = t.body.assign(operation("{} // 2", torch("sym_max", total, 0)), "start")
    return slice(start, t.body.assign(operation("{} + {}", start, size), "end"))


@translates("AvgPool AvgPool3D MaxPool MaxPool3D")
def _pool(
    t: Translator,
    primitive: Primitive,
    x: Tensor,
    *,
    ksize: list[int],
    strides: list[int],
    padding: str,
    explicit_paddings: list[int] | None = None,
) -> Any:
    if (ksize[0], ksize[-1], strides[0], strides[-1]) != (1, 1, 1, 1):
        raise UnsupportedError("PyTorch has no pooling across the batch or the channels")
    rank = len(ksize)
    image = _explicitly_padded(t, x, rank, explicit_paddings, value=-float("inf"))
    shape = None if explicit_paddings else x.shape
    windows = _windows(ksize[1:-1], strides, None, padding)
    is_float = x.dtype.is_float
    result = pooled(
        t, primitive.op[:3].lower(), image if is_float else t.let(cast(image, DType.FLOAT64)), windows, shape
    )
    return t.hold_image(result if is_float else cast(result, x.dtype), rank)


@translates("ResizeBilinear ResizeNearestNeighbor")
def _resize(
    t: Translator, primitive: Primitive, x: Tensor, size: Tensor, *, align_corners: bool, half_pixel_centers: bool
) -> Any:
    image = t.image(x, 4)
    target = tuple(t.integers(size))
    if primitive.op == "ResizeBilinear":
        if x.dtype is not DType.FLOAT32:
            image = t.let(cast(image, DType.FLOAT32))
        if align_corners or half_pixel_centers:
            settings = unless_default(align_corners=(bool(align_corners), False))
            return t.hold_image(functional("interpolate", image, target, mode="bilinear", **settings), 4)
        return t.hold_image(call("resize_from_corner", image, target), 4)
    if align_corners or not x.dtype.is_float:
        settings = unless_default(
            align_corners=(bool(align_corners), False), half_pixels=(bool(half_pixel_centers), False)
        )
        return t.hold_image(call("resize_nearest", image, target, **settings), 4)
    return t.hold_image(
        functional("interpolate", image, target, mode="nearest-exact" if half_pixel_centers else "nearest"), 4
    )


@translates("LRN")
def _normalize_locally(
    t: Translator, primitive: Primitive, x: Tensor, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Any:
    size = 2 * depth_radius + 1
    settings = {"alpha": float(alpha * size), "beta": float(beta), "k": float(bias)}
    return t.hold_image(functional("local_response_norm", t.image(x, 4), size, **settings), 4)
