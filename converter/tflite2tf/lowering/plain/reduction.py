"""Reductions, scans and searches along axes."""

import math

import numpy as np

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.lowerer import Lowerer
from tflite2tf.lowering.plain.layout import non_negative_axes
from tflite2tf.lowering.registry import FLOATS, NARROW_INTEGERS, WIDE_INTEGERS, lowers
from tflite2tf.ops.reduction import reduced_axes


def distinct_axes(node: Node, x: Tensor, axes: Tensor) -> Tensor:
    """TensorFlow refuses an axis that is listed twice."""
    static = reduced_axes(node.input(0), node.input(1))
    if static is not None:
        return emit.vector(static)
    return axes if axes.shape in ((), (1,)) else emit.op("Unique", non_negative_axes(axes, x))


def reduce(name: str, node: Node, x: Tensor, axes: Tensor) -> Tensor:
    reduced = emit.widened(name, x, distinct_axes(node, x, axes), keep_dims=node.options.keep_dims)
    return emit.shaped(reduced, node.output.shape)


def reduced_count(node: Node, x: Tensor, axes: Tensor) -> Size:
    """How many elements go into each of the output."""
    static = reduced_axes(node.input(0), node.input(1))
    if static is not None:
        return emit.product([emit.size(x, axis) for axis in static])
    sizes = emit.gather(emit.shape_of(x), non_negative_axes(distinct_axes(node, x, axes), x))
    return emit.reduction("Prod", sizes, [0])


_REDUCERS = {"SUM": "Sum", "REDUCE_PROD": "Prod", "REDUCE_ANY": "Any", "REDUCE_ALL": "All"}


@lowers("SUM REDUCE_ANY REDUCE_ALL", FLOATS | WIDE_INTEGERS | {DType.BOOL})
@lowers("REDUCE_PROD", FLOATS | WIDE_INTEGERS | NARROW_INTEGERS | {DType.BOOL})
def _reduce(node: Node, x: Tensor, axes: Tensor) -> Tensor:
    name = _REDUCERS[node.op]
    return reduce({"Sum": "Any", "Prod": "All"}.get(name, name) if x.dtype is DType.BOOL else name, node, x, axes)


def _reduces_every_axis(node: Node, x: Tensor, axes: Tensor) -> bool | Tensor:
    static = reduced_axes(node.input(0), node.input(1))
    if static is not None:
        return len(static) == x.rank
    return emit.op("Equal", emit.op("Size", distinct_axes(node, x, axes)), emit.op("Rank", x))


@lowers("REDUCE_MAX REDUCE_MIN", with_lowerer=True)
def _reduce_extremum(lowerer: Lowerer, node: Node, x: Tensor, axes: Tensor) -> Tensor:
    name = "Max" if node.op == "REDUCE_MAX" else "Min"
    if x.dtype is not DType.FLOAT32 or not (node.input(0) in lowerer.non_finite or 0 in (x.shape or ())):
        return reduce(name, node, x, axes)
    # LiteRT passes over NaNs. It starts from the worst finite number, or the first element if it reduces every axis.
    sign = -1 if name == "Max" else 1
    start = emit.constant(sign * np.finfo(np.float32).max, x.dtype)
    if (is_whole := _reduces_every_axis(node, x, axes)) is not False:
        first = emit.gather(emit.concat([emit.flatten(x), emit.flatten(start)], 0), emit.constant(0))
        start = first if is_whole is True else emit.where(is_whole, first, start)
    found = reduce(name, node, emit.where(emit.op("Equal", x, x), x, sign * math.inf), axes)
    return emit.op("Maximum" if name == "Max" else "Minimum", found, start)


@lowers("MEAN", FLOATS | WIDE_INTEGERS)
def _mean(node: Node, x: Tensor, axes: Tensor) -> Tensor:
    if x.dtype.is_float:
        return reduce("Mean", node, x, axes)
    total, count = reduce("Sum", node, emit.cast(x, DType.INT64), axes), emit.maximum(reduced_count(node, x, axes), 1)
    divisor = emit.cast(count, DType.INT64) if isinstance(count, Tensor) else count
    return emit.cast(emit.op("TruncateDiv", total, divisor), x.dtype)


@lowers("CUMSUM")
def _cumsum(node: Node, x: Tensor, axis: Tensor) -> Tensor:
    return emit.op("Cumsum", x, emit.scalar(axis), **node.options._asdict())


@lowers("ARG_MAX ARG_MIN", WIDE_INTEGERS, moves_codes=True, with_lowerer=True)
def _arg_extremum(lowerer: Lowerer, node: Node, x: Tensor, axis: Tensor) -> Tensor:
    if x.shape is None or x.rank <= 7:  # as much as TensorFlow's ops take
        return _search(node, x, emit.scalar(axis), node.input(0) in lowerer.non_finite)
    position = emit.element(axis, 0)
    if not isinstance(position, int):
        raise UnsupportedError("an axis that is not constant, with more than 7 axes")
    sizes, position = emit.sizes(x), position % x.rank
    before, after = sizes[:position], sizes[position + 1 :]
    rows = emit.reshape(x, [emit.product(before), sizes[position], emit.product(after)])
    return emit.reshape(_search(node, rows, emit.constant(1), node.input(0) in lowerer.non_finite), before + after)


def _search(node: Node, x: Tensor, axis: Tensor, may_hold_nan: bool) -> Tensor:
    name, worst = ("ArgMax", -math.inf) if node.op == "ARG_MAX" else ("ArgMin", math.inf)
    dtype = node.options.output_type
    if not may_hold_nan:
        return emit.op(name, x, axis, output_type=dtype)
    # In LiteRT no comparison with a NaN succeeds: one never takes the lead, and one that starts in it keeps it.
    is_number = emit.op("Equal", x, x)
    found = emit.op(name, emit.where(is_number, x, worst), axis, output_type=dtype)
    return emit.op("SelectV2", emit.op("GatherV2", is_number, 0, axis), found, 0)


@lowers("TOPK_V2", moves_codes=True, with_lowerer=True)
def _top_k(lowerer: Lowerer, node: Node, x: Tensor, k: Tensor) -> list[Tensor]:
    k = emit.cast(emit.scalar(k), DType.INT32)
    if node.input(0) in lowerer.non_finite:  # LiteRT ranks NaNs below -inf, for which float64 has room
        keys = emit.where(emit.op("Equal", x, x), emit.maximum(emit.cast(x, DType.FLOAT64), -1e300), -math.inf)
        indices = emit.shaped(emit.ops("TopKV2", keys, k, sorted=True)[1], node.outputs[1].shape)
        values = emit.op("GatherV2", x, indices, -1, batch_dims=-1 if x.shape is None else x.rank - 1)
    else:
        values, indices = emit.ops("TopKV2", x, k, sorted=True)
    return [values, emit.cast(indices, node.outputs[1].dtype or DType.INT32)]
