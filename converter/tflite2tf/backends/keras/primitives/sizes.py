"""Arithmetic on shapes, entry by entry; and tensors made from sizes.

A functional model cannot read a size such as the batch's. But it can take a column of a tensor that has it, and so make
a vector of that length: `ones_like(x[:, 0])`.
"""

from collections.abc import Callable
from functools import partial, reduce
from itertools import zip_longest
from typing import Any

from tflite2tf.backends.keras.code import Code, call, indexed, operation, ops
from tflite2tf.backends.keras.primitives.translator import Complex, NeedsClass, Size, Translator, length_of, translates
from tflite2tf.backends.keras.stored_arrays import keras_type
from tflite2tf.ir import Dim, DType, Symbol, dims
from tflite2tf.lowering.builder.scope import Primitive, Tensor
from tflite2tf.lowering.high_ranks import MOST_SLICED_AXES

_ARITHMETIC: dict[str, tuple[Callable[[Dim, Dim], Dim], str]] = {
    "AddV2": (dims.add, "{} + {}"),
    "Sub": (dims.subtract, "{} - {}"),
    "Mul": (dims.multiply, "{} * {}"),
    "FloorDiv": (dims.floor_divide, "{} // {}"),
    "FloorMod": (lambda a, b: a % b if isinstance(a, int) and isinstance(b, int) else None, "{} % {}"),
}


@translates("Shape")
def shape(t: Translator, primitive: Primitive, x: Tensor) -> list[Size]:
    result = t.result(x)
    source = result.real if isinstance(result, Complex) else t(x)
    whole, sizes = t.body.assign(ops("shape", source), "shape"), []
    for axis, dim in enumerate(x.dims):
        dim = Symbol.named(f"size {len(t.axes)}") if dim is None else dim
        if isinstance(dim, Symbol):
            t.axes.setdefault(dim, (source, axis, x.rank))
        sizes.append(Size(dim, t.body.assign(indexed(whole, [axis]), "size") if t.is_in_layer else None))
    return sizes


@translates("Rank")
def _rank(t: Translator, primitive: Primitive, x: Tensor) -> list[Size]:
    return [Size(x.rank)]


@translates("Size")
def _count(t: Translator, primitive: Primitive, x: Tensor) -> list[Size]:
    return [_product(t, shape(t, primitive, x))]


def _combined(t: Translator, op: str, a: Size, b: Size) -> Size:
    function, pattern = _ARITHMETIC[op]
    dim = function(a.dim, b.dim)
    if dim is not None and dim in (a.dim, b.dim):
        return a if dim == a.dim else b
    if isinstance(dim, int) or not t.is_in_layer:
        return Size(dim)
    return Size(dim, t.body.assign(operation(pattern, t.spelled(a), t.spelled(b)), "size"))


def _product(t: Translator, sizes: list[Size]) -> Size:
    return reduce(partial(_combined, t, "Mul"), sizes, Size(1))


def _entries(t: Translator, tensor: Tensor) -> list[Size]:
    return t.sizes(tensor) or []


@translates(" ".join(_ARITHMETIC), sizes=True)
def _arithmetic(t: Translator, primitive: Primitive, a: Tensor, b: Tensor) -> list[Size] | None:
    if max(a.rank, b.rank) > 1:
        return None
    left, right = _entries(t, a), _entries(t, b)
    count = max(len(left), len(right))
    return [_combined(t, primitive.op, left[i % len(left)], right[i % len(right)]) for i in range(count)]


@translates("Neg", sizes=True)
def _negated(t: Translator, primitive: Primitive, x: Tensor) -> list[Size]:
    return [_combined(t, "Sub", Size(0), size) for size in _entries(t, x)]


