"""Primitives that read by index. An index vector becomes one row number, which every back end takes."""

import math
from typing import Any

from tflite2tf.backends.keras.primitives.registry import translates
from tflite2tf.backends.keras.primitives.translator import Translator
from tflite2tf.backends.keras.refusals import SIZE_FROM_DATA
from tflite2tf.backends.keras.vocabulary import indexed, indexed_along, ops
from tflite2tf.backends.source.translator import vector_shape
from tflite2tf.codegen.expressions import Code, call
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Constant, DType, dims
from tflite2tf.lowering.builder.scope import Primitive, Tensor


def row_numbers(t: Translator, indices: Tensor, sizes: list[Any]) -> Code:
    """Returns a row number for each index vector along the last axis, into a tensor whose first axes have `sizes`."""
    if indices.constant is not None and dims.is_static(sizes[1:]):
        steps = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
        return t.let(t.arrays.constant(Constant.of(indices.constant.numpy() @ steps, DType.INT32), "rows"))

    def entry(position: int) -> Code:
        return indexed_along(t(indices), indices.rank - 1, position, indices.rank)

    numbers = t.let(entry(0))
    for position, size in enumerate(sizes[1:], 1):
        numbers = t.let(ops("add", t.let(ops("multiply", numbers, size)), entry(position)))
    return numbers


def index_depth(indices: Tensor) -> int:
    """Returns the length of the index vectors."""
    depth = indices.dims[-1]
    if not isinstance(depth, int) or not depth:
        raise UnsupportedError("index vectors whose length is zero or not fixed")
    return depth


def as_rows(t: Translator, x: Tensor, leading: int) -> Code:
    """Returns the tensor with its `leading` axes merged into one."""
    if leading == 1:
        return t(x)
    return t.let(ops("reshape", t(x), (-1, *t.sizes_of(x, leading, x.rank))))


@translates("GatherV2")
def _gather(t: Translator, primitive: Primitive, x: Tensor, indices: Tensor, axis_operand: Tensor) -> Code:
    axis = t.constants(axis_operand)[0]
    batch_axes = primitive.attrs.get("batch_dims", 0)
    if batch_axes:
        return _gather_in_batches(t, x, indices, axis % x.rank, batch_axes)
    if indices.constant is not None and indices.shape == () and x.shape is not None:
        return indexed_along(t(x), axis % x.rank, t.constants(indices)[0], x.rank)
    return ops("take", t(x), t(indices), axis=axis)


def _gather_in_batches(t: Translator, x: Tensor, indices: Tensor, axis: int, batch_axes: int) -> Code:
    if batch_axes < 0:
        batch_axes %= indices.rank
    picked = t.sizes_of(indices, batch_axes, indices.rank)
    if len(picked) == 1 and x.rank == batch_axes + 1:
        return ops("take_along_axis", t(x), t(indices), axis=axis)
    before = [-1, *t.sizes_of(x, 1, axis)]
    after = t.sizes_of(x, axis + 1, x.rank)
    count = math.prod(picked) if dims.is_static(picked) else ops("prod", picked)
    # The indices of one batch lie along `axis`, and broadcast along the other axes.
    shape = (*before[:batch_axes], *[1] * (axis - batch_axes), count, *[1] * len(after))
    spread = t.let(ops("reshape", t(indices), shape))
    return ops("reshape", t.let(ops("take_along_axis", t(x), spread, axis=axis)), (*before, *picked, *after))


@translates("GatherNd")
def _gather_nd(t: Translator, primitive: Primitive, x: Tensor, indices: Tensor) -> Code:
    depth = index_depth(indices)
    numbers = row_numbers(t, indices, [None, *t.sizes_of(x, 1, depth)])
    return ops("take", as_rows(t, x, depth), numbers, axis=0)


@translates("OneHot")
def _one_hot(t: Translator, primitive: Primitive, indices: Tensor, depth: Tensor, on: Tensor, off: Tensor) -> Code:
    axis = primitive.attrs["axis"] % (indices.rank + 1)
    classes = ops("reshape", ops("arange", *t.integers(depth), dtype="int32"), vector_shape(0, indices.rank + 1 - axis))
    is_on = t.let(ops("equal", t.let(ops("expand_dims", t(indices), axis)), t.let(classes)))
    return ops("where", is_on, t(on), t(off))


@translates("MatrixDiag")
def _diagonal_matrix(t: Translator, primitive: Primitive, diagonal: Tensor) -> Code:
    is_diagonal = t.let(ops("eye", t.size_of(diagonal, -1), dtype="bool"))
    return ops("where", is_diagonal, t.let(ops("expand_dims", t(diagonal), -1)), 0)


@translates("MatrixSetDiag")
def _set_diagonal(t: Translator, primitive: Primitive, x: Tensor, diagonal: Tensor) -> Code:
    rows, columns = x.dims[-2:]
    if not isinstance(rows, int) or not isinstance(columns, int):
        raise UnsupportedError("a diagonal of matrices whose size is not fixed")
    spread = t.let(ops("expand_dims", t(diagonal), -1 if rows <= columns else -2))
    return ops("where", call("np.eye", rows, columns, dtype="bool"), spread, t(x))


@translates("ReverseSequence")
def _reverse_sequence(t: Translator, primitive: Primitive, x: Tensor, lengths: Tensor) -> Code:
    axis = primitive.attrs["seq_dim"]
    numbers = ops("arange", t.size_of(x, axis), dtype="int32")
    flat_ends = t(lengths)
    steps = t.let(ops("reshape", numbers, vector_shape(axis, x.rank)))
    ends = t.let(ops("reshape", flat_ends, vector_shape(primitive.attrs["batch_dim"], x.rank)))
    mirrored = t.let(ops("subtract", ops("subtract", ends, 1), steps))
    return ops("take_along_axis", t(x), t.let(ops("where", ops("less", steps, ends), mirrored, steps)), axis=axis)


@translates("LowerBound UpperBound")
def _search(t: Translator, primitive: Primitive, rows: Tensor, values: Tensor) -> Code:
    comparison = "less" if primitive.op == "LowerBound" else "less_equal"
    before = t.let(ops(comparison, t.let(ops("expand_dims", t(rows), 1)), t.let(ops("expand_dims", t(values), 2))))
    return ops("sum", ops("cast", before, "int32"), axis=2)


@translates("Where")
def _where(t: Translator, primitive: Primitive, condition: Tensor) -> Code:
    t.require_eager(SIZE_FROM_DATA)
    return ops("cast", ops("stack", call("list", ops("nonzero", t(condition))), axis=1), "int32")


@translates("Unique")
def _unique(t: Translator, primitive: Primitive, x: Tensor) -> tuple[Code, Code]:
    """Returns the distinct values in the order in which they first come, and the number of each among them."""
    t.require_eager(SIZE_FROM_DATA)
    is_same = t.let(ops("equal", ops("expand_dims", t(x), 1), t(x)))
    first = t.let(ops("argmax", ops("cast", is_same, "int32"), axis=1))
    is_new = t.let(ops("equal", first, ops("arange", t.size_of(x, 0), dtype="int32")))
    numbers = t.let(ops("subtract", ops("cumsum", ops("cast", is_new, "int32"), axis=0), 1))
    places = t.let(indexed(ops("nonzero", is_new), [0]))
    return ops("take", t(x), places, axis=0), ops("take", numbers, first, axis=0)
