"""Chains of operators that only reorder and reverse the three axes of a sequence."""

from collections.abc import Collection
from typing import NamedTuple

from tflite2tf.ir import Dim, Node, Value
from tflite2tf.passes.rewriting.constants import uniform_number
from tflite2tf.passes.rewriting.declining import present, require
from tflite2tf.passes.rewriting.matching import axes_in, either_order, made_by
from tflite2tf.passes.rewriting.new_nodes import NewNodes
from tflite2tf.passes.rewriting.reshapes import copied_from
from tflite2tf.passes.rewriting.walks import end_of_trail

SAME_ORDER = (0, 1, 2)
SWAPPED = (1, 0, 2)  # time and batch


class View(NamedTuple):
    """`source`, reversed along some of its axes and then transposed to `order`."""

    source: Value
    order: tuple[int, ...] = SAME_ORDER
    reversed_axes: frozenset[int] = frozenset()

    @property
    def transposes_nothing(self) -> bool:
        """Tells whether only axes of size 1 change places, so that a reshape does the same."""
        longer = [axis for axis in self.order if self.source.shape is None or self.source.shape[axis] != 1]
        return longer == sorted(longer)


def view_of(value: Value) -> View:
    """Returns a value of rank 3 as a view of the earliest value that it can be one of."""
    source, order, reversed_axes = end_of_trail(View(value), _earlier_view)
    shape = source.shape or (None,) * 3
    # For one step of one row the converter leaves out its transposes, so the batch is taken to stay first.
    if order == SWAPPED and shape[:2] == (1, 1):
        order = SAME_ORDER
    return View(source, order, frozenset(axis for axis in reversed_axes if shape[axis] != 1))


def _earlier_view(view: View) -> View:
    inner = _view_of_operand(view.source)
    require(inner.source.rank == 3)
    reversed_axes = inner.reversed_axes ^ {inner.order[axis] for axis in view.reversed_axes}
    return View(inner.source, tuple(inner.order[axis] for axis in view.order), reversed_axes)


def _view_of_operand(value: Value) -> View:
    if node := made_by(value, "TRANSPOSE"):
        return View(node.input(0), tuple(present(axes_in(node.input(1), 3))))
    if node := made_by(value, "REVERSE_V2"):
        return View(node.input(0), reversed_axes=frozenset(present(axes_in(node.input(1), 3))))
    if node := made_by(value, "MUL"):
        return View(present(_beside_ones(node)))
    source = present(copied_from(value))
    require(source.rank == value.rank == 3)
    old_first, old_second, old_width = present(source.shape)
    first, second, width = present(value.shape)
    require(_are_equal(old_width, width))
    # The number of elements stays, so if one of the other two sizes is known to be right, both are.
    if _are_equal(old_first, first) or _are_equal(old_second, second):
        return View(source)
    # The converter writes a transpose as a reshape where the batch is 1.
    require(1 in (first, second) and (_are_equal(old_second, first) or _are_equal(old_first, second)))
    return View(source, SWAPPED)


def _are_equal(a: Dim, b: Dim) -> bool:
    return a is not None and a == b


def _beside_ones(product: Node) -> Value | None:
    """Returns the operand that a MUL leaves as it is. Keras 2 multiplies by a dropout's mask even if that is all 1."""
    for x, mask in either_order(product):
        if x.shape is None or mask.shape is None or uniform_number(mask) != 1:
            continue
        fill = made_by(mask, "FILL")
        measuring = fill and made_by(fill.input(0), "SHAPE")
        if measuring and measuring.input(0) is x:
            return x
        if all(size == 1 or _are_equal(size, own) for size, own in zip(mask.shape[::-1], x.shape[::-1])):
            return x
    return None


def ignores_shape(node: Node) -> bool:
    """Tells whether it reads its first operand as a flat row of elements."""
    return node.op == "RESHAPE" or (node.op == "FULLY_CONNECTED" and not node.options.keep_num_dims)


def append_swap(new: NewNodes, value: Value, into: Value | None = None) -> Value:
    """Appends a transpose from [time, batch, width] to [batch, time, width], or back."""
    return append_view(new, View(value, SWAPPED), into)


def append_reversal(new: NewNodes, value: Value, axes: Collection[int], into: Value | None = None) -> Value:
    return new.op("REVERSE_V2", value, new.integers(sorted(axes), "axes"), into=into)


def append_view(new: NewNodes, view: View, into: Value | None = None) -> Value:
    """Appends as few operators as the view takes. `into` is only for a view that takes some."""
    value = view.source
    transposes = view.order != SAME_ORDER
    if view.reversed_axes:
        value = append_reversal(new, value, view.reversed_axes, None if transposes else into)
    if transposes:
        value = new.op("TRANSPOSE", value, new.integers(view.order, "order"), into=into)
    return value
