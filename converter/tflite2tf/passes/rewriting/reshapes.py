"""Looks back through the operators that keep a tensor's elements and their order."""

from collections.abc import Iterator

from tflite2tf.ir import Shape, Value
from tflite2tf.passes.rewriting.matching import made_by
from tflite2tf.passes.rewriting.walks import end_of_trail, trail

RESHAPES = ("RESHAPE", "EXPAND_DIMS", "SQUEEZE")


def same_sizes(a: Shape, b: Shape) -> bool:
    """Tells whether two shapes are certain to be equal."""
    return a is not None and a == b and None not in a


def reshaped_from(value: Value) -> Value | None:
    node = made_by(value, *RESHAPES)
    return node.input(0) if node else None


def earlier_forms(value: Value) -> Iterator[Value]:
    """Yields the value, and then those that it was reshaped from."""
    return trail(value, reshaped_from)


def form_with_shape(value: Value, shape: Shape) -> Value | None:
    return next((form for form in earlier_forms(value) if same_sizes(form.shape, shape)), None)


def copied_from(value: Value) -> Value | None:
    """Returns the operand of a reshape, of a PACK or UNPACK of one part, or of a CAST to the same type."""
    node = made_by(value, "PACK", "UNPACK", "CAST")
    if node is None:
        return reshaped_from(value)
    is_copy = len(node.inputs) == len(node.outputs) == 1 and node.input(0).dtype is value.dtype
    return node.input(0) if is_copy else None


def before_copies(value: Value) -> Value:
    """Returns the earliest value that has the same elements in the same order."""
    return end_of_trail(value, copied_from)


def reshape_target(shape: Shape) -> list[int] | None:
    """Returns the constant operand that makes a RESHAPE give this shape, if there is one."""
    if shape is None:
        return None
    target = [size if isinstance(size, int) else -1 for size in shape]
    return target if target.count(-1) <= 1 and 0 not in target else None


def can_reshape(value: Value, shape: Shape) -> bool:
    """Tells whether `NewNodes.in_shape` can give the value this shape."""
    return form_with_shape(value, shape) is not None or reshape_target(shape) is not None
