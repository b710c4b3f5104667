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

from tflite2tf.ir import Model, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.passes.rewriting.constants import uniform_number
from tflite2tf.passes.rewriting.declining import present, require
from tflite2tf.passes.rewriting.matching import activation_of, can_end_chain, is_float, is_private, made_by, static
from tflite2tf.passes.rewriting.new_nodes import altered
from tflite2tf.passes.rewriting.reshapes import RESHAPES
from tflite2tf.passes.rewriting.rules import Editor, apply_rule
from tflite2tf.passes.rewriting.weights import Weight, is_stored


def raise_biases(model: Model) -> Model:
    return apply_rule(model, _raise_bias, "ADD")


def _raise_bias(editor: Editor, add: Node) -> None:
    require(is_float(add) and can_end_chain(add))
    sums, bias = add.operands
    if sums.constant:
        sums, bias = bias, sums
    reshape = made_by(sums, *RESHAPES)
    layer = present((reshape.input(0) if reshape else sums).producer)
    index = _free_bias_operand(layer)
    [channels] = static(present(layer.output.shape)[-1:])
    require(_runs_over_channels(present(bias.constant).shape, sums, channels))
    require(is_private([layer, reshape] if reshape else [layer], add) and bias in editor.parameters)

    vector = Weight.of(bias).reshaped((channels,))
    options = layer.options._replace(fused_activation_function=activation_of(add))
    result = altered(layer.output, layer.output.shape) if reshape else add.output
    with editor.replacing(add) as new:
        new.again(layer, [*layer.inputs[:index], new.weight(vector)], options, into=result)
        if reshape:
            new.again(reshape, [result, *reshape.inputs[1:]], into=add.output)


def _free_bias_operand(layer: Node) -> int:
    """Returns the position at which a layer takes its bias. Declines if it has one already, or an activation."""
    traits = traits_of(layer)
    product = present(traits.product)
    index = present(product.bias)
    require(traits.fuses_clamp and is_float(layer) and activation_of(layer) == "NONE")
    require(is_stored(layer.input(product.weights)))
    bias = layer.optional_input(index)
    require(bias is None or (bias.constant and uniform_number(bias) == 0))
    return index


def _runs_over_channels(shape: tuple[int, ...], sums: Value, channels: int) -> bool:
    """Tells whether a constant has one number for each channel. A reshape may have split those, as into heads."""
    if sums.shape is None or len(shape) > len(sums.shape) or math.prod(shape) != channels:
        return False
    while shape[:1] == (1,):
        shape = shape[1:]
    return sums.shape[len(sums.shape) - len(shape) :] == shape
