"""Merges like nodes of a large export. Loading costs some 20 kB for each node, before TensorFlow merges them itself."""

import hashlib
from collections.abc import Container, Hashable

from tflite2tf.ir import DType
from tflite2tf.lowering.builder.op_specs import op_spec
from tflite2tf.lowering.builder.scope import Primitive, Scope, Tensor


def merge_duplicates(scope: Scope, kept: Container[Primitive]) -> None:
    """Attention quantizes one input for three products, and each signature has its own copy of the scales.

    What decodes weights is left apart, so that each copy can wait for its own reader.
    """
    first: dict[Hashable, Primitive] = {}
    merged: dict[Tensor, Tensor] = {}
    fixed = {node for node in scope.nodes if node.op == "Const"}
    weights = {node for node in fixed if (constant := node.outputs[0].constant) and not constant.is_small}
    for node in (*(node for node in scope.nodes if node in fixed), *(n for n in scope.nodes if n not in fixed)):
        node.inputs = [merged.get(tensor, tensor) for tensor in node.inputs]
        if node.inputs and all(tensor.node in fixed for tensor in node.inputs):
            fixed.add(node)
            if any(tensor.node in weights for tensor in node.inputs):
                weights.add(node)
                continue
        if node not in kept and (key := _key(node)) is not None:
            merged.update(zip(node.outputs, first.setdefault(key, node).outputs))


def _key(node: Primitive) -> Hashable | None:
    if node.is_labelled or node.control or op_spec(node.op).is_stateful:
        return None
    if node.op == "Const":
        constant = node.outputs[0].constant
        if constant is None or constant.is_small or constant.dtype is DType.STRING:
            return None
        return constant.dtype, constant.shape, hashlib.sha256(constant.numpy().tobytes()).digest()
    has_plain_attrs = all(isinstance(value, int | float | str) for value in node.attrs.values())
    return (node.op, *node.inputs, repr(sorted(node.attrs.items()))) if node.inputs and has_plain_attrs else None
