"""Names for the axes of tensors, as in an einsum, which hold through reshapes and transposes.

A layout lists the indices that each axis runs over, the slowest first. An axis of size 1 has none. An index splits when
a reshape divides it, in every layout that has it:

    [2,5,12]           (b) (t) (c)
    RESHAPE [10,3,4]   (b t) (h) (d)     and c now stands for h d
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import TypeAlias

from tflite2tf.ir import Dim, Node, Symbol, dims
from tflite2tf.ir.dims import Dims
from tflite2tf.ops.rules import integers
from tflite2tf.passes.rewriting.declining import present, require
from tflite2tf.passes.rewriting.matching import dims_of, made_by, transpose_order
from tflite2tf.passes.rewriting.reshapes import RESHAPES

MOVES = ("TRANSPOSE", *RESHAPES)  # the operators that change only a layout


@dataclass(eq=False, slots=True)
class Index:
    size: Dim
    fixed: int | None = None  # the one entry that a slice takes
    parts: Indices = ()

    def split(self, inner: Dim) -> Indices:
        """Divides the index in two, of which the faster has the size `inner`, and returns those."""
        slow = Index(present(dims.divide(self.size, inner)))
        fast = Index(inner)
        if self.fixed is not None and isinstance(inner, int):
            slow.fixed, fast.fixed = divmod(self.fixed, inner)
        self.parts = (slow, fast)
        return self.parts


Indices: TypeAlias = tuple[Index, ...]
Layout: TypeAlias = tuple[Indices, ...]


def flat(*groups: Iterable[Index]) -> Indices:
    """Returns the indices in order, with their parts in place of those that have split. Compare only these."""
    return tuple(part for index in chain(*groups) for part in (flat(index.parts) or (index,)))


def size_of(indices: Indices) -> Dim:
    return dims.product(index.size for index in flat(indices))


def is_same(a: Layout, b: Layout) -> bool:
    return list(map(flat, a)) == list(map(flat, b))


def new_layout(shape: Dims) -> Layout:
    return tuple(() if size == 1 else (Index(size),) for size in shape)


def broadcast_from(layout: Layout, shape: Dims) -> Layout:
    """Returns the layout of an operand of this shape, given that of the result."""
    require(len(shape) <= len(layout))
    return tuple(() if size == 1 else axis for size, axis in zip(shape, layout[len(layout) - len(shape) :]))


def regrouped(layout: Layout, source: Dims, target: Dims, is_in_order: bool = False) -> Layout:
    """Returns the layout after a reshape. With `is_in_order`, the unknown sizes of both shapes are alike, in order."""
    require(source.count(None) == target.count(None) and (is_in_order or source.count(None) < 2))
    for axis, size in zip(map(flat, layout), _with_symbols(source)):
        if len(axis) == 1 and not isinstance(size, int) and not isinstance(axis[0].size, int):
            axis[0].size = size  # tensors that broadcast together may each have their own name for it
        require(size_of(axis) == size)
    remaining = list(flat(*layout))
    axes = [_take(remaining, size) for size in reversed(_with_symbols(target))]
    require(not remaining)
    return tuple(reversed(axes))


def _with_symbols(shape: Dims) -> Dims:
    """Returns the shape with the n-th symbol for its n-th unknown size."""
    return tuple(size or Symbol.named(f"?{shape[:axis].count(None)}") for axis, size in enumerate(shape))


def _take(remaining: list[Index], size: Dim) -> Indices:
    """Removes and returns the last indices, as many as make up the size."""
    taken: Indices = ()
    while size != 1:
        require(remaining)
        if dims.divide(size, remaining[-1].size) is None:
            remaining += remaining.pop().split(size)
        size = dims.divide(size, remaining[-1].size)
        taken = (remaining.pop(), *taken)
    return taken


def after_move(node: Node, layout: Layout) -> Layout:
    """Returns the layout of the result of one of MOVES, given that of its operand."""
    if node.op == "TRANSPOSE":
        return tuple(layout[axis] for axis in present(transpose_order(node)))
    return regrouped(layout, dims_of(node.input(0)), dims_of(node.output), _keeps_order(node))


def before_move(node: Node, layout: Layout) -> Layout:
    """Returns the layout of the operand of one of MOVES, given that of its result."""
    if node.op == "TRANSPOSE":
        order = present(transpose_order(node))
        return tuple(layout[order.index(axis)] for axis in range(len(layout)))
    return regrouped(layout, dims_of(node.output), dims_of(node.input(0)), _keeps_order(node))


def _keeps_order(reshape: Node) -> bool:
    """Tells whether it only adds, drops or merges axes. TFLiteConverter merges by a product over the input's shape."""
    if reshape.op != "RESHAPE":
        return True
    product = made_by(reshape.input(1), "UNSORTED_SEGMENT_PROD")
    shape = product and made_by(product.input(0), "SHAPE")
    segments = product and integers(product.input(1))
    return bool(shape and segments and shape.input(0) is reshape.input(0) and segments == sorted(segments))
