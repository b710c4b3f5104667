"""Values that are a constant of the file, as it is stored or unpacked and rearranged."""

from collections.abc import Hashable

import numpy as np

from tflite2tf.ir import Array, Value
from tflite2tf.ops import definition_of
from tflite2tf.quantization.codes import exact_reals

_LONGEST_CHAIN = 8


def stored_source(value: Value) -> Value | None:
    """Returns the constant that the value is, unpacked or rearranged; or None if it is computed."""
    for _ in range(_LONGEST_CHAIN):
        node = value.producer
        if node is None or value.constant is not None:
            return value if node else None
        definition = definition_of(node)
        if not definition or not definition.folds_lazily or not all(v.constant for v in node.operands[1:]):
            return None
        value = node.input(0)
    return None


def stored_reals(value: Value) -> Array:
    """Returns the numbers of a value that has a `stored_source`, as float32."""
    node = value.producer
    assert node is not None
    if value.constant is not None:
        data = value.constant.numpy()
        return np.asarray(exact_reals(data, value.quantization) if value.is_quantized else data, np.float32)
    definition = definition_of(node)
    assert definition is not None and definition.fold is not None
    settings = [operand.constant.numpy() for operand in node.operands[1:] if operand.constant]
    return np.asarray(definition.fold(node, stored_reals(node.input(0)), *settings), np.float32)


def stored_identity(value: Value) -> Hashable:
    """Returns what is equal for the uses of one stored weight, in whichever subgraph."""
    source = stored_source(value)
    assert source is not None and value.producer is not None
    if source is value:
        return value.constant, value.quantization and value.quantization.scale.tobytes()
    node = value.producer
    settings = [operand.constant.numpy().tobytes() for operand in node.operands[1:] if operand.constant]
    return node.op, value.shape, stored_identity(node.input(0)), *settings
