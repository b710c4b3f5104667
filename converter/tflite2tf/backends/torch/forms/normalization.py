"""Normalization layers."""

from typing import Any

import numpy as np

from tflite2tf.backends.source.parameters import weights_among
from tflite2tf.backends.torch.builder import ModuleBuilder
from tflite2tf.backends.torch.forms.registry import Result, form_of
from tflite2tf.backends.torch.vocabulary import method, one_or_tuple
from tflite2tf.codegen.expressions import call, unless_default
from tflite2tf.ir import Node, dims
from tflite2tf.ir.axis_orders import inverse, permuted


def _epsilon(node: Node) -> dict[str, Any]:
    return unless_default(eps=(np.float32(node.options.epsilon), np.float32(1e-5)))


@form_of("LayerNormalization RMSNormalization")
def _along_axes(builder: ModuleBuilder, node: Node) -> Result | None:
    x = node.input(0)
    scale = node.optional_input(1)
    offset = node.optional_input(2)
    axes = node.options.axes
    sizes = permuted(x.shape, axes)
    if (offset and not scale) or not dims.is_static(sizes) or not builder.can_own(node, scale, offset):
        return None
    settings = unless_default(elementwise_affine=(scale is not None, True))
    if node.op == "RMSNormalization":
        kind = "nn.RMSNorm"
        settings = {"eps": float(node.options.epsilon)} | settings
    else:
        kind = "nn.LayerNorm"
        settings = _epsilon(node) | settings | unless_default(bias=(offset is not None or scale is None, True))
    weights = weights_among(weight=scale, bias=offset)
    layer = builder.layer(node, kind, one_or_tuple(sizes), role="norm", weights=weights, **settings)
    order = inverse([*(axis for axis in range(x.rank or 0) if axis not in axes), *axes])  # which has those last
    return builder.translator.hold(call(layer, builder.read(x, order)), order)


@form_of("GroupNormalization InstanceNormalization")
def _in_groups(builder: ModuleBuilder, node: Node) -> Result | None:
    """Writes a `GroupNorm` for both. With a group for each channel, it normalizes instances of any rank."""
    x = node.input(0)
    scale = node.optional_input(1)
    offset = node.optional_input(2)
    channels = x.shape[-1] if x.shape else None
    if (scale is None) != (offset is None) or not isinstance(channels, int) or not builder.can_own(node, scale, offset):
        return None
    groups = node.options.groups if node.op == "GroupNormalization" else channels
    settings = _epsilon(node) | unless_default(affine=(scale is not None, True))
    weights = weights_among(weight=scale, bias=offset)
    layer = builder.layer(node, "nn.GroupNorm", groups, channels, role="norm", weights=weights, **settings)
    rank = x.rank or 0
    # On a CPU, its kernel for channels that lie together in memory loses a small variance beside a large mean.
    image = method(builder.image(x, rank), "contiguous")
    return builder.translator.hold_image(call(layer, image), rank)
