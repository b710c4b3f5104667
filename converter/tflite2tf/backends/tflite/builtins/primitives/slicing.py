"""Slices, gathers and scatters."""

from tflite2tf.backends.tflite.builtins.scope import as_int32, builtin, fixed, translates
from tflite2tf.errors import ShapeError, UnsupportedError
from tflite2tf.ir import DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Primitive, Tensor


@translates("Slice")
def _slice(primitive: Primitive, x: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    return builtin("SLICE", x, as_int32(begin), as_int32(size))


@translates("StridedSlice")
def _strided_slice(
    primitive: Primitive,
    x: Tensor,
    begin: Tensor,
    end: Tensor,
    strides: Tensor,
    *,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Tensor:
    """LiteRT reads an ellipsis and new axes in its own way, so the builtin gets one plain entry for each axis."""
    count = begin.dims[0]
    if not isinstance(count, int):
        raise UnsupportedError("the length of begin is not static")
    new_axis_mask &= ~ellipsis_mask & (2**count - 1)
    entries: list[int | None] = []  # for each axis of `x`; None takes it whole
    new_axes: list[int] = []
    shrunk = 0
    for entry in range(count):
        if ellipsis_mask >> entry & 1:
            entries += [None] * (x.rank - (count - 1 - new_axis_mask.bit_count()))
        elif new_axis_mask >> entry & 1:
            new_axes.append(len(entries) - shrunk + len(new_axes))
        else:
            entries.append(entry)
            shrunk += shrink_axis_mask >> entry & 1
    if len(entries) > x.rank:
        raise ShapeError(f"its {count} entries are too many for rank {x.rank}")
    entries += [None] * (x.rank - len(entries))

    def per_axis(operand: Tensor, whole: int) -> Tensor:
        narrow = as_int32(operand)
        return emit.vector([whole if entry is None else emit.element(narrow, entry) for entry in entries])

    def moved(mask: int, whole: int) -> int:
        return sum((whole if entry is None else mask >> entry & 1) << axis for axis, entry in enumerate(entries))

    if entries:
        x = builtin(
            "STRIDED_SLICE",
            x,
            per_axis(begin, 0),
            per_axis(end, 0),
            per_axis(strides, 1),
            begin_mask=moved(begin_mask & ~shrink_axis_mask, 1),
            end_mask=moved(end_mask & ~shrink_axis_mask, 1),
            shrink_axis_mask=moved(shrink_axis_mask, 0),
        )
    for axis in new_axes:
        x = emit.expand_dims(x, axis)
    return x


def _along(x: Tensor, axis: int, start: Size, length: Size) -> Tensor:
    begin: list[Size] = [0] * x.rank
    lengths: list[Size] = [-1] * x.rank
    begin[axis] = start
    lengths[axis] = length
    return emit.slice_(x, begin, lengths)


@translates("Split")
def _split(primitive: Primitive, split_dim: Tensor, x: Tensor) -> list[Tensor]:
    (axis,) = fixed(split_dim, "axis")
    count = len(primitive.outputs)
    length = emit.size(x, axis) // count
    return [_along(x, axis, index * length, length) for index in range(count)]


@translates("SplitV")
def _split_unevenly(primitive: Primitive, x: Tensor, size_splits: Tensor, split_dim: Tensor) -> list[Tensor]:
    (axis,) = fixed(split_dim, "axis")
    lengths = fixed(size_splits, "size_splits")
    start: Size = 0
    parts = []
    for given in lengths:
        length = emit.size(x, axis) - (sum(lengths) + 1) if given == -1 else given
        parts.append(_along(x, axis, start, length))
        start = start + length
    return parts


@translates("Unpack")
def _unpack(primitive: Primitive, x: Tensor, *, axis: int) -> list[Tensor]:
    return [emit.gather(x, emit.constant(index), axis) for index in range(len(primitive.outputs))]


@translates("Roll")
def _roll(primitive: Primitive, x: Tensor, shifts: Tensor, axes: Tensor) -> Tensor:
    for entry, axis in enumerate(fixed(axes, "axis")):
        size = emit.size(x, axis)
        cut = -emit.element(shifts, entry) % emit.maximum(size, 1)
        if cut != 0:
            x = emit.concat([_along(x, axis, cut, size - cut), _along(x, axis, 0, cut)], axis)
    return x


@translates("GatherV2")
def _gather(primitive: Primitive, x: Tensor, indices: Tensor, axis: Tensor, *, batch_dims: int) -> Tensor:
    return builtin("GATHER", x, indices, axis=fixed(axis, "axis")[0], batch_dims=batch_dims)


@translates("Gather")
def _gather_rows(primitive: Primitive, x: Tensor, indices: Tensor) -> Tensor:
    return emit.gather(x, indices)


@translates("GatherNd")
def _gather_nd(primitive: Primitive, x: Tensor, indices: Tensor) -> Tensor:
    return builtin("GATHER_ND", x, indices)


@translates("Where")
def _where(primitive: Primitive, condition: Tensor) -> Tensor:
    return builtin("WHERE", condition)


@translates("ScatterNd")
def _scatter(primitive: Primitive, indices: Tensor, updates: Tensor, shape: Tensor) -> Tensor:
    if indices.rank < 2:
        raise UnsupportedError("its indices must have at least two axes")
    return builtin("SCATTER_ND", as_int32(indices), updates, as_int32(shape))


@translates("TensorScatterAdd TensorScatterSub")
def _scatter_onto(primitive: Primitive, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    sums = emit.op("ScatterNd", as_int32(indices), updates, emit.shape_of(x), out_shape=x.shape)
    return x + sums if primitive.op == "TensorScatterAdd" else x - sums


@translates("TensorScatterUpdate")
def _scatter_over(primitive: Primitive, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """Each slice is gathered from the last update that names it, or else from `x`."""
    depth = indices.dims[-1]
    if not isinstance(depth, int) or indices.rank < 2:
        raise UnsupportedError("the length of its indices is not static")
    sizes = emit.sizes(x)
    count = emit.product(sizes[:depth])
    width = emit.product(sizes[depth:])
    steps = emit.vector([emit.product(sizes[axis + 1 : depth]) for axis in range(depth)])
    targets = emit.reduction("Sum", emit.reshape(emit.cast(indices, DType.INT32), [-1, depth]) * steps, [1])
    latest = emit.op("UnsortedSegmentMax", emit.arange(emit.size(targets, 0)) + count, targets, count)
    slices = emit.concat([emit.reshape(x, [count, width]), emit.reshape(updates, [-1, width])], 0)
    return emit.reshape(emit.gather(slices, emit.maximum(latest, emit.arange(count))), sizes)
