"""A stored constant and how it is rearranged, which a rule can follow and add to without loading anything.

`NewNodes.weight` makes a `Constant.derived` of the result, so `update` can trace each element back to the file.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from tflite2tf.ir import Array, Constant, DType, Node, Quantization, Value
from tflite2tf.passes.rewriting.declining import attempt, present, require
from tflite2tf.passes.rewriting.matching import made_by, static, transpose_order
from tflite2tf.passes.rewriting.reshapes import reshaped_from
from tflite2tf.passes.rewriting.slices import part_of
from tflite2tf.passes.rewriting.walks import MOST_STEPS


class Weight(NamedTuple):
    """`source.reshape(sizes)[box].transpose(order).reshape(shape) * factor`, in real numbers.

    However many steps led to it, it has this one form. So two weights that hold the same elements compare equal.
    """

    source: Value  # a constant
    sizes: tuple[int, ...]
    box: tuple[range, ...]
    order: tuple[int, ...]  # without the axes along which the box has one element
    shape: tuple[int, ...]
    factor: float = 1.0
    rounding: Node | None = None  # the FakeQuantize that the source goes through

    @staticmethod
    def of(value: Value) -> Weight:
        """Returns all of a value that `is_stored`, and declines for any other."""
        rounding = made_by(value, "FakeQuantize")
        source = rounding.input(0) if rounding else value
        return _whole(source, present(source.constant).shape)._replace(rounding=rounding)

    @property
    def stored(self) -> Constant:
        assert self.source.constant is not None
        return self.source.constant

    @property
    def dtype(self) -> DType:
        is_widened = self.source.is_quantized or self.stored.dtype is DType.FLOAT16
        return DType.FLOAT32 if is_widened else self.stored.dtype

    @property
    def corner(self) -> tuple[int, ...]:
        """Returns where in the source it begins."""
        return tuple(span.start for span in self.box)

    @property
    def is_in_stored_order(self) -> bool:
        """Tells whether it has all of the source's elements, and in their order."""
        return self.box == tuple(map(range, self.sizes)) and list(self.order) == sorted(self.order)

    @property
    def changes_nothing(self) -> bool:
        has_stored_type = (self.dtype, self.shape) == (self.stored.dtype, self.stored.shape)
        return has_stored_type and self.is_in_stored_order and self.factor == 1

    @property
    def identity(self) -> Hashable:
        """Returns what is equal for the same rearrangement of two tensors that share their data."""
        data = self.source if self.source.is_quantized else self.stored
        return data, self.sizes, self.box, self.order, self.shape, self.factor

    def reshaped(self, shape: Sequence[int]) -> Weight:
        reshaped = self._replace(shape=tuple(shape))
        if self.is_in_stored_order and attempt(reshaped._box_axes) is None:
            return _whole(self.source, reshaped.shape)._replace(factor=self.factor, rounding=self.rounding)
        return reshaped

    def transposed(self, order: Sequence[int] = (1, 0)) -> Weight:
        box_axes = self._box_axes()
        return self._replace(
            order=tuple(box_axes[axis] for axis in order if axis in box_axes),
            shape=tuple(self.shape[axis] for axis in order),
        )

    def part(self, *spans: slice) -> Weight:
        """Returns the part that has one span along each axis. Declines if that is empty."""
        shape = tuple(len(range(size)[span]) for size, span in zip(self.shape, spans, strict=True))
        require(0 not in shape)
        box = list(self.box)
        for axis, box_axis in self._box_axes().items():
            box[box_axis] = box[box_axis][spans[axis]]
        order = tuple(box_axis for box_axis in self.order if len(box[box_axis]) != 1)
        return self._replace(box=tuple(box), order=order, shape=shape)

    def scaled(self, factor: float) -> Weight:
        require(self.rounding is None)
        return self._replace(factor=self.factor * factor)

    def _box_axes(self) -> dict[int, int]:
        """Maps each axis whose size is not 1 to the box's. Declines if a reshape has merged or split those."""
        axes = [axis for axis, size in enumerate(self.shape) if size != 1]
        require([self.shape[axis] for axis in axes] == [len(self.box[box_axis]) for box_axis in self.order])
        return dict(zip(axes, self.order))

    def moved(self, quantization: Quantization | None) -> Quantization | None:
        """Returns the source's scales as they lie in the weight, or None if no one axis has them."""
        if quantization is None or quantization.block_shape or quantization.unreadable or self.factor != 1:
            return None
        if quantization.is_per_tensor:
            return quantization._replace(axis=0)
        box_axes = attempt(self._box_axes)
        if box_axes is None or self.sizes != self.stored.shape:
            return None
        channel_axis = quantization.axis % len(self.sizes)
        channels = self.box[channel_axis]
        return quantization._replace(
            axis=next((axis for axis, box_axis in box_axes.items() if box_axis == channel_axis), 0),
            scale=quantization.scale.ravel()[channels],
            zero_point=np.broadcast_to(quantization.zero_point.ravel(), quantization.scale.size)[channels],
        )

    def taken_from(self, reals: Array) -> Array:
        """Returns the weight's elements, given the real numbers of the whole source."""
        spans = tuple(slice(span.start, span.stop) for span in self.box)
        unit_axes = [axis for axis in range(len(self.box)) if axis not in self.order]
        taken = np.asarray(reals.reshape(self.sizes)[spans]).transpose([*unit_axes, *self.order]).reshape(self.shape)
        return taken if self.factor == 1 else taken * np.float32(self.factor)

    def constant(self) -> Constant:
        def load(data: Array) -> Array:
            return self.taken_from(_as_reals(self.source, data))

        return Constant.derived(self.dtype, self.shape, load, self.stored)


