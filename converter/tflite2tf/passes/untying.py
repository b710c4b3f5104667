"""Decides which parameters are one weight in training. Afterward, exactly those hold the same `Constant`.

Converters store equal tensors in one buffer, and repeat a shared weight under a new name in each subgraph. So two
tensors of one subgraph are two weights, while the n-th tensor of a buffer is the same weight in every subgraph.
They also give all layers without a bias one tensor of zeros, so such a bias goes with its layer's filter:

>>> model = parse('''
... x = input float32[1,2]
... zeros = Const([0.0])
... a = FULLY_CONNECTED(x, [[1.5, 2.5]], zeros)
... b = FULLY_CONNECTED(a, [[3.5]], zeros)
... ''')
>>> len({node.input(2).constant for node in untie_parameters(model).nodes() if node.op != "Const"})
2
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from tflite2tf.analyses.parameters import parameters
from tflite2tf.ir import Constant, Graph, Model, Node, Value
from tflite2tf.ops import traits_of


class _Weights(dict[Hashable, Constant]):
    def of(self, data: Constant, identity: Hashable) -> Constant:
        return self.setdefault((data, identity), Constant.derived(data.dtype, data.shape, np.asarray, data))


def untie_parameters(model: Model) -> Model:
    trained, weights = parameters(model), _Weights()
    stored = {value: value.constant for value in trained if value.constant}
    for graph in model.graphs:
        tensors: dict[Constant, dict[Hashable, int]] = defaultdict(dict)
        for node in graph.nodes:
            if node.op == "Const" and node.output in trained:
                value, seen = node.output, tensors[node.options]
                tensor = value.name, value.origin and value.origin.tensor  # inlining repeats a tensor
                node.options = weights.of(node.options, seen.setdefault(tensor, len(seen)))
        _untie_zero_biases(graph, stored, weights)
    return model


def _untie_zero_biases(graph: Graph, stored: dict[Value, Constant], weights: _Weights) -> None:
    nodes = []
    for node in graph.nodes:
        product = traits_of(node).product
        index = product.bias if product else None
        bias = node.optional_input(index) if index else None
        if product and index and bias and bias in stored and not stored[bias].numpy().any():
            nodes.append(Node.const(weights.of(stored[bias], _source(node.input(product.weights))), replace(bias)))
            node.inputs[index] = nodes[-1].output
        nodes.append(node)
    graph.nodes = nodes


def _source(filter: Value) -> Constant | Value:
    if filter.producer and filter.producer.op == "FakeQuantize":
        return _source(filter.producer.input(0))
    return filter.constant or filter
