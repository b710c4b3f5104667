"""Primitives that read or write by index. An index vector becomes one row number, which every back end takes."""

import math
from typing import Any

import numpy as np

from tflite2tf.backends.keras.code import Code, call, indexed, operation, ops
from tflite2tf.backends.keras.primitives.shapes import sliced
from tflite2tf.backends.keras.primitives.translator import Translator, translates
from tflite2tf.backends.keras.stored_arrays import keras_type
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Constant, DType, dims
from tflite2tf.lowering.builder.scope import Primitive, Tensor


def _row_numbers(t: Translator, indices: Tensor, sizes: list[Any]) -> Code:
    """Of the index vectors along the last axis, in a tensor whose first axes have these sizes."""
    whole = [slice(None)] * (indices.rank - 1)
    if indices.constant is not None and dims.is_static(sizes[1:]):
        steps = np.cumprod([1, *sizes[:0:-1]])[::-1]
        return t.let(t.arrays.constant(Constant.of(indices.constant.numpy() @ steps, DType.INT32), "rows"))
    numbers = t.let(indexed(t(indices), [*whole, 0]))
    for position, size in enumerate(sizes[1:], 1):
        numbers = t.let(ops("add", t.let(ops("multiply", numbers, size)), indexed(t(indices), [*whole, position])))
    return numbers


def _depth(indices: Tensor) -> int:
    depth = indices.dims[-1]
    if not isinstance(depth, int) or not depth:
        raise UnsupportedError("index vectors whose length is zero or not fixed")
    return depth


def _as_rows(t: Translator, x: Tensor, leading: int) -> Code:
    """With the first axes merged into one."""
    return (
        t(x) if leading == 1 else t.let(ops("reshape", t(x), (-1, *(t.size_of(x, a) for a in range(leading, x.rank)))))
    )


@translates("GatherV2")
def _gather(t: Translator, primitive: Primitive, x: Tensor, indices: Tensor, axis_operand: Tensor) -> Code:
    axis, batch = t.constants(axis_operand)[0], primitive.attrs.get("batch_dims", 0)
    if not batch:
        if indices.constant is not None and indices.shape == () and x.shape is not None:
            return sliced(t, x, [*[slice(None)] * (axis % x.rank), t.constants(indices)[0]])
        return ops("take", t(x), t(indices), axis=axis)
    axis, batch = axis % x.rank, batch % indices.rank if batch < 0 else batch
    own = [t.size_of(indices, a) for a in range(batch, indices.rank)]
    if len(own) == 1 and x.rank == batch + 1:
        return ops("take_along_axis", t(x), t(indices), axis=axis)
    before, after = [-1, *(t.size_of(x, a) for a in range(1, axis))], [t.size_of(x, a) for a in range(axis + 1, x.rank)]
    count = math.prod(own) if dims.is_static(own) else call("ops.prod", own)
    spread = t.let(ops("reshape", t(indices), (*before[:batch], *[1] * (axis - batch), count, *[1] * len(after))))
    return ops("reshape", t.let(ops("take_along_axis", t(x), spread, axis=axis)), (*before, *own, *after))


@translates("GatherNd")
def _gather_nd(t: Translator, primitive: Primitive, x: Tensor, indices: Tensor) -> Code:
    depth = _depth(indices)
    numbers = _row_numbers(t, indices, [None, *(t.size_of(x, axis) for axis in range(1, depth))])
    return ops("take", _as_rows(t, x, depth), numbers, axis=0)


@translates("OneHot")
def _one_hot(t: Translator, primitive: Primitive, indices: Tensor, depth: Tensor, on: Tensor, off: Tensor) -> Code:
    axis = primitive.attrs["axis"] % (indices.rank + 1)
    classes = ops("reshape", ops("arange", *t.integers(depth), dtype="int32"), (-1,) + (1,) * (indices.rank - axis))
    return ops("where", t.let(ops("equal", t.let(ops("expand_dims", t(indices), axis)), t.let(classes))), t(on), t(off))


