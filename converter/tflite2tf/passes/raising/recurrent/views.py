"""Chains of operators that only reorder and reverse the three axes of a sequence."""

from collections.abc import Collection
from typing import NamedTuple

from tflite2tf.ir import DType, Node, Value
from tflite2tf.ops.rules import integers
from tflite2tf.passes.raising.matching import either_order, made_by
from tflite2tf.passes.raising.recurrent.reading import LONGEST_CHAIN, reshaped_from, uniform_number
from tflite2tf.passes.rewiring import NodeList

SAME_ORDER, SWAPPED = (0, 1, 2), (1, 0, 2)


class View(NamedTuple):
    """`source`, reversed along some of its axes and then transposed to `order`."""

    source: Value
    order: tuple[int, ...] = SAME_ORDER
    reversed_axes: frozenset[int] = frozenset()

    @property
    def transposes_nothing(self) -> bool:
        """Whether only axes of size 1 change places, so that a reshape does the same."""
        longer = [axis for axis in self.order if self.source.shape is None or self.source.shape[axis] != 1]
        return longer == sorted(longer)


def view_of(value: Value) -> View:
    """A value of rank 3 as a view of the earliest value that it can be one of."""
    view = View(value)
    for _ in range(LONGEST_CHAIN):
        inner = _view_of_operand(view.source)
        if inner is None or inner.source.rank != 3:
            break
        reversed_axes = inner.reversed_axes ^ {inner.order[axis] for axis in view.reversed_axes}
        view = View(inner.source, tuple(inner.order[axis] for axis in view.order), reversed_axes)
    shape = view.source.shape or (None,) * 3
    # For one step of one row the converter leaves out its transposes, so the batch is taken to stay first.
    order = SAME_ORDER if view.order == SWAPPED and shape[:2] == (1, 1) else view.order
    return View(view.source, order, frozenset(axis for axis in view.reversed_axes if shape[axis] != 1))


def _view_of_operand(value: Value) -> View | None:
    if (node := made_by(value, "TRANSPOSE", "REVERSE_V2")) and (listed := integers(node.input(1))):
        axes = tuple(axis % 3 for axis in listed)
        if node.op == "TRANSPOSE":
            return View(node.input(0), axes)
        return View(node.input(0), reversed_axes=frozenset(axes))
    if (node := made_by(value, "MUL")) and (unmasked := _beside_ones(node)):
        return View(unmasked)
    source = reshaped_from(value)
    if source is None or source.shape is None or value.shape is None or len(source.shape) != 3:
        return None
    (a, b, width), (p, q, new_width) = source.shape, value.shape
    if width is None or width != new_width:
        return None
    if (a == p and a is not None) or (b == q and b is not None):
        return View(source)
    # The converter writes a transpose as a reshape where the batch is 1. The number of elements tells the rest.
    is_swap = (p == 1 and (b == 1 or (a == q and a is not None))) or (q == 1 and (a == 1 or (b == p and b is not None)))
    return View(source, SWAPPED) if is_swap else None


def _beside_ones(product: Node) -> Value | None:
    """Keras 2 multiplies by its dropout's mask even when that is all ones."""
    for x, mask in either_order(product):
        if x.shape is None or mask.shape is None or uniform_number(mask) != 1:
            continue
        fill = made_by(mask, "FILL")
        measuring = fill and made_by(fill.input(0), "SHAPE")
        sizes = zip(mask.shape[::-1], x.shape[::-1])
        if (measuring and measuring.input(0) is x) or all(m == 1 or (m == n and m is not None) for m, n in sizes):
            return x
    return None


def ignores_shape(node: Node) -> bool:
    """Whether it reads its first operand as a flat row of elements."""
    return node.op == "RESHAPE" or (node.op == "FULLY_CONNECTED" and not node.options.keep_num_dims)


def append_swap(nodes: NodeList, value: Value, into: Value | None = None) -> Value:
    """From [time, batch, width] to [batch, time, width], or back."""
    return append_view(nodes, View(value, SWAPPED), into)


def append_reversal(nodes: NodeList, value: Value, axes: Collection[int], into: Value | None = None) -> Value:
    return nodes.op("REVERSE_V2", value, nodes.constant(sorted(axes), DType.INT32, "axes"), into=into)


def append_view(nodes: NodeList, view: View, into: Value | None = None) -> Value:
    """With as few operators as it takes. `into` is for a view that takes some."""
    value, transposes = view.source, view.order != SAME_ORDER
    if view.reversed_axes:
        value = append_reversal(nodes, value, view.reversed_axes, None if transposes else into)
    if transposes:
        value = nodes.op("TRANSPOSE", value, nodes.constant(view.order, DType.INT32, "order"), into=into)
    return value
