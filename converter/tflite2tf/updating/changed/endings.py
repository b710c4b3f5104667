"""How an output ends, and what follows a tensor in the original."""

from tflite2tf.analyses.meanings import DETECTOR
from tflite2tf.ir import Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.rules import integers

SQUASHING = ("SOFTMAX", "LOGISTIC")
_PASSING = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "QUANTIZE", "DEQUANTIZE")
_MOVING = ("TRANSPOSE", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", "MAXIMUM", "MINIMUM")


def last_operator(value: Value) -> Node | None:
    """Returns the operator that computes the value's numbers, which later ones only move, convert or clamp."""
    node = value.producer
    while node is not None and node.op in (*_PASSING, *_MOVING):
        node = node.input(0).producer
    return node


def is_squashed(value: Value) -> bool:
    """Tells whether it holds probabilities."""
    node = last_operator(value)
    if node is not None and node.op == "CONCATENATION":
        return all(map(is_squashed, node.operands))
    return node is not None and node.op in SQUASHING


def is_linear(value: Value) -> bool:
    """Tells whether it holds what a layer gives without an activation, as logits are."""
    node = last_operator(value)
    if node is None or getattr(node.options, "fused_activation_function", "NONE") != "NONE":
        return False
    if node.op in ("ADD", "MUL", "MEAN", "AVERAGE_POOL_2D", "CONCATENATION"):
        return all(is_linear(each) for each in node.operands if each.constant is None)
    return node.op == "LOG_SOFTMAX" or traits_of(node).product is not None


def before_squashing(value: Value) -> Value | None:
    """Returns the logits of a value that holds probabilities."""
    node = last_operator(value)
    return node.input(0) if node is not None and node.op in SQUASHING else None


def after_squashing(value: Value) -> Value | None:
    """Returns the probabilities, if the value is logits and nothing else reads those."""
    node = value.only_reader
    while node is not None and node.op in _PASSING:
        node = node.output.only_reader
    return node.output if node is not None and node.op in SQUASHING else None


def followers(value: Value) -> list[Node] | None:
    """Returns the operators that carry on its last axis; or None unless all of them take any number of classes."""
    found = []
    for node in value.readers:
        if _picks_a_class(node, value):
            found.append(node)
        elif _keeps_the_last_axis(node, value) and (later := followers(node.output)) is not None:
            found += [node, *later]
        else:
            return None
    return found


def _picks_a_class(node: Node, scores: Value) -> bool:
    if node.custom_code == DETECTOR:
        return node.inputs.index(scores) == 1
    return node.op == "ARG_MAX" and integers(node.input(1)) in ([-1], [(scores.rank or 0) - 1])


def _keeps_the_last_axis(node: Node, value: Value) -> bool:
    if node.op not in (*_PASSING, *SQUASHING, "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"):
        return False
    if node.op == "RESHAPE" and integers(node.input(1)) is None:
        return False
    return bool(value.shape and node.output.shape and value.shape[-1] == node.output.shape[-1])
