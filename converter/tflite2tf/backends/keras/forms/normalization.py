"""Normalization layers, and a scale and offset by themselves."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tflite2tf.backends.keras.code import Code, unless_default
from tflite2tf.backends.keras.forms import form_of
from tflite2tf.backends.keras.forms.activations import activation_argument
from tflite2tf.backends.keras.parameters import Weight
from tflite2tf.backends.keras.stored_arrays import keras_shape
from tflite2tf.ir import Node

if TYPE_CHECKING:
    from tflite2tf.backends.keras.network import Network


def _scale_and_offset(network: Network, node: Node) -> dict[str, Any] | None:
    """The arguments of a layer that has `gamma` and `beta`."""
    scale, offset = node.optional_input(1), node.optional_input(2)
    if not network.parameters.can_own(node, scale, offset):
        return None
    weights = {name: Weight(value) for name, value in (("gamma", scale), ("beta", offset)) if value}
    parts = unless_default(center=(offset is not None, True), scale=(scale is not None, True))
    epsilon = unless_default(epsilon=(np.float32(node.options.epsilon), np.float32(1e-3)))
    return {**epsilon, **parts, "weights": weights}


def _axis(node: Node) -> dict[str, Any]:
    axes = [axis - (node.output.rank or 0) for axis in node.options.axes]
    return unless_default(axis=(axes[0] if len(axes) == 1 else axes, -1))


@form_of("LayerNormalization")
def _layer_normalization(network: Network, node: Node) -> Code | None:
    settings = _scale_and_offset(network, node)
    if settings is None:
        return None
    return network.apply(
        network.layer(node, "layers.LayerNormalization", **_axis(node), **settings), network.read(node.input(0))
    )


@form_of("GroupNormalization InstanceNormalization")
def _group_normalization(network: Network, node: Node) -> Code | None:
    settings = _scale_and_offset(network, node)
    if settings is None:
        return None
    layer = network.layer(node, "layers.GroupNormalization", groups=getattr(node.options, "groups", -1), **settings)
    return network.apply(layer, network.read(node.input(0)))


@form_of("RMSNormalization")
def _rms_normalization(network: Network, node: Node) -> Code | None:
    scale, epsilon = node.optional_input(1), float(node.options.epsilon)
    if scale is None or not network.parameters.can_own(node, scale):
        return None
    layer = network.layer(
        node, "layers.RMSNormalization", weights={"scale": Weight(scale)}, **_axis(node), epsilon=epsilon
    )
    return network.apply(layer, network.read(node.input(0)))


@form_of("ScaleAndOffset")
def _channel_by_channel(network: Network, node: Node) -> Code | None:
    """Not a BatchNormalization, which would measure the batch anew as soon as it is trained."""
    scale, offset = node.optional_input(1), node.optional_input(2)
    if scale is None or not 2 <= (node.output.rank or 0) <= 8 or not network.parameters.can_own(node, scale, offset):
        return None
    weights = {name: Weight(value) for name, value in (("kernel", scale), ("bias", offset)) if value}
    settings = unless_default(bias_axes=(offset and "c", None)) | activation_argument(network, node)
    # Keras takes the axes that "..." stands for in reverse, so it will do for no more than one.
    shape = keras_shape(node.output)[1:]
    if network.parameters.serves_several_shapes(node):
        shape = (*[None] * (len(shape) - 1), shape[-1])
    axes = "b" + "stuvwxyz"[-len(shape) + 1 :] if len(shape) > 2 else "..."
    arguments = (f"{axes}c,c->{axes}c", shape if len(shape) > 2 else shape[-1])
    layer = network.layer(node, "layers.EinsumDense", *arguments, weights=weights, role="scale", **settings)
    return network.apply(layer, network.read(node.input(0)))