def _combined(t: Translator, kind: str, rows: Code, numbers: Code, count: Any, dtype: DType, rank: int) -> Code:
    """The rows with each number, reduced. Those with a negative one are left out. `rank` is that of the rows."""
    largest = float(np.finfo(np.float32).max)
    low, high = dtype.limits if dtype.is_integer else (-largest, largest)
    neutral = {"sum": 0, "prod": 1, "max": low, "min": high}[kind]
    if dtype.is_integer:  # PyTorch's segments are computed in float32
        places = ops("reshape", ops("arange", count, dtype="int32"), (-1,) + (1,) * rank)
        is_member = t.let(ops("equal", t.let(ops("reshape", numbers, (-1,) + (1,) * (rank - 1))), t.let(places)))
        members = t.let(ops("where", is_member, rows, int(np.clip(neutral, *DType.INT32.limits))))
        return ops("cast", ops(kind, members, axis=1), keras_type(dtype))
    result = _segments(t, kind, rows, numbers, count)
    return ops(f"{kind}imum", result, neutral) if kind in ("max", "min") else result


def _segments(t: Translator, kind: str, rows: Code, numbers: Code, count: Any) -> Code:
    t.require_layer("a result whose rows are picked by the data")
    spare = count + 1 if isinstance(count, int) else t.body.assign(operation("{} + 1", count), "size")
    numbers = t.let(ops("where", ops("less", numbers, 0), count, numbers))
    return t.let(indexed(t.let(ops(f"segment_{kind}", rows, numbers, num_segments=spare)), [slice(count)]))


def _product(sizes: list[Any]) -> Any:
    if dims.is_static(sizes):
        return math.prod(sizes)
    return sizes[0] if len(sizes) == 1 else call("int", call("np.prod", sizes))


@translates("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin")
def _unsorted_segments(t: Translator, primitive: Primitive, x: Tensor, ids: Tensor, count: Tensor) -> Code:
    kind = primitive.op.removeprefix("UnsortedSegment").lower()
    rows, numbers = _as_rows(t, x, ids.rank), t.let(ops("ravel", t(ids)))
    return _combined(t, kind, rows, numbers, t.integers(count)[0], x.dtype, x.rank - ids.rank + 1)


@translates("SegmentSum")
def _segment_sum(t: Translator, primitive: Primitive, x: Tensor, ids: Tensor) -> Code:
    if (listed := ids.known()) is None:
        t.require_eager("a size that depends on the data")
    count = (
        t.body.assign(Code("int({}) + 1", [ops("max", t(ids))]), "size")
        if listed is None
        else int(listed.max(initial=-1)) + 1
    )
    return _combined(t, "sum", t(x), t(ids), count, x.dtype, x.rank)


@translates("ScatterNd")
def _scatter(t: Translator, primitive: Primitive, indices: Tensor, updates: Tensor, shape: Tensor) -> Code:
    sizes, depth = t.integers(shape), _depth(indices)
    numbers = t.let(ops("ravel", _row_numbers(t, indices, sizes[:depth])))
    dtype = DType.INT32 if updates.dtype is DType.BOOL else updates.dtype
    terms = t(updates) if dtype is updates.dtype else ops("cast", t(updates), "int32")
    rows = t.let(ops("reshape", terms, (-1, *sizes[depth:])))
    sums = t.let(_combined(t, "sum", rows, numbers, _product(sizes[:depth]), dtype, len(sizes) - depth + 1))
    result = ops("reshape", sums, tuple(sizes))
    return result if dtype is updates.dtype else t.cast(result, updates)


def _overwritten(t: Translator, base: Code, sizes: list[Any], numbers: Code, rows: Code, depth: int) -> Code:
    """Of several rows with one number the last stays, which no back end's own scatter promises."""
    places = t.let(ops("cumsum", ops("ones_like", numbers, "float32"), axis=0))
    found = _segments(t, "max", places, numbers, _product(sizes[:depth]))
    latest = t.let(ops("cast", ops("maximum", found, 0), "int32"))
    picked = t.let(ops("take", rows, t.let(ops("subtract", ops("maximum", latest, 1), 1)), axis=0))
    is_written = t.let(ops("reshape", ops("greater", latest, 0), (*sizes[:depth], *[1] * (len(sizes) - depth))))
    return ops("where", is_written, t.let(ops("reshape", picked, tuple(sizes))), base)


