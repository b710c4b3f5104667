"""Stores float16 weights as float32, in place of the operators that widen them when the model is loaded.

>>> model = parse('''
... x = input float32[2]
... half = Const([0.5, 2.0], 'float16')
... weights = DEQUANTIZE(half) float32
... y = MUL(x, weights)
... ''')
>>> operators(remove_dead_nodes(expand_half_weights(model)))
['MUL']
"""

import numpy as np

from tflite2tf.ir import Constant, DType, Model, Node


def expand_half_weights(model: Model) -> Model:
    """Weights that share a buffer go on sharing one. Sparse ones become dense."""
    expanded: dict[Constant, Constant] = {}
    for graph in model.graphs:
        nodes = []
        for node in graph.nodes:
            half = _widened_constant(node)
            if half is None:
                nodes.append(node)
                continue
            wide = Constant.derived(DType.FLOAT32, half.shape, lambda data: data.astype(np.float32), half)
            nodes.append(Node.const(expanded.setdefault(half, wide), node.output))
        graph.nodes = nodes
    return model


def _widened_constant(node: Node) -> Constant | None:
    """Returns the 16-bit floats that the node turns into float32, if they are constant."""
    if node.op not in ("DEQUANTIZE", "CAST") or node.output.dtype is not DType.FLOAT32 or node.output.referent:
        return None
    source = node.input(0)
    if source.producer is not None and source.producer.op == "DENSIFY":
        source = source.producer.input(0)
    return source.constant if source.dtype in (DType.FLOAT16, DType.BFLOAT16) else None
