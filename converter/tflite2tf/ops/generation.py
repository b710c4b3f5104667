"""Operators that report shapes, or make tensors from them."""

import math
from typing import NamedTuple

import numpy as np

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Array, DType, Node, Shape, Value, dims
from tflite2tf.ops.registry import define, define_integer_kernel
from tflite2tf.ops.rules import (
    alike,
    always,
    dim_array,
    entries,
    from_option,
    known,
    like,
    ranked,
    same_shape,
    single,
    sizes,
)
from tflite2tf.ops.traits import (
    Axes,
    Codes,
    Scaling,
    computing,
    moving,
    stepping,
)


class ShapeOptions(NamedTuple):
    out_type: DType = DType.FLOAT32


define(
    "SHAPE",
    "input",
    options=ShapeOptions,
    dtype=from_option("out_type"),
    shape=lambda node, x: (x.rank,),
    trace=lambda node, x: dim_array(x.shape),
    traits=stepping(Axes.OWN_RULE, reads_only_shape=True),
)
define(
    "RANK",
    "input",
    dtype=always(DType.INT32),
    shape=lambda node, x: (),
    trace=lambda node, x: dim_array([x.rank]),
    traits=stepping(Axes.OPAQUE, reads_only_shape=True),
)
define(
    "ZEROS_LIKE", "input", dtype=like(0), shape=same_shape, traits=computing(Axes.ELEMENTWISE, reads_only_shape=True)
)


def _fill_shape(node: Node, shape: Value, fill: Value) -> Shape:
    ranked(fill, 0, "value")
    return sizes(shape, "dims")


define(
    "FILL",
    "dims value",
    dtype=like(1),
    shape=_fill_shape,
    fold=lambda node, shape, x: np.full(shape.ravel(), x),
    traits=moving(Axes.OPAQUE),
)


def _range_shape(node: Node, start: Value, limit: Value, delta: Value) -> Shape:
    first, last, step = known(start), known(limit), known(delta)
    if first is None or last is None or step is None:
        counts_up = node.output.dtype is DType.INT32 and single(start, "start") == 0 and single(delta, "delta") == 1
        return (single(limit, "limit") if counts_up else None,)
    if not first.size == last.size == step.size == 1:
        raise ShapeError("start, limit and delta must be scalars")
    if not (DType.of(step).is_float or DType.of(step).is_integer):
        raise ShapeError(f"its operands are {DType.of(step)}, but must be real numbers")
    with np.errstate(all="ignore"):
        count = float(((last - first) / step).item())  # in the operands' own precision, as the kernel does
    if not 0 <= count < 2**31:
        raise ShapeError(f"steps of {step.item()} do not lead from {first.item()} to {last.item()}")
    return (math.ceil(count),)


def _fold_range(node: Node, start: Array, limit: Array, delta: Array) -> Array | None:
    if start.dtype.kind != "i":
        return None
    steps = range(start.item(), limit.item(), delta.item())  # longer or shorter than the shape if the count overflowed
    return np.array(steps, start.dtype) if (len(steps[: 2**31]),) == node.output.shape else None


define(
    "RANGE",
    "start limit delta",
    dtype=alike,
    shape=_range_shape,
    fold=_fold_range,
    traits=stepping(Axes.OPAQUE, codes=Codes.AS_INTEGERS),
)


def _trace_broadcast_args(node: Node, a: Value, b: Value) -> Array:
    return dim_array(dims.broadcast(tuple(entries(a) or ()), tuple(entries(b) or ())) or ())


def _broadcast_args_shape(node: Node, a: Value, b: Value) -> Shape:
    lengths = ranked(a, 1, "s0") + ranked(b, 1, "s1")
    return (max(lengths) if dims.is_static(lengths) else None,)


define(
    "BROADCAST_ARGS",
    "s0 s1",
    dtype=alike,
    shape=_broadcast_args_shape,
    trace=_trace_broadcast_args,
    traits=stepping(Axes.OPAQUE, codes=Codes.AS_INTEGERS),
)
define(
    "WHERE",
    "condition",
    dtype=always(DType.INT64),
    shape=lambda node, condition: (None, condition.rank),
    traits=stepping(Axes.OPAQUE, codes=Codes.AS_SYMMETRIC),
)

define_integer_kernel("SHAPE RANK", Scaling.SHARED, most_axes=8)
