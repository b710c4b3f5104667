"""Dequantizing clamps an LSTM's result to its former range, which the raised layer keeps to by itself.

>>> model = fused_lstm_then(lambda y: op("MINIMUM", op("MAXIMUM", y, -1.0), 0.5))
>>> operators(drop_repeated_clamps(raise_fused_layers(expose_recurrent_state(model))))
['Lstm', 'MINIMUM']
"""

import numpy as np

from tflite2tf.ir import Model, Node
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.raising.matching import lone_number
from tflite2tf.passes.raising.recurrent.layers import layer_giving, redefine_output


def drop_repeated_clamps(model: Model) -> Model:
    dropped: set[Node] = set()
    for graph in model.graphs:
        readers, outputs = graph.consumers(), set(graph.outputs)
        for node in graph.nodes:
            layer = layer_giving(node.input(0)) if node.op in ("MAXIMUM", "MINIMUM") else None
            if layer is None or layer.output in outputs or layer.output.referent or len(readers[layer.output]) > 1:
                continue
            if node.output.rank == layer.output.rank and _changes_nothing(node, layer):
                redefine_output(layer, node.output)
                dropped.add(node)
        graph.nodes = [node for node in graph.nodes if node not in dropped]
    return remove_dead_nodes(model) if dropped else model


def _changes_nothing(clamp: Node, layer: Node) -> bool:
    bound, options = lone_number(clamp.input(1)), layer.options
    low, high = np.array(options.output_range, np.float32).tolist()
    if (options.cell, options.activation, options.recurrent_activation) == ("Lstm", "tanh", "sigmoid"):
        low, high = np.clip([-1, 1], low, high).tolist()
    return bound is not None and bool(bound <= low if clamp.op == "MAXIMUM" else bound >= high)
