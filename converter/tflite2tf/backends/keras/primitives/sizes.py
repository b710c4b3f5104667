"""Shapes, and arithmetic on them. A shape is a list with a `Size` for each entry, and is no tensor."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import zip_longest

from tflite2tf.backends.keras.primitives.registry import SIZE_TRANSLATIONS, translates
from tflite2tf.backends.keras.primitives.translator import Axis, Complex, Size, Translator, length_of
from tflite2tf.backends.keras.vocabulary import ops
from tflite2tf.codegen.expressions import Code, operation, subscript
from tflite2tf.ir import Dim, Symbol, dims
from tflite2tf.lowering.builder.scope import Primitive, Tensor

_ARITHMETIC: dict[str, tuple[Callable[[Dim, Dim], Dim], str]] = {
    "AddV2": (dims.add, "{} + {}"),
    "Sub": (dims.subtract, "{} - {}"),
    "Mul": (dims.multiply, "{} * {}"),
    "FloorDiv": (dims.floor_divide, "{} // {}"),
    "FloorMod": (lambda a, b: a % b if isinstance(a, int) and isinstance(b, int) else None, "{} % {}"),
}


@translates("Shape")
def _shape(t: Translator, primitive: Primitive, x: Tensor) -> list[Size]:
    result = t.result(x)
    source = result.real if isinstance(result, Complex) else t(x)
    shape = t.body.assign(ops("shape", source), "shape")
    sizes = []
    for axis, dim in enumerate(x.dims):
        if dim is None:
            dim = Symbol.named(f"size {len(t.axes)}")
        if isinstance(dim, Symbol):
            t.axes.setdefault(dim, Axis(source, axis, x.rank))
        code = t.body.assign(subscript(shape, axis), "size") if t.is_in_layer else None
        sizes.append(Size(dim, code))
    return sizes


@translates("Rank")
def _rank(t: Translator, primitive: Primitive, x: Tensor) -> list[Size]:
    return [Size(x.rank)]


@translates("Size")
def _count(t: Translator, primitive: Primitive, x: Tensor) -> list[Size]:
    return [_product(t, _shape(t, primitive, x))]


def _combined(t: Translator, op: str, a: Size, b: Size) -> Size:
    """Returns the result of one of the `_ARITHMETIC` primitives on two sizes."""
    function, pattern = _ARITHMETIC[op]
    dim = function(a.dim, b.dim)
    if dim is not None and dim in (a.dim, b.dim):
        return a if dim == a.dim else b
    if isinstance(dim, int) or not t.is_in_layer:
        return Size(dim)
    return Size(dim, t.body.assign(operation(pattern, t.integer(a), t.integer(b)), "size"))


def _product(t: Translator, sizes: list[Size]) -> Size:
    return reduce(partial(_combined, t, "Mul"), sizes, Size(1))


def _entries(t: Translator, tensor: Tensor) -> list[Size]:
    return t.sizes(tensor) or []


@translates(" ".join(_ARITHMETIC), SIZE_TRANSLATIONS)
def _arithmetic(t: Translator, primitive: Primitive, a: Tensor, b: Tensor) -> list[Size] | None:
    if max(a.rank, b.rank) > 1:
        return None
    left, right = _entries(t, a), _entries(t, b)
    count = max(len(left), len(right))  # a single entry is broadcast
    return [_combined(t, primitive.op, left[i % len(left)], right[i % len(right)]) for i in range(count)]


@translates("Neg", SIZE_TRANSLATIONS)
def _negated(t: Translator, primitive: Primitive, x: Tensor) -> list[Size]:
    return [_combined(t, "Sub", Size(0), size) for size in _entries(t, x)]


@translates("Maximum Minimum", SIZE_TRANSLATIONS)
def _extremum(t: Translator, primitive: Primitive, a: Tensor, b: Tensor) -> list[Size] | None:
    """Writes it in arithmetic alone, which both numbers and TensorFlow's tensors have."""
    if a.shape != () or b.shape != () or not t.is_in_layer:
        return None
    left, right = (t.integer(_entries(t, x)[0]) for x in (a, b))
    gap = t.body.assign(Code("abs({})", [operation("{} - {}", left, right)]), "gap")
    pattern = "({} + {} + {}) // 2" if primitive.op == "Maximum" else "({} + {} - {}) // 2"
    return [Size(None, t.body.assign(operation(pattern, left, right, gap), "size"))]


@translates("Prod", SIZE_TRANSLATIONS)
def _whole_product(t: Translator, primitive: Primitive, x: Tensor, axes: Tensor) -> list[Size] | None:
    return [_product(t, _entries(t, x))] if x.rank == 1 and t.constants(axes) else None


@translates("Cast Reshape Squeeze ExpandDims", SIZE_TRANSLATIONS)
def _same_entries(t: Translator, primitive: Primitive, x: Tensor, *settings: Tensor) -> list[Size] | None:
    return _entries(t, x) if primitive.outputs[0].dtype.is_integer and x.constant is None else None


@translates("Pack ConcatV2", SIZE_TRANSLATIONS)
def _joined(t: Translator, primitive: Primitive, *inputs: Tensor) -> list[Size] | None:
    if primitive.op == "Pack":
        parts = inputs
        gives_vector = all(part.shape == () for part in parts)
    else:
        parts = inputs[:-1]
        gives_vector = all(part.rank <= 1 for part in parts)
    if not gives_vector:
        return None
    return [size for part in parts for size in _entries(t, part)]


@translates("StridedSlice Slice GatherV2", SIZE_TRANSLATIONS)
def _picked(t: Translator, primitive: Primitive, x: Tensor, *settings: Tensor) -> list[Size] | None:
    if x.constant or x.rank != 1 or any(setting.constant is None for setting in settings):
        return None
    entries = _entries(t, x)
    numbers = [t.constants(setting) for setting in settings]
    if primitive.op == "GatherV2":
        return [entries[index] for index in numbers[0]]
    if primitive.op == "Slice":
        [start], [length] = numbers
        return entries[start:] if length == -1 else entries[start:][:length]
    attrs = primitive.attrs
    if attrs.get("ellipsis_mask") or attrs.get("new_axis_mask"):
        return None
    start, stop, step = (vector[0] for vector in numbers)
    if attrs.get("shrink_axis_mask"):
        return [entries[start]]
    return entries[slice(None if attrs.get("begin_mask") else start, None if attrs.get("end_mask") else stop, step)]


@translates("BroadcastArgs")
def _broadcast_args(t: Translator, primitive: Primitive, a: Tensor, b: Tensor) -> list[Size] | Code:
    """Returns the shape that two shapes broadcast to: as sizes if those tell which one counts, and else as a tensor."""
    left, right = t.sizes(a), t.sizes(b)
    if left is not None and right is not None:
        pairs = list(zip_longest(left[::-1], right[::-1], fillvalue=Size(1)))[::-1]
        if all(1 in (x.dim, y.dim) or x.dim == y.dim or isinstance(x.dim, int) for x, y in pairs):
            return [y if x.dim == 1 else x for x, y in pairs]
    length = max(length_of(a), length_of(b))
    first, second = (
        t.let(ops("pad", t(shape), [(length - length_of(shape), 0)], constant_values=1)) for shape in (a, b)
    )
    return ops("where", ops("equal", first, 1), second, first)
