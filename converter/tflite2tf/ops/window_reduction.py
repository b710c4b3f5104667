"""Reducing a window that slides along every axis."""

from typing import NamedTuple

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Dim, Node, Shape, Value, dims
from tflite2tf.ops.padding import spread_size
from tflite2tf.ops.registry import define
from tflite2tf.ops.rules import alike, integers, like, one_element, positive, ranked
from tflite2tf.ops.traits import (
    Axes,
    Codes,
    computing,
)


class ReduceWindowOptions(NamedTuple):
    reduce_function: str = "UNSUPPORTED"


class StablehloReduceWindowOptions(NamedTuple):
    window_dimensions: tuple[int, ...] = ()
    window_strides: tuple[int, ...] = ()
    window_dilations: tuple[int, ...] = ()
    base_dilations: tuple[int, ...] = ()
    padding: tuple[int, ...] = ()


class WindowAxis(NamedTuple):
    """One axis: the input's elements are set `step` apart and padded or cropped, and then the window slides."""

    size: int
    stride: int
    dilation: int
    step: int = 1
    low: int = 0
    high: int = 0

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def output_size(self, size: Dim) -> Dim:
        starts = spread_size(size, self.step, self.low + self.high - self.span + 1)
        return dims.ceil_divide(max(starts, 0) if isinstance(starts, int) else starts, self.stride)


def window_axes(node: Node) -> list[WindowAxis] | None:
    """None if operands give the window, and are not constant."""
    if node.op == "REDUCE_WINDOW":
        columns = [listed for operand in node.operands[2:] if (listed := integers(operand)) is not None]
        if len(columns) < 3:
            return None
    else:
        *factors, padding = node.options
        rank = len(factors[0])
        padding = padding or (0, 0) * rank
        columns = [*(column or [1] * rank for column in factors), list(padding[::2]), list(padding[1::2])]
    if len(set(map(len, columns))) > 1:
        raise ShapeError("its window's sizes, strides, dilations and padding are not for one number of axes")
    axes = [WindowAxis(*row) for row in zip(*columns)]
    for axis in axes:
        positive(window_size=axis.size, stride=axis.stride, window_dilation=axis.dilation, base_dilation=axis.step)
    return axes


def _shape(node: Node, x: Value, initial: Value, *window: Value) -> Shape:
    one_element(initial, "init_value")
    axes = window_axes(node)
    if axes is None:
        return None
    return tuple(axis.output_size(size) for axis, size in zip(axes, ranked(x, len(axes), "input")))


define(
    "REDUCE_WINDOW",
    "input init_value window_shape window_strides window_dilations",
    options=ReduceWindowOptions,
    dtype=like(0),
    shape=_shape,
    traits=computing(Axes.OPAQUE, codes=Codes.AS_INTEGERS),
)
define(
    "STABLEHLO_REDUCE_WINDOW",
    "input init_value",
    options=StablehloReduceWindowOptions,
    dtype=alike,
    shape=_shape,
    traits=computing(Axes.OPAQUE, codes=Codes.AS_INTEGERS),
)
