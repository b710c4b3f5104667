"""The forms that suit TensorFlow's CPU kernels, with oneDNN and without."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from tflite2tf.ir import DType, Node, dims
from tflite2tf.lowering import high_ranks
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Primitive, Tensor
from tflite2tf.lowering.plain.windows import conv_2d, conv_3d, depthwise_conv_2d, margins, steps, windowed_shape
from tflite2tf.lowering.target import FLOAT32_EXACT, Contraction, Target
from tflite2tf.ops.windows import Window

if TYPE_CHECKING:
    from tflite2tf.lowering.target import Factor

# Up to this size, a float64 depthwise convolution is done before oneDNN's float32 one has started.
_SMALL_OUTPUT = 20_000  # values in a batch item
_STRIP_ELEMENTS = 2**20  # as floats they stay in the cache, and the allocator reuses their memory
_ALIGNED_ROWS = 64  # a Slice that starts at an aligned address copies nothing


def strips(units: int, depth: int, multiple: int = 1) -> list[range]:
    """Runs of a matrix's rows, each few enough to be decoded at once."""
    least = math.lcm(_ALIGNED_ROWS, multiple)
    step = max(_STRIP_ELEMENTS // max(depth, 1) // least, 1) * least
    return [range(start, min(start + step, units)) for start in range(0, units, step)]


class TensorFlowTarget(Target):
    avoids_trivial_windows = True  # oneDNN is slow to start a convolution or a pooling

    def __init__(self, needs_gradients: bool) -> None:
        self._needs_gradients = needs_gradients

    def convolve(self, x: Tensor, kernel: Tensor, axes: list[Window]) -> Tensor:
        """Conv2D has no gradient for dilation or groups, so for training those are built around it."""
        if not self._needs_gradients:
            return conv_2d(x, kernel, axes)
        channels = None if x.shape is None else x.dims[3]
        groups = dims.divide(channels, kernel.dims[2])
        dense = partial(_group_by_group, groups) if isinstance(groups, int) and groups > 1 else conv_2d
        if not _is_dilated(axes):
            return dense(x, kernel, axes)
        return emit.shaped(_by_phases(dense, x, kernel, axes), windowed_shape(x, axes, kernel.dims[3]))

    def convolve_depthwise(self, x: Tensor, kernel: Tensor, axes: list[Window]) -> Tensor:
        """Without oneDNN, the kernel has no dilation and needs equal strides."""
        if axes[0].stride == axes[1].stride and not _is_dilated(axes):
            return _depthwise(x, kernel, axes)
        shape = windowed_shape(x, axes, dims.product(kernel.dims[2:]))
        return emit.shaped(_by_phases(_depthwise, x, kernel, axes), shape)

    def convolve_3d(self, x: Tensor, kernel: Tensor, axes: list[Window]) -> Tensor:
        """Without oneDNN, the kernel has no dilation."""
        return _by_phases(conv_3d, x, kernel, axes) if _is_dilated(axes) else conv_3d(x, kernel, axes)

    def sum_products(
        self, x: Factor, weights: Factor, contract: Contraction, bound: int, convolution: Node | None
    ) -> Tensor:
        """TensorFlow multiplies quickly only in floats. Those are exact, in any order, while every sum fits."""
        dtype = DType.FLOAT64 if convolution and _is_small_depthwise(convolution) else _exact_float(bound)
        return contract(x.centered(dtype), weights.centered(dtype))

    def strips(self, units: int, depth: int, multiple: int) -> list[range]:
        return strips(units, depth, multiple)

    def prepared_for_loop(self, codes: Tensor, bound: int) -> Tensor:
        return emit.cast(codes, _exact_float(bound))

    def rewrite_for(self, primitive: Primitive) -> Callable[[Primitive], Tensor] | None:
        return high_ranks.rewrite_for(primitive)

    def check(self, primitive: Primitive) -> None:
        high_ranks.require_rank_fits(primitive)


def _exact_float(bound: int) -> DType:
    return DType.FLOAT32 if bound <= FLOAT32_EXACT else DType.FLOAT64


def _is_small_depthwise(node: Node) -> bool:
    size = None if node.output.shape is None else dims.product(node.output.shape[1:])
    return node.op == "DEPTHWISE_CONV_2D" and isinstance(size, int) and size <= _SMALL_OUTPUT


def _is_dilated(axes: list[Window]) -> bool:
    return any(axis.dilation != 1 for axis in axes)


def _group_by_group(groups: int, x: Tensor, kernel: Tensor, axes: list[Window]) -> Tensor:
    images, kernels = (emit.ops("Split", 3, whole, num_split=groups) for whole in (x, kernel))
    shape = (*kernel.dims[:3], dims.divide(kernel.dims[3], groups))
    parts = [conv_2d(image, emit.shaped(part, shape), axes) for image, part in zip(images, kernels)]
    return emit.shaped(emit.concat(parts, 3), windowed_shape(x, axes, kernel.dims[3]))


def _depthwise(x: Tensor, kernel: Tensor, axes: list[Window]) -> Tensor:
    if kernel.shape == (1, 1, 1, 1):  # oneDNN would mistake it for a like Conv2D that it has cached, and fail
        return conv_2d(x, kernel, axes)
    return depthwise_conv_2d(x, kernel, axes)


def _by_phases(
    convolve: Callable[[Tensor, Tensor, list[Window]], Tensor], x: Tensor, kernel: Tensor, axes: list[Window]
) -> Tensor:
    """A convolution without dilation and strides. Each phase of the dilation is a batch item of its own."""
    paddings: list[Size] = []
    crops: list[Size] = []
    for index, axis in enumerate(axes, 1):
        size = emit.size(x, index)
        before, after = margins(axis, size)
        spare = -(size + before + after) % axis.dilation
        paddings += [before, after + spare]
        crops += [0, spare]
    blocks, strides = [axis.dilation for axis in axes], steps([axis.stride for axis in axes])
    x = emit.op("SpaceToBatchND", x, blocks, emit.reshape(emit.vector(paddings), [len(axes), 2]))
    y = convolve(x, kernel, [Window(axis.size, 1, 1, "VALID") for axis in axes])
    y = emit.op("BatchToSpaceND", y, blocks, emit.reshape(emit.vector(crops), [len(axes), 2]))
    if max(strides) == 1:
        return y
    zeros, every_axis = [0] * len(strides), 2 ** len(strides) - 1
    return emit.op("StridedSlice", y, zeros, zeros, strides, begin_mask=every_axis, end_mask=every_axis)
