"""Placing and combining values at given positions."""

import numpy as np

from tflite2tf.backends.onnx.graph.build import as_int64, cast, onnx
from tflite2tf.backends.onnx.primitives.registry import translates
from tflite2tf.ir import DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Primitive, Tensor

_REDUCTIONS = {"Add": "add", "Sum": "add", "Prod": "mul", "Max": "max", "Min": "min"}


def _scatter(x: Tensor, indices: Tensor, updates: Tensor, reduction: str) -> Tensor:
    """ScatterElements on the flat tensor, since ONNX Runtime's ScatterND has threads race for a repeated index."""
    if x.dtype in (DType.FLOAT16, DType.BFLOAT16, DType.BOOL):
        wide = DType.FLOAT32 if x.dtype.is_float else DType.INT32
        return cast(_scatter(cast(x, wide), indices, cast(updates, wide), reduction), x.dtype)
    shape = emit.shape_of(x)
    depth, sizes = emit.size(indices, -1), emit.sizes(x)
    strides = as_int64(emit.vector([emit.product(sizes[axis + 1 :]) for axis in range(x.rank)]))
    starts = emit.reduction("Sum", as_int64(indices) * emit.slice_(strides, [0], [depth]), [-1], keep_dims=True)
    length = (
        emit.product(sizes[depth:])
        if isinstance(depth, int)
        else emit.reduction("Prod", emit.slice_(shape, [depth], [-1]), [0])
    )
    places = emit.flatten(starts + as_int64(emit.arange(length)))
    flat = onnx("ScatterElements", emit.flatten(x), places, emit.flatten(updates), reduction=reduction)
    return emit.op("Reshape", flat, shape, out_shape=x.shape)


@translates("TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMax TensorScatterMin")
def _update(primitive: Primitive, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    action = primitive.op.removeprefix("TensorScatter")
    if action == "Sub":
        action, updates = "Add", -updates
    return _scatter(x, indices, updates, _REDUCTIONS.get(action, "none"))


@translates("ScatterNd")
def _scatter_nd(primitive: Primitive, indices: Tensor, updates: Tensor, shape: Tensor) -> Tensor:
    return _scatter(emit.op("Fill", shape, emit.constant(0, updates.dtype)), indices, updates, "add")


@translates("SparseToDense")
def _sparse_to_dense(primitive: Primitive, indices: Tensor, shape: Tensor, values: Tensor, default: Tensor) -> Tensor:
    indices = indices if indices.rank == 2 else emit.reshape(indices, [-1, 1])
    values = emit.op("BroadcastTo", values, emit.vector([emit.size(indices, 0)]))
    return _scatter(emit.op("Fill", shape, default), indices, values, "none")


def _segments(action: str, x: Tensor, ids: Tensor, count: Size) -> Tensor:
    """Negative ids go to a further row, which is dropped."""
    limits = x.dtype.limits if x.dtype.is_integer else (np.finfo(x.dtype.numpy).min, np.finfo(x.dtype.numpy).max)
    start = {"Sum": 0, "Prod": 1, "Max": limits[0], "Min": limits[1]}[action]
    item = emit.sizes(x)[ids.rank :]
    ids = cast(ids, DType.INT32)
    rows = emit.expand_dims(emit.where(ids < 0, count, ids), -1)
    combined = _scatter(emit.fill([count + 1, *item], start, x.dtype), rows, x, _REDUCTIONS[action])
    return onnx("Slice", combined, [0], [-1], [0])


@translates("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin")
def _unsorted_segments(primitive: Primitive, x: Tensor, ids: Tensor, count: Tensor) -> Tensor:
    return _segments(primitive.op.removeprefix("UnsortedSegment"), x, ids, emit.element(count, 0))


@translates("SegmentSum")
def _segment_sum(primitive: Primitive, x: Tensor, ids: Tensor) -> Tensor:
    last = emit.reduction("Max", emit.pad(cast(ids, DType.INT32), [(1, 0)], -1), [0])
    return _segments("Sum", x, ids, last + 1)
