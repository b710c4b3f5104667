"""Which constants are parameters that training made, and not shapes, bounds, masks or other structure."""

import numpy as np

from tflite2tf.analyses.operands import hands_on
from tflite2tf.ir import Array, DType, Model, Node, Value
from tflite2tf.ops import definition_of, traits_of
from tflite2tf.ops.traits import Parameters

_LARGEST_FACTOR = 1e4  # a vast number is a mask


def parameters(model: Model) -> set[Value]:
    """The float32 constants that reach a layer as its weights, directly, rearranged or through a subgraph's input."""
    constants = (node.output for node in model.nodes() if node.op == "Const" and node.output.dtype is DType.FLOAT32)
    return {value for value in constants if not value.is_initial_state and _is_parameter(value)}


def _is_parameter(constant: Value) -> bool:
    assert constant.constant is not None
    forms = [constant]
    for value in forms:
        for node in value.readers:
            definition, traits = definition_of(node), traits_of(node)
            if definition and any(node.optional_input(index) is value for index in definition.initial_states):
                continue
            if traits.parameters is Parameters.WEIGHTS:
                return True
            if traits.parameters is Parameters.FACTORS and constant.constant.size > 1:
                return not looks_like_mask(constant.constant.numpy())
            if hands_on(node) and all(v in forms or v.constant for v in node.operands):
                forms += [output for output in node.outputs if output not in forms]
            elif definition and definition.calls:
                forms += [v for v in _received_as(node, value) if v not in forms]
    return False


def looks_like_mask(data: Array) -> bool:
    is_binary = data.min() == 0 and data.max() == 1 and np.array_equal(data, data != 0)
    return bool(is_binary or not np.abs(data).max() < _LARGEST_FACTOR)


def _received_as(call: Node, value: Value) -> list[Value]:
    """The subgraph inputs that stand for the value. A loop variable that the body changes is not it any more."""
    if call.op == "WHILE":
        body = call.graphs[1]
        return [
            first
            for given, first, last in zip(call.inputs, body.inputs, body.outputs)
            if given is value and first is last
        ]
    return [
        inner for graph in call.graphs for given, inner in zip(call.inputs[::-1], graph.inputs[::-1]) if given is value
    ]
