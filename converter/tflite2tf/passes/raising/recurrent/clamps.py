"""Dequantizing clamps an LSTM's result to its former range, which the raised layer keeps to by itself.

>>> model = fused_lstm_then(lambda y: op("MINIMUM", op("MAXIMUM", y, -1.0), 0.5))
>>> operators(drop_repeated_clamps(raise_fused_layers(expose_recurrent_state(model))))
['Lstm', 'MINIMUM']
"""

import numpy as np

from tflite2tf.ir import Model, Node
from tflite2tf.passes.raising.recurrent.layers import layer_giving
from tflite2tf.passes.rewriting.constants import lone_number
from tflite2tf.passes.rewriting.declining import present, require
from tflite2tf.passes.rewriting.matching import leaves_graph
from tflite2tf.passes.rewriting.rules import Editor, apply_rule


def drop_repeated_clamps(model: Model) -> Model:
    return apply_rule(model, _drop_clamp, "MAXIMUM", "MINIMUM")


def _drop_clamp(editor: Editor, clamp: Node) -> None:
    result = clamp.input(0)
    layer = present(layer_giving(result))
    require(result.only_reader and not leaves_graph(result) and clamp.output.rank == result.rank)
    bound = present(lone_number(clamp.input(1)))
    low, high = _range_of(layer)
    require(bound <= low if clamp.op == "MAXIMUM" else bound >= high)
    editor.drop_copy(clamp, result, keeps_copy=True)


def _range_of(layer: Node) -> list[float]:
    options = layer.options
    bounds = np.array(options.output_range, np.float32)
    if (options.cell, options.activation, options.recurrent_activation) == ("Lstm", "tanh", "sigmoid"):
        bounds = np.clip([-1, 1], *bounds)
    return [float(bound) for bound in bounds]