@translates("Maximum Minimum", sizes=True)
def _extremum(t: Translator, primitive: Primitive, a: Tensor, b: Tensor) -> list[Size] | None:
    """In arithmetic alone, which numbers and TensorFlow's tensors both have."""
    if a.shape != () or b.shape != () or not t.is_in_layer:
        return None
    left, right = (t.spelled(_entries(t, x)[0]) for x in (a, b))
    gap = t.body.assign(Code("abs({})", [operation("{} - {}", left, right)]), "gap")
    pattern = "({} + {} + {}) // 2" if primitive.op == "Maximum" else "({} + {} - {}) // 2"
    return [Size(None, t.body.assign(operation(pattern, left, right, gap), "size"))]


@translates("Prod", sizes=True)
def _whole_product(t: Translator, primitive: Primitive, x: Tensor, axes: Tensor) -> list[Size] | None:
    return [_product(t, _entries(t, x))] if x.rank == 1 and t.constants(axes) else None


@translates("Cast Reshape Squeeze ExpandDims", sizes=True)
def _same_entries(t: Translator, primitive: Primitive, x: Tensor, *settings: Tensor) -> list[Size] | None:
    return _entries(t, x) if primitive.outputs[0].dtype.is_integer and x.constant is None else None


@translates("Pack ConcatV2", sizes=True)
def _joined(t: Translator, primitive: Primitive, *inputs: Tensor) -> list[Size] | None:
    parts = inputs if primitive.op == "Pack" else inputs[:-1]
    if any(part.shape != (() if primitive.op == "Pack" else part.dims[:1]) for part in parts):
        return None
    return [size for part in parts for size in _entries(t, part)]


@translates("StridedSlice Slice GatherV2", sizes=True)
def _picked(t: Translator, primitive: Primitive, x: Tensor, *settings: Tensor) -> list[Size] | None:
    if x.constant or x.rank != 1 or any(setting.constant is None for setting in settings):
        return None
    entries, (first, second, *rest), attrs = _entries(t, x), map(t.constants, settings), primitive.attrs
    if primitive.op == "GatherV2":
        return [entries[index] for index in first]
    if primitive.op == "Slice":
        return entries[first[0] :][: None if second == [-1] else second[0]]
    if attrs.get("ellipsis_mask") or attrs.get("new_axis_mask"):
        return None
    if attrs.get("shrink_axis_mask"):
        return [entries[first[0]]]
    return entries[
        None if attrs.get("begin_mask") else first[0] : None if attrs.get("end_mask") else second[0] : rest[0][0]
    ]


def _column(source: Code, axis: int, rank: int) -> Code:
    """Any vector that is as long as the axis."""
    if rank > MOST_SLICED_AXES:
        return ops("max", source, axis=tuple(other for other in range(rank) if other != axis))
    return indexed(source, [slice(None) if other == axis else 0 for other in range(rank)])


def ones_of_length(t: Translator, length: Dim, dtype: str) -> Code:
    """For a functional model."""
    for symbol, (source, axis, rank) in t.axes.items():
        if isinstance(times := dims.divide(length, symbol), int):
            if (symbol, dtype) not in t.ones:
                column = _column(source, axis, rank)
                t.ones[symbol, dtype] = t.body.assign(
                    ops("ones_like", column, dtype), "ones", "one for each row" * (not axis)
                )
            ones = t.ones[symbol, dtype]
            return ones if times == 1 else t.let(ops("repeat", ones, times, axis=0))
    raise NeedsClass("a size that is known only at run time")


def stretched(t: Translator, x: Code, dtype: DType, target: list[Dim]) -> Code:
    """For a functional model: `x` repeated along each axis where `target` is no number, and where it has size 1."""
    name = "int32" if dtype is DType.BOOL else keras_type(dtype)
    x = ops("cast", x, name) if dtype is DType.BOOL else x
    for axis, dim in enumerate(target):
        if not isinstance(dim, int):
            ones, shape = ones_of_length(t, dim, name), tuple(-1 if i == axis else 1 for i in range(len(target)))
            x = t.let(ops("multiply", ones if len(shape) == 1 else t.let(ops("reshape", ones, shape)), x))
    return ops("cast", x, "bool") if dtype is DType.BOOL else x