def _as_reals(source: Value, data: Array) -> Array:
    if source.quantization is not None and source.is_quantized:
        return source.quantization.dequantize(data)
    return data.astype(np.float32) if data.dtype == np.float16 else data


def _whole(source: Value, shape: tuple[int, ...]) -> Weight:
    order = tuple(axis for axis, size in enumerate(shape) if size != 1)
    return Weight(source, shape, tuple(map(range, shape)), order, shape)


def is_stored(value: Value) -> bool:
    """Tells whether the value is a constant, or is fake-quantized from one."""
    return attempt(Weight.of, value) is not None


def follow_weight(value: Value, outside: Callable[[Value], Value] | None = None, steps: int = MOST_STEPS) -> Weight:
    """Returns the weight that a float value is, through the operators that widen, rearrange or cut it.

    In a subgraph, `outside` gives the value that an input stands for, and any other value as it is.
    """
    value = outside(value) if outside else value
    require(steps and value.dtype is not None and value.dtype.is_float)
    if node := made_by(value, "DEQUANTIZE", "CAST"):
        require(value.dtype is DType.FLOAT32)
        if node.op == "DEQUANTIZE" and node.input(0).is_quantized:
            require(not present(node.input(0).quantization).unreadable)
            return Weight.of(node.input(0))
        return follow_weight(node.input(0), outside, steps - 1)
    if node := made_by(value, "TRANSPOSE"):
        return follow_weight(node.input(0), outside, steps - 1).transposed(present(transpose_order(node)))
    if part := part_of(value):
        return follow_weight(part.source, outside, steps - 1).part(*part.spans).reshaped(static(value.shape))
    if source := reshaped_from(value):
        return follow_weight(source, outside, steps - 1).reshaped(static(value.shape))
    return Weight.of(value)


def joined(rows: Sequence[Sequence[Weight]], shape: tuple[int, ...]) -> Constant:
    """Returns one constant of matrices that lie side by side, in rows. Each source is loaded once."""
    sources = {block.source: block.stored for row in rows for block in row}

    def join(*arrays: Array) -> Array:
        reals = {source: _as_reals(source, data) for source, data in zip(sources, arrays)}
        matrix = np.block([[block.taken_from(reals[block.source]) for block in row] for row in rows])
        return matrix.astype(np.float32, copy=False).reshape(shape)

    return Constant.derived(DType.FLOAT32, shape, join, *sources.values())
