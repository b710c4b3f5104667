"""Stores weights as float16, each with a DEQUANTIZE that the runtime applies when it loads the model."""

from collections.abc import Collection
from functools import cache

import numpy as np

from tflite2tf.ir import Constant, DType, Model, Node, Value
from tflite2tf.passes.rewriting.nodes import NodeList, uncompared
from tflite2tf.quantization.short_floats import survives

_LEAST_ELEMENTS = 64  # for fewer, the DEQUANTIZE takes more bytes than it saves


def halve_weights(model: Model, keep_float: Collection[Node]) -> list[str]:
    """Rewrites the model in place. Returns the names of the weights that float16 cannot hold, which stay."""
    halved = cache(_halved)
    too_wide = []
    for graph in model.graphs:
        nodes = NodeList()
        for node in graph.nodes:
            nodes.append(node)
            stored = _stored_floats(node)
            if stored is None or stored.constant is None:
                continue
            if any(reader in keep_float or _has_integer_weights(reader) for reader in node.output.readers):
                continue
            constant = halved(stored.constant)
            if constant is None:
                too_wide.append(stored.name)
                continue
            floats = node.output
            nodes.pop()
            half = nodes.constant(constant, DType.FLOAT16, stored.name)
            if stored.origin and stored.origin.is_sparse:  # it keeps its layout
                half.origin = uncompared(stored.origin._replace(dtype=DType.FLOAT16))
                half = nodes.op("DENSIFY", half, into=Value(f"{half.name}_dense", DType.FLOAT16, half.shape))
            floats.name = f"{floats.name}_dequantized"
            floats.origin = None
            nodes.op("DEQUANTIZE", half, into=floats)
        graph.nodes = list(nodes)
    return too_wide


def _has_integer_weights(node: Node) -> bool:
    """XNNPACK takes no float16 bias beside those."""
    return any(value.is_quantized for value in node.operands)


def _stored_floats(node: Node) -> Value | None:
    """Returns the float32 constant that the node is or densifies, if that is worth halving."""
    if node.op not in ("Const", "DENSIFY") or node.output.dtype is not DType.FLOAT32:
        return None
    value = node.output if node.op == "Const" else node.input(0)
    if value.constant is None or value.constant.size < _LEAST_ELEMENTS:
        return None
    if node.op == "Const" and value.is_stored_sparse:  # DENSIFY or a sparse kernel reads it as it is
        return None
    if node.graph is not None and node.output in node.graph.outputs:
        return None
    return value


def _halved(constant: Constant) -> Constant | None:
    if not survives(constant.numpy(), DType.FLOAT16):
        return None
    return Constant.derived(DType.FLOAT16, constant.shape, lambda data: data.astype(np.float16), constant)
