"""Sliding windows: their padding, and the primitives that convolve."""

from collections.abc import Sequence
from typing import Any

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Dim, Node, Shape, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.ops.windows import Window, windows


def checked_windows(node: Node, sizes: Sequence[Dim]) -> list[Window]:
    if node.options.padding not in ("SAME", "VALID"):
        raise UnsupportedError(f"padding {node.options.padding} is not in the schema")
    if node.options.padding == "VALID" and 0 in (node.output.shape or ())[1:-1]:
        raise UnsupportedError("a window that is larger than its input, which TensorFlow rejects")
    return windows(node.options, tuple(sizes))


def steps(values: Sequence[int]) -> list[int]:
    """A value for each spatial axis, as the attr for all axes."""
    return [1, *values, 1]


def windowed_shape(x: Tensor, axes: Sequence[Window], channels: Dim) -> Shape:
    batch, *image, _ = x.shape or (None,) * (len(axes) + 2)
    return batch, *(window.output_size(size) for window, size in zip(axes, image)), channels


def span(window: Window) -> int:
    if not isinstance(window.span, int):
        raise UnsupportedError("the size of its filter is not static")
    return window.span


def margins(window: Window, size: Size) -> tuple[Size, Size]:
    """The padding before and after an axis of this size."""
    if window.padding == "VALID":
        return 0, 0
    if window.stride == 1:
        total: Size = span(window) - 1
    else:
        total = emit.maximum(span(window) - 1 - (size - 1) % window.stride, 0)
    return total // 2, total - total // 2


def _sliding(name: str, x: Tensor, kernel: Tensor, axes: list[Window], **attrs: Any) -> Tensor:
    return emit.op(name, x, kernel, strides=steps([axis.stride for axis in axes]), padding=axes[0].padding, **attrs)


def _dilations(axes: list[Window]) -> dict[str, list[int]]:
    """The attr, unless it has its default."""
    dilations = [axis.dilation for axis in axes]
    return {"dilations": steps(dilations)} if max(dilations) > 1 else {}


def conv_2d(x: Tensor, kernel: Tensor, axes: list[Window]) -> Tensor:
    dilations, shape = steps([axis.dilation for axis in axes]), windowed_shape(x, axes, kernel.dims[3])
    return _sliding("Conv2D", x, kernel, axes, dilations=dilations, data_format="NHWC", out_shape=shape)


def depthwise_conv_2d(x: Tensor, kernel: Tensor, axes: list[Window]) -> Tensor:
    shape = windowed_shape(x, axes, dims.product(kernel.dims[2:]))
    return _sliding("DepthwiseConv2dNative", x, kernel, axes, data_format="NHWC", out_shape=shape, **_dilations(axes))


def conv_3d(x: Tensor, kernel: Tensor, axes: list[Window]) -> Tensor:
    return _sliding("Conv3D", x, kernel, axes, **_dilations(axes))
