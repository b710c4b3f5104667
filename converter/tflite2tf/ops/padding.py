"""Padding."""

from typing import NamedTuple

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Dim, Node, Shape, Value, dims
from tflite2tf.ir.dims import format_shape
from tflite2tf.ops.registry import define, define_integer_kernel
from tflite2tf.ops.rules import alike, describe, entries, like, one_element, positive, ranked
from tflite2tf.ops.traits import (
    Axes,
    Scaling,
    moving,
)


class MirrorPadOptions(NamedTuple):
    mode: str = "REFLECT"


def _pad_shape(node: Node, x: Value, paddings: Value, fill: Value | None = None) -> Shape:
    if x.shape is not None and paddings.shape and dims.conflict(dims.product(paddings.shape), 2 * len(x.shape)):
        raise ShapeError(f"{describe(paddings, 'paddings')} must have a pair for each axis of {describe(x, 'input')}")
    margins = entries(paddings)
    if margins is None:
        return None if x.shape is None else (None,) * len(x.shape)
    if len(margins) % 2 or any(isinstance(margin, int) and margin < 0 for margin in margins):
        raise ShapeError(f"paddings {format_shape(margins)} must be pairs of sizes")
    if fill is not None:
        one_element(fill, "constant_value")
    shape = ranked(x, len(margins) // 2, "input")
    return tuple(map(dims.add, shape, map(dims.add, margins[::2], margins[1::2])))


define(
    "PAD PADV2",
    "input paddings constant_value?",
    dtype=like(0),
    shape=_pad_shape,
    traits=moving(Axes.PADDING, carries_layout=True),
)
define(
    "MIRROR_PAD",
    "input paddings",
    options=MirrorPadOptions,
    dtype=like(0),
    shape=_pad_shape,
    traits=moving(Axes.PADDING, carries_layout=True),
)


def spread_size(size: Dim, step: Dim, margins: int = 0) -> Dim:
    """The size of an axis whose elements are set `step` apart, and which is then padded or cropped."""
    spread = size if step == 1 or size == 0 else dims.add(dims.multiply(dims.subtract(size, 1), step), 1)
    return dims.add(spread, margins)


def _dilate_shape(node: Node, x: Value, dilations: Value, fill: Value) -> Shape:
    one_element(fill, "padding_value")
    steps = entries(dilations)
    if steps is None:
        return None if x.shape is None else (None,) * len(x.shape)
    positive(dilation=min((step for step in steps if isinstance(step, int)), default=1))
    return tuple(map(spread_size, ranked(x, len(steps), "input"), steps))


define("DILATE", "input dilations padding_value", dtype=like(0), shape=_dilate_shape, traits=moving(Axes.OPAQUE))


class StablehloPadOptions(NamedTuple):
    edge_padding_low: tuple[int, ...] = ()
    edge_padding_high: tuple[int, ...] = ()
    interior_padding: tuple[int, ...] = ()


def _stablehlo_pad_shape(node: Node, x: Value, fill: Value) -> Shape:
    one_element(fill, "padding_value")
    lows, highs, gaps = node.options
    if not len(lows) == len(highs) == len(gaps) or min(gaps, default=0) < 0:
        raise ShapeError(f"{node.options} must give each axis two margins, and a gap that is not negative")
    axes = zip(ranked(x, len(gaps), "input"), lows, highs, gaps)
    return tuple(spread_size(size, gap + 1, low + high) for size, low, high, gap in axes)


define(
    "STABLEHLO_PAD",
    "input padding_value",
    options=StablehloPadOptions,
    dtype=alike,
    shape=_stablehlo_pad_shape,
    traits=moving(Axes.OPAQUE),
)

define_integer_kernel("PAD MIRROR_PAD", Scaling.SHARED, passes_factors=True)
define_integer_kernel("PADV2", Scaling.SHARED)
