"""Normalization layers, and a scale and offset by themselves."""

from typing import Any

import numpy as np

from tflite2tf.backends.keras.builder import ModelBuilder
from tflite2tf.backends.keras.forms.activations import activation_argument
from tflite2tf.backends.keras.forms.registry import form_of
from tflite2tf.backends.keras.stored_arrays import keras_shape
from tflite2tf.backends.keras.vocabulary import ops
from tflite2tf.backends.source.parameters import weights_among
from tflite2tf.codegen.expressions import Code, unless_default
from tflite2tf.ir import Node

_MOST_EINSUM_AXES = 8


def _with_gamma_and_beta(builder: ModelBuilder, node: Node, kind: str, **settings: Any) -> Code | None:
    scale = node.optional_input(1)
    offset = node.optional_input(2)
    if not builder.parameters.can_own(node, scale, offset):
        return None
    settings |= unless_default(
        epsilon=(np.float32(node.options.epsilon), np.float32(1e-3)),
        center=(offset is not None, True),
        scale=(scale is not None, True),
    )
    layer = builder.layer(node, kind, weights=weights_among(gamma=scale, beta=offset), **settings)
    return builder.apply(layer, builder.read(node.input(0)))


def _axis_setting(node: Node) -> dict[str, Any]:
    axes = [axis - (node.output.rank or 0) for axis in node.options.axes]
    return unless_default(axis=(axes[0] if len(axes) == 1 else axes, -1))


@form_of("LayerNormalization")
def _layer_normalization(builder: ModelBuilder, node: Node) -> Code | None:
    return _with_gamma_and_beta(builder, node, "layers.LayerNormalization", **_axis_setting(node))


@form_of("GroupNormalization InstanceNormalization")
def _group_normalization(builder: ModelBuilder, node: Node) -> Code | None:
    groups = node.options.groups if node.op == "GroupNormalization" else -1  # -1 is a group for each channel
    return _with_gamma_and_beta(builder, node, "layers.GroupNormalization", groups=groups)


@form_of("RMSNormalization")
def _rms_normalization(builder: ModelBuilder, node: Node) -> Code | None:
    scale = node.optional_input(1)
    if not builder.parameters.can_own(node, scale):
        return None
    settings: dict[str, Any] = _axis_setting(node) | {"epsilon": float(node.options.epsilon)}
    if scale is None:
        return ops("rms_normalization", builder.read(node.input(0)), **settings)
    layer = builder.layer(node, "layers.RMSNormalization", weights=weights_among(scale=scale), **settings)
    return builder.apply(layer, builder.read(node.input(0)))


@form_of("ScaleAndOffset")
def _scale_and_offset(builder: ModelBuilder, node: Node) -> Code | None:
    """Writes an `EinsumDense`. A `BatchNormalization` would measure the batch anew as soon as it is trained."""
    scale = node.optional_input(1)
    offset = node.optional_input(2)
    rank = node.output.rank or 0
    if scale is None or not 2 <= rank <= _MOST_EINSUM_AXES or not builder.parameters.can_own(node, scale, offset):
        return None
    _, *sizes, channels = keras_shape(node.output)
    if builder.parameters.serves_several_shapes(node):
        sizes = [None] * len(sizes)
    # Keras takes the axes that "..." stands for in reverse, so it will do for no more than one beside the batch.
    axes = "b" + "uvwxyz"[-len(sizes) :] if len(sizes) > 1 else "..."
    output_shape = (*sizes, channels) if len(sizes) > 1 else channels
    settings = unless_default(bias_axes=("c" if offset else None, None)) | activation_argument(builder, node)
    weights = weights_among(kernel=scale, bias=offset)
    equation = f"{axes}c,c->{axes}c"
    layer = builder.layer(node, "layers.EinsumDense", equation, output_shape, weights=weights, role="scale", **settings)
    return builder.apply(layer, builder.read(node.input(0)))
