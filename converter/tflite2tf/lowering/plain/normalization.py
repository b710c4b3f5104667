"""The normalization layers that raising makes."""

from collections.abc import Sequence

from tflite2tf.ir import Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.activation import fused_activation
from tflite2tf.lowering.registry import FLOAT32, lowers


def _centered(x: Tensor, axes: Sequence[int]) -> Tensor:
    return x - emit.reduction("Mean", x, axes, keep_dims=True)


def _over_root_mean_square(x: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    return x * emit.op("Rsqrt", emit.reduction("Mean", emit.op("Square", x), axes, keep_dims=True) + epsilon)


def _scaled(x: Tensor, scale: Tensor | None, offset: Tensor | None) -> Tensor:
    x = x if scale is None else x * scale
    return x if offset is None else x + offset


@lowers("LayerNormalization", FLOAT32)
def _layer_normalization(node: Node, x: Tensor, scale: Tensor | None, offset: Tensor | None) -> Tensor:
    axes, epsilon = node.options
    spread = [emit.size(x, axis) if axis in axes else 1 for axis in range(axes[0], x.rank)]
    scale, offset = (None if weights is None else emit.reshape(weights, spread) for weights in (scale, offset))
    return _scaled(_over_root_mean_square(_centered(x, axes), axes, epsilon), scale, offset)


@lowers("RMSNormalization", FLOAT32)
def _rms_normalization(node: Node, x: Tensor, scale: Tensor | None) -> Tensor:
    return _scaled(_over_root_mean_square(x, node.options.axes, node.options.epsilon), scale, None)


@lowers("InstanceNormalization", FLOAT32)
def _instance_normalization(node: Node, x: Tensor, scale: Tensor | None, offset: Tensor | None) -> Tensor:
    axes = list(range(1, x.rank - 1))
    return _scaled(_over_root_mean_square(_centered(x, axes), axes, node.options.epsilon), scale, offset)


@lowers("GroupNormalization", FLOAT32)
def _group_normalization(node: Node, x: Tensor, scale: Tensor | None, offset: Tensor | None) -> Tensor:
    groups, epsilon = node.options
    batch, *pixels, channels = sizes = emit.sizes(x)
    grouped = emit.reshape(x, [batch, emit.product(pixels), groups, channels // groups])
    normalized = _over_root_mean_square(_centered(grouped, [1, 3]), [1, 3], epsilon)
    return _scaled(emit.reshape(normalized, sizes), scale, offset)


@lowers("ScaleAndOffset", FLOAT32)
def _scale_and_offset(node: Node, x: Tensor, scale: Tensor | None, offset: Tensor | None) -> Tensor:
    return fused_activation(node, _scaled(x, scale, offset))
