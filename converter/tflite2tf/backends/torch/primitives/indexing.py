"""Primitives that read or write by index."""

from typing import Any

import numpy as np

from tflite2tf.backends.torch.primitives.reductions import as_index_type
from tflite2tf.backends.torch.primitives.registry import translates
from tflite2tf.backends.torch.primitives.shapes import held_axis
from tflite2tf.backends.torch.translator import Translator
from tflite2tf.backends.torch.vocabulary import cast, indexed_along, method, torch
from tflite2tf.codegen.expressions import Code, call, operation, subscript
from tflite2tf.ir import Constant, DType
from tflite2tf.ir.axis_orders import order_without
from tflite2tf.lowering.builder.scope import Primitive, Tensor

_REDUCTIONS = {"Add": "sum", "Sum": "sum", "Prod": "prod", "Max": "amax", "Min": "amin"}


@translates("GatherV2")
def _gather(
    t: Translator, primitive: Primitive, x: Tensor, indices: Tensor, axis_operand: Tensor, *, batch_dims: int
) -> Any:
    [axis] = t.constants(axis_operand)
    if batch_dims:
        if x.rank == indices.rank == batch_dims % indices.rank + 1 and batch_dims < indices.rank:
            return method(t(x), "gather", -1, cast(t(indices), DType.INT64))
        batch_axes = batch_dims + indices.rank if batch_dims < 0 else batch_dims
        return call("gather_in_batches", t(x), cast(t(indices), DType.INT64), axis % x.rank, batch_axes)
    if indices.shape is None or indices.rank > 1:
        return indexed_along(t(x), axis, t.let(t.indices(indices)))
    code, order = t.as_held(x)
    position = held_axis(t, x, axis)
    if indices.rank == 1:
        return t.hold(indexed_along(code, position, t.let(t.indices(indices))), order)
    if t.sizes(indices) is not None:
        picked = indexed_along(code, position, *t.integers(indices))
    else:  # a vector as the index needs no look at the data
        vector = t.let(subscript(t.indices(indices), None))
        picked = method(t.let(indexed_along(code, position, vector)), "squeeze", position)
    return t.hold(picked, order and order_without(order, [axis % len(order)]))


@translates("GatherNd")
def _gather_nd(t: Translator, primitive: Primitive, x: Tensor, indices: Tensor) -> Code:
    if indices.dims[-1] == 0:  # each index picks the whole
        return method(t(x), "expand", (*t.sizes_of(indices, 0, indices.rank - 1), *t.sizes_of(x, 0, x.rank)))
    return subscript(t(x), t.let(method(t.indices(indices), "unbind", -1)))


@translates("Where")
def _true_positions(t: Translator, primitive: Primitive, condition: Tensor) -> Code:
    t.needs_eager = True
    return torch("nonzero", t(condition))


@translates("Unique")
def _unique(t: Translator, primitive: Primitive, x: Tensor) -> tuple[Code, Code]:
    t.needs_eager = True
    values, numbers = t.body.unpack(call("unique_in_order", t(x)), ["values", "numbers"])
    return values, as_index_type(numbers, primitive.outputs[1])


@translates("ReverseSequence")
def _reverse_sequence(
    t: Translator, primitive: Primitive, x: Tensor, lengths: Tensor, *, seq_dim: int, batch_dim: int
) -> Code:
    return call("reverse_sequences", t(x), t(lengths), seq_dim, batch_dim)


@translates("TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMax TensorScatterMin")
def _scatter_into(t: Translator, primitive: Primitive, x: Tensor, indices: Tensor, updates: Tensor) -> Code:
    action = primitive.op.removeprefix("TensorScatter")
    if action == "Update":
        return call("scatter", t(x), t(indices), t(updates))
    terms = t.let(operation("-{}", t(updates))) if action == "Sub" else t(updates)
    return call("scatter", t(x), t(indices), terms, _REDUCTIONS.get(action, "sum"))


@translates("ScatterNd")
def _scatter(t: Translator, primitive: Primitive, indices: Tensor, updates: Tensor, shape: Tensor) -> Code:
    zeros = t.let(method(t(updates), "new_zeros", t.shape_argument(shape)))
    return call("scatter", zeros, t(indices), t(updates), "sum")


@translates("SparseToDense")
def _sparse_to_dense(
    t: Translator, primitive: Primitive, indices: Tensor, shape: Tensor, values: Tensor, default: Tensor
) -> Code:
    vectors = t(indices) if indices.rank == 2 else t.let(method(t(indices), "reshape", -1, 1))
    return call("scatter", t.let(method(t(default), "expand", t.shape_argument(shape))), vectors, t(values))


def _segments(t: Translator, action: str, x: Tensor, ids: Tensor, count: Any) -> Code:
    """Negative ids go to a further row, which is dropped."""
    low, high = x.dtype.limits if x.dtype.is_integer else (np.finfo(x.dtype.numpy).min, np.finfo(x.dtype.numpy).max)
    start = t.table(Constant.of({"Sum": 0, "Prod": 1, "Max": low, "Min": high}[action], x.dtype))
    rows = count + 1 if isinstance(count, int) else t.body.assign(operation("{} + 1", count), "size")
    blank = t.let(method(start, "expand", (rows, *t.sizes_of(x, ids.rank, x.rank))))
    vectors = t.let(subscript(method(t(ids), "clamp", min=-1), ..., None))
    return subscript(t.let(call("scatter", blank, vectors, t(x), _REDUCTIONS[action])), slice(-1))


@translates("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin")
def _unsorted_segments(t: Translator, primitive: Primitive, x: Tensor, ids: Tensor, count: Tensor) -> Code:
    return _segments(t, primitive.op.removeprefix("UnsortedSegment"), x, ids, t.integers(count)[0])


@translates("SegmentSum")
def _segment_sum(t: Translator, primitive: Primitive, x: Tensor, ids: Tensor) -> Code:
    known = ids.known()
    if known is not None:
        return _segments(t, "Sum", x, ids, int(known.max(initial=-1)) + 1)
    t.needs_eager = True
    last = t.let(call("max", method(t(ids), "tolist"), default=-1))
    return _segments(t, "Sum", x, ids, t.body.assign(operation("{} + 1", last), "size"))