def free_sizes(t: Translator, tensor: Tensor) -> list[Dim] | None:
    """The entries of a shape, if a functional model is being written and some are not numbers."""
    found = None if t.is_in_layer else [size.dim for size in t.sizes(tensor) or ()]
    return None if found is None or dims.is_static(found) else found


@translates("Range")
def _range(t: Translator, primitive: Primitive, start: Tensor, limit: Tensor, step: Tensor) -> Code:
    dtype = keras_type(start.dtype)
    if not start.dtype.is_integer:
        if not all(bound.constant for bound in (start, limit, step)):
            t.require_eager("a size that depends on the data")
        return ops(
            "arange", *(t.number(x) if x.constant else call("float", t(x)) for x in (start, limit, step)), dtype=dtype
        )
    if (length := free_sizes(t, limit)) and start.known() == 0 and step.known() == 1:
        return operation("{} - 1", t.let(ops("cumsum", ones_of_length(t, length[0], dtype), axis=0)))
    return ops("arange", *(t.integers(bound)[0] for bound in (start, limit, step)), dtype=dtype)


@translates("Fill")
def _fill(t: Translator, primitive: Primitive, target: Tensor, value: Tensor) -> Code:
    sizes = free_sizes(t, target)
    shape = tuple(size if isinstance(size, int) else 1 for size in sizes) if sizes else tuple(t.integers(target))
    filled = (
        ops("full", shape, t.number(value), keras_type(value.dtype))
        if value.constant
        else ops("broadcast_to", t(value), shape)
    )
    return stretched(t, filled, value.dtype, sizes) if sizes else filled


@translates("BroadcastTo")
def _broadcast_to(t: Translator, primitive: Primitive, x: Tensor, target: Tensor) -> Code:
    if not (sizes := free_sizes(t, target)):
        return ops("broadcast_to", t(x), tuple(t.integers(target)))
    fixed = tuple(size if isinstance(size, int) else 1 for size in sizes)
    if x.dtype is DType.BOOL:
        raise NeedsClass("a size that is known only at run time")
    return stretched(t, t.let(ops("multiply", t(x), call("np.ones", fixed, keras_type(x.dtype)))), x.dtype, sizes)


@translates("Tile")
def _tile(t: Translator, primitive: Primitive, x: Tensor, multiples: Tensor) -> Code:
    if not (counts := free_sizes(t, multiples)):
        return t(x) if set(t.integers(multiples)) <= {1} else ops("tile", t(x), tuple(t.integers(multiples)))
    [axis, *others] = [axis for axis, count in enumerate(counts) if count != 1]
    if others or not dims.is_static(x.shape):
        raise NeedsClass("a size that is known only at run time")
    if x.shape[axis] == 1:
        return stretched(t, t(x), x.dtype, counts)
    copies = stretched(t, t.let(ops("expand_dims", t(x), axis)), x.dtype, [*counts[: axis + 1], 1, *counts[axis + 1 :]])
    return ops("reshape", copies, tuple(-1 if i == axis else size for i, size in enumerate(x.shape)))


@translates("BroadcastArgs")
def _broadcast_args(t: Translator, primitive: Primitive, a: Tensor, b: Tensor) -> Any:
    left, right = t.sizes(a), t.sizes(b)
    if left is not None and right is not None:
        pairs = list(zip_longest(left[::-1], right[::-1], fillvalue=Size(1)))[::-1]
        if all(1 in (x.dim, y.dim) or x.dim == y.dim or isinstance(x.dim, int) for x, y in pairs):
            return [y if x.dim == 1 else x for x, y in pairs]
    length = max(length_of(a), length_of(b))
    x, y = (t.let(ops("pad", t(v), [(length - length_of(v), 0)], constant_values=1)) for v in (a, b))
    return ops("where", ops("equal", x, 1), y, x)