@translates("TensorScatterUpdate TensorScatterAdd TensorScatterMax TensorScatterMin")
def _scatter_into(t: Translator, primitive: Primitive, x: Tensor, indices: Tensor, updates: Tensor) -> Code:
    sizes, depth = [t.size_of(x, axis) for axis in range(x.rank)], _depth(indices)
    numbers, kind = (
        t.let(ops("ravel", _row_numbers(t, indices, sizes[:depth]))),
        primitive.op.removeprefix("TensorScatter").lower(),
    )
    rows = t.let(ops("reshape", t(updates), (-1, *sizes[depth:])))
    if kind == "update":
        return _overwritten(t, t(x), sizes, numbers, rows, depth)
    count, rank = _product(sizes[:depth]), x.rank - depth + 1
    combined = t.let(_combined(t, "sum" if kind == "add" else kind, rows, numbers, count, x.dtype, rank))
    if depth > 1:
        combined = t.let(ops("reshape", combined, tuple(sizes)))
    return ops({"add": "add", "max": "maximum", "min": "minimum"}[kind], t(x), combined)


@translates("SparseToDense")
def _sparse_to_dense(
    t: Translator, primitive: Primitive, indices: Tensor, shape: Tensor, values: Tensor, default: Tensor
) -> Code:
    sizes = t.integers(shape)
    numbers = t.let(ops("ravel", _row_numbers(t, indices, sizes) if indices.rank == 2 else t(indices)))
    rows = t(values) if values.rank else t.let(ops("where", ops("equal", numbers, numbers), t(values), t(values)))
    return _overwritten(t, t(default), sizes, numbers, rows, len(sizes))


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
    sequence, batch = primitive.attrs["seq_dim"], primitive.attrs["batch_dim"]
    numbers = ops("arange", t.size_of(x, sequence), dtype="int32")
    steps, ends = (
        t.let(ops("reshape", v, tuple(-1 if a == axis else 1 for a in range(x.rank))))
        for v, axis in ((numbers, sequence), (t(lengths), batch))
    )
    mirrored = t.let(ops("subtract", ops("subtract", ends, 1), steps))
    return ops("take_along_axis", t(x), t.let(ops("where", ops("less", steps, ends), mirrored, steps)), axis=sequence)


@translates("LowerBound UpperBound")
def _search(t: Translator, primitive: Primitive, rows: Tensor, values: Tensor) -> Code:
    comparison = "less" if primitive.op == "LowerBound" else "less_equal"
    before = t.let(ops(comparison, t.let(ops("expand_dims", t(rows), 1)), t.let(ops("expand_dims", t(values), 2))))
    return ops("sum", ops("cast", before, "int32"), axis=2)


@translates("Where")
def _where(t: Translator, primitive: Primitive, condition: Tensor) -> Code:
    t.require_eager("a size that depends on the data")
    return ops("cast", ops("stack", call("list", ops("nonzero", t(condition))), axis=1), "int32")


@translates("Unique")
def _unique(t: Translator, primitive: Primitive, x: Tensor) -> tuple[Code, Code]:
    """In the order in which the values first come."""
    t.require_eager("a size that depends on the data")
    is_same = t.let(ops("equal", ops("expand_dims", t(x), 1), t(x)))
    first = t.let(ops("argmax", ops("cast", is_same, "int32"), axis=1))
    is_new = t.let(ops("equal", first, ops("arange", t.size_of(x, 0), dtype="int32")))
    numbers = t.let(ops("subtract", ops("cumsum", ops("cast", is_new, "int32"), axis=0), 1))
    return ops("take", t(x), t.let(indexed(ops("nonzero", is_new), [0])), axis=0), ops("take", numbers, first, axis=0)
