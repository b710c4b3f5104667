"""Makes an ADD after a convolution or a dense layer that has no bias its bias, with the ADD's fused activation.

>>> model = parse('''
... x = input float32[3,2]
... a = FULLY_CONNECTED(x, [[1.0, 2.0], [3.0, 4.0]], None)
... y = ADD(a, [0.5, -0.5], fused_activation_function=RELU)
... ''')
>>> operators(raise_biases(model))
['FULLY_CONNECTED']

A bias of zeros counts as none: converters write one because LiteRT's convolutions insist on the operand.
"""

import math
from functools import partial

from tflite2tf.ir import Model, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.passes.raising.clips import RELUS
from tflite2tf.passes.raising.layer_edits import RESHAPES, altered, append_copy, is_float, retire
from tflite2tf.passes.raising.layer_weights import Weights, stored
from tflite2tf.passes.raising.matching import Site, apply_rule, either_order, made_by


def raise_biases(model: Model) -> Model:
    return apply_rule(model, partial(_raise_bias, Weights(model)))


def _free_bias_operand(node: Node) -> int | None:
    """Where a layer takes its bias, if it has neither one nor an activation yet."""
    traits = traits_of(node)
    if traits.product is None or traits.product.bias is None or not traits.fuses_clamp or not is_float(node):
        return None
    if node.options.fused_activation_function != "NONE" or not stored(node.input(traits.product.weights)):
        return None
    bias = node.optional_input(traits.product.bias)
    is_free = bias is None or (bias.constant is not None and not bias.constant.numpy().any())
    return traits.product.bias if is_free else None


def _runs_over_channels(shape: tuple[int, ...], sums: Value, channels: int) -> bool:
    """Whether a constant has one number for each channel. A reshape may have split those, as into heads."""
    if sums.shape is None or len(shape) > len(sums.shape) or math.prod(shape) != channels:
        return False
    while shape[:1] == (1,):
        shape = shape[1:]
    return sums.shape[len(sums.shape) - len(shape) :] == shape


def _raise_bias(weights: Weights, site: Site, node: Node) -> bool:
    if node.op != "ADD" or not is_float(node) or node.options.fused_activation_function not in ("NONE", *RELUS):
        return False
    for sums, bias in either_order(node):
        reshape = made_by(sums, *RESHAPES)
        layer = (reshape.input(0) if reshape else sums).producer
        if bias.constant is None or layer is None or (index := _free_bias_operand(layer)) is None:
            continue
        channels, inner = (layer.output.shape or (None,))[-1], [layer, reshape] if reshape else [layer]
        if not isinstance(channels, int) or not _runs_over_channels(bias.constant.shape, sums, channels):
            continue
        if not site.is_private(inner, node) or bias not in weights.parameters:
            continue
        inputs = [*layer.inputs[:index], weights.rearranged(site.nodes, bias, (channels,))]
        options = layer.options._replace(fused_activation_function=node.options.fused_activation_function)
        into = altered(layer.output, layer.output.shape) if reshape else node.output
        append_copy(site, layer, inputs, into, options)
        if reshape:
            append_copy(site, reshape, [into, *reshape.inputs[1:]], node.output)
        retire(site, inner)
        return True
    return False
