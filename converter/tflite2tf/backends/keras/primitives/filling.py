"""Primitives that make a tensor from sizes: ranges, fills, broadcasts and tiles.

A functional model cannot read a size such as the batch's. But it can take a column of a tensor that has it, and so make
a vector of that length: `ones_like(x[:, 0])`.
"""

from tflite2tf.backends.keras.primitives.registry import translates
from tflite2tf.backends.keras.primitives.translator import Axis, Translator
from tflite2tf.backends.keras.refusals import RUN_TIME_SIZE, SIZE_FROM_DATA, NeedsClass
from tflite2tf.backends.keras.stored_arrays import keras_type
from tflite2tf.backends.keras.vocabulary import indexed, ops
from tflite2tf.backends.source.translator import vector_shape
from tflite2tf.codegen.expressions import ALL, Code, call, operation
from tflite2tf.ir import Dim, DType, dims
from tflite2tf.lowering.builder.scope import Primitive, Tensor
from tflite2tf.lowering.high_ranks import MOST_SLICED_AXES


def _free_sizes(t: Translator, tensor: Tensor) -> list[Dim] | None:
    """Returns the entries of a shape, if a functional model is being written and some are not numbers."""
    if t.is_in_layer:
        return None
    sizes = [size.dim for size in t.sizes(tensor) or ()]
    return None if dims.is_static(sizes) else sizes


def _with_ones_for_free(sizes: list[Dim]) -> tuple[int, ...]:
    return tuple(size if isinstance(size, int) else 1 for size in sizes)


def _column(axis: Axis) -> Code:
    """Returns any vector that is as long as the axis."""
    tensor, position, rank = axis
    if rank > MOST_SLICED_AXES:
        return ops("max", tensor, axis=tuple(other for other in range(rank) if other != position))
    return indexed(tensor, [ALL if other == position else 0 for other in range(rank)])


def _ones_of_length(t: Translator, length: Dim, dtype: str) -> Code:
    """Returns a vector of ones in a functional model, if its length is a multiple of some tensor's size."""
    for symbol, axis in t.axes.items():
        times = dims.divide(length, symbol)
        if not isinstance(times, int):
            continue
        if (symbol, dtype) not in t.ones:
            comment = "one for each row" if axis.position == 0 else ""
            t.ones[symbol, dtype] = t.body.assign(ops("ones_like", _column(axis), dtype), "ones", comment)
        ones = t.ones[symbol, dtype]
        return ones if times == 1 else t.let(ops("repeat", ones, times, axis=0))
    raise NeedsClass(RUN_TIME_SIZE)


def _stretched(t: Translator, x: Code, dtype: DType, target: list[Dim]) -> Code:
    """Repeats `x` in a functional model, along each axis where `target` is no number. It must have size 1 there."""
    if dtype is DType.BOOL:
        return ops("cast", _stretched(t, ops("cast", x, "int32"), DType.INT32, target), "bool")
    for axis, dim in enumerate(target):
        if isinstance(dim, int):
            continue
        ones = _ones_of_length(t, dim, keras_type(dtype))
        if len(target) > 1:
            ones = t.let(ops("reshape", ones, vector_shape(axis, len(target))))
        x = t.let(ops("multiply", ones, x))
    return x


@translates("Range")
def _range(t: Translator, primitive: Primitive, start: Tensor, limit: Tensor, step: Tensor) -> Code:
    dtype = keras_type(start.dtype)
    operands = (start, limit, step)
    if not start.dtype.is_integer:
        if not all(operand.constant for operand in operands):
            t.require_eager(SIZE_FROM_DATA)
        floats = [t.number(operand) if operand.constant else call("float", t(operand)) for operand in operands]
        return ops("arange", *floats, dtype=dtype)
    free = _free_sizes(t, limit)
    if free and start.known() == 0 and step.known() == 1:
        return operation("{} - 1", t.let(ops("cumsum", _ones_of_length(t, free[0], dtype), axis=0)))
    return ops("arange", *(t.integers(operand)[0] for operand in operands), dtype=dtype)


@translates("Fill")
def _fill(t: Translator, primitive: Primitive, target: Tensor, value: Tensor) -> Code:
    free = _free_sizes(t, target)
    shape = _with_ones_for_free(free) if free else tuple(t.integers(target))
    if value.constant:
        filled = ops("full", shape, t.number(value), keras_type(value.dtype))
    else:
        filled = ops("broadcast_to", t(value), shape)
    return _stretched(t, filled, value.dtype, free) if free else filled


@translates("BroadcastTo")
def _broadcast_to(t: Translator, primitive: Primitive, x: Tensor, target: Tensor) -> Code:
    free = _free_sizes(t, target)
    if not free:
        return ops("broadcast_to", t(x), tuple(t.integers(target)))
    if x.dtype is DType.BOOL:
        raise NeedsClass(RUN_TIME_SIZE)
    ones = call("np.ones", _with_ones_for_free(free), keras_type(x.dtype))
    return _stretched(t, t.let(ops("multiply", t(x), ones)), x.dtype, free)


@translates("Tile")
def _tile(t: Translator, primitive: Primitive, x: Tensor, multiples: Tensor) -> Code:
    counts = _free_sizes(t, multiples)
    if not counts:
        if all(count == 1 for count in t.integers(multiples)):
            return t(x)
        return ops("tile", t(x), tuple(t.integers(multiples)))
    axis, *other_axes = (axis for axis, count in enumerate(counts) if count != 1)
    if other_axes or not dims.is_static(x.shape):
        raise NeedsClass(RUN_TIME_SIZE)
    if x.shape[axis] == 1:
        return _stretched(t, t(x), x.dtype, counts)
    with_new_axis = t.let(ops("expand_dims", t(x), axis))
    copies = _stretched(t, with_new_axis, x.dtype, [*counts[: axis + 1], 1, *counts[axis + 1 :]])
    return ops("reshape", copies, (*x.shape[:axis], -1, *x.shape[axis + 1 :]))
