"""Reads the one number that a tensor holds."""

from tflite2tf.ir import Node, Value
from tflite2tf.limits import MOST_INSPECTED_ELEMENTS
from tflite2tf.passes.rewriting.matching import either_order, made_by
from tflite2tf.passes.rewriting.reshapes import RESHAPES
from tflite2tf.passes.rewriting.walks import end_of_trail


def lone_number(value: Value) -> float | None:
    """Returns what a constant of one element holds. Unlike a uniform one, it is never a layer's weight."""
    constant = value.constant
    return float(constant.numpy().flat[0]) if constant and constant.size == 1 else None


def uniform_number(value: Value, *, at_any_size: bool = False) -> float | None:
    """Returns the number that every element holds, also if operators have spread or rearranged it.

    A large matrix is rarely uniform and is slow to load, so it is looked at only with `at_any_size`.
    """
    value = end_of_trail(value, _source_of_elements)
    if made_by(value, "ZEROS_LIKE"):
        return 0.0
    constant = value.constant
    if constant is None or value.is_quantized or not constant.size:
        return None
    if not at_any_size and constant.size > max((MOST_INSPECTED_ELEMENTS, *constant.shape)):
        return None
    data = constant.numpy()
    return float(data.flat[0]) if (data == data.flat[0]).all() else None


def _source_of_elements(value: Value) -> Value | None:
    node = made_by(value, "TILE", "TRANSPOSE", "DEQUANTIZE", *RESHAPES)
    return node.input(0) if node else spread_from(value)


def spread_from(value: Value) -> Value | None:
    """Returns the tensor that a FILL or a BROADCAST_TO has made the value of."""
    node = made_by(value, "FILL", "BROADCAST_TO")
    return node.input(1 if node.op == "FILL" else 0) if node else None


def scaled_operand(node: Node) -> tuple[Value, float] | None:
    """Returns the tensor and the factor, if the node multiplies or divides by a lone number."""
    if node.op == "DIV" and (divisor := lone_number(node.input(1))):
        return node.input(0), 1 / divisor
    if node.op == "MUL":
        for x, other in either_order(node):
            if (factor := lone_number(other)) is not None:
                return x, factor
    return None
