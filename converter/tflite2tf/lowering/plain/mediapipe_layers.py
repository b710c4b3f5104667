"""MediaPipe's ops for segmentation networks."""

import math

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.activation import fused_activation
from tflite2tf.lowering.plain.convolution import add_bias, convolve_transposed, transposed_kernel
from tflite2tf.lowering.plain.pooling import pool
from tflite2tf.lowering.plain.windows import checked_windows, margins, span
from tflite2tf.lowering.registry import FLOAT32, lowers
from tflite2tf.ops.mediapipe_layers import has_flat_indices, overhang


@lowers("CUSTOM:Convolution2DTransposeBias", FLOAT32)
def _transpose_conv(node: Node, x: Tensor, filter: Tensor, bias: Tensor) -> Tensor:
    grown: list[Size] = []
    for axis, window in enumerate(checked_windows(node, filter.dims[1:3]), 1):
        last, extra = emit.size(x, axis) - 1, overhang(node, axis, window)
        end = extra if isinstance(extra, int) else emit.minimum(last % window.stride + 1, span(window))
        grown.append(last * window.stride + end)
    target = emit.vector([emit.size(x, 0), *grown, emit.size(filter, 0)])
    return add_bias(convolve_transposed(node, target, x, transposed_kernel(filter)), bias)


@lowers("CUSTOM:MaxPoolingWithArgmax2D", FLOAT32)
def _pool_with_argmax(node: Node, x: Tensor) -> list[Tensor]:
    """An index is the first greatest place in the window, row by row, plus 0.1."""
    height, width = node.options.filter_height, node.options.filter_width
    axes, pooled = checked_windows(node, [height, width]), pool("MaxPool", node, x)
    padding = [margins(window, emit.size(x, axis)) for axis, window in enumerate(axes, 1)]
    patches = emit.pad(x, [(0, 0), *padding, (0, 0)], -math.inf)
    for axis, window in ((2, axes[1]), (1, axes[0])):
        starts = emit.expand_dims(emit.arange(emit.size(pooled, axis)) * window.stride, 1)
        patches = emit.gather(patches, starts + emit.arange(span(window)), axis)
    patches = emit.reshape(emit.transpose(patches, (0, 1, 3, 5, 2, 4)), [*emit.sizes(pooled), height * width])
    places = emit.op("ArgMax", patches, 4, output_type=DType.INT32)
    return [fused_activation(node, pooled), emit.cast(places, DType.FLOAT32) + 0.1]


def _unpool_windows(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    rows, columns = node.options.filter_height, node.options.filter_width
    if (node.options.stride_h, node.options.stride_w) != (rows, columns):
        raise UnsupportedError("its strides differ from its window, for which MediaPipe's kernel misplaces values")
    batch, height, width, channels = (emit.size(x, axis) for axis in range(4))
    spread = [batch * height, 1, width, 1, channels]
    places = emit.reshape(emit.arange(rows * columns), [rows, 1, columns, 1])
    is_target = emit.op("Equal", emit.reshape(emit.cast(indices, DType.INT32), spread), places)
    unpooled = emit.where(is_target, emit.reshape(x, spread), 0)
    return emit.reshape(unpooled, [batch, height * rows, width * columns, channels])


def _unpool_images(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    """Where two values have one index, the later wins."""
    batch, *image, channels = (emit.size(x, axis) for axis in range(4))
    grown = [
        size * window.stride + (span(window) - window.stride if window.padding == "VALID" else 0)
        for size, window in zip(image, checked_windows(node, [node.options.filter_height, node.options.filter_width]))
    ]
    step, values = emit.product([*grown, channels]), emit.flatten(x)
    targets = emit.flatten(indices + emit.reshape(emit.arange(batch) * step, [-1, 1, 1, 1]))
    latest = emit.op("UnsortedSegmentMax", emit.arange(emit.size(values, 0)) + 1, targets, batch * step)
    unpooled = emit.gather(emit.pad(values, [(1, 0)]), emit.maximum(latest, 0))
    return emit.reshape(unpooled, [batch, *grown, channels])


@lowers("CUSTOM:MaxUnpooling2D CUSTOM:LiteRtMaxUnpooling2D", FLOAT32)
def _unpool(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    if has_flat_indices(node):
        return _unpool_images(node, x, indices)
    if indices.dtype is not DType.FLOAT32 or node.custom_code != "MaxUnpooling2D":
        raise UnsupportedError(f"no lowering for indices of {indices.dtype}")
    return _unpool_windows(node, x, indices)
