"""The normalization layers."""

from typing import Any

import numpy as np

from tflite2tf.backends.onnx.graph.build import onnx
from tflite2tf.backends.onnx.graph.layout import to_channels_first, to_channels_last
from tflite2tf.backends.onnx.native.registry import writes
from tflite2tf.ir import Node, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor


def _normalizes_last_axes(node: Node) -> bool:
    shape, axes = node.input(0).shape or (), node.options.axes
    return list(axes) == list(range(axes[0], len(shape))) and dims.is_static(shape[axes[0] :])


def _has_static_channels(node: Node) -> bool:
    return dims.is_static((node.input(0).shape or ())[-1:])


def _or_filled(weights: Tensor | None, shape: Any, value: float) -> Tensor:
    return weights or emit.constant(np.full(shape, value, np.float32))


@writes("LayerNormalization", _normalizes_last_axes)
def _layer_normalization(node: Node, x: Tensor, scale: Tensor | None, offset: Tensor | None) -> Tensor:
    axes, epsilon = node.options
    scale = _or_filled(scale, x.dims[axes[0] :], 1)
    return onnx("LayerNormalization", x, scale, offset, axis=-len(axes), epsilon=float(epsilon))


@writes("RMSNormalization")
def _rms_normalization(node: Node, x: Tensor, scale: Tensor | None) -> Tensor:
    """The operator of this name needs opset 23. This is the pattern that runtimes fuse."""
    axes = [axis - x.rank for axis in node.options.axes]
    mean_square = onnx("ReduceMean", emit.op("Pow", x, 2), axes, keepdims=1)
    normalized = x / onnx("Sqrt", mean_square + node.options.epsilon)
    return normalized if scale is None else normalized * scale


def _instances(node: Node, image: Tensor, scale: Tensor | None, offset: Tensor | None) -> Tensor:
    weights = _or_filled(scale, image.dims[1], 1), _or_filled(offset, image.dims[1], 0)
    return onnx("InstanceNormalization", image, *weights, epsilon=float(node.options.epsilon))


@writes("InstanceNormalization", _has_static_channels)
def _instance_normalization(node: Node, x: Tensor, scale: Tensor | None, offset: Tensor | None) -> Tensor:
    return to_channels_last(_instances(node, to_channels_first(x, x.rank), scale, offset), x.rank)


@writes("GroupNormalization", _has_static_channels)
def _group_normalization(node: Node, x: Tensor, scale: Tensor | None, offset: Tensor | None) -> Tensor:
    """The operator of this name has had a scale for each channel only since opset 21."""
    image = to_channels_first(x, x.rank)
    sizes, groups = emit.sizes(image), node.options.groups
    grouped = emit.reshape(image, [sizes[0], groups, emit.product(sizes[1:]) // groups])
    y = to_channels_last(emit.reshape(_instances(node, grouped, None, None), sizes), x.rank)
    y = y if scale is None else y * scale
    return y if offset is None else y + offset
