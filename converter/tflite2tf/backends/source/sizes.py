"""Arithmetic on shapes. A shape is a list with a `Size` for each entry, and is no tensor."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import zip_longest

from tflite2tf.backends.source.translator import SIZE_TRANSLATIONS, Size, Translator, registers
from tflite2tf.codegen.expressions import Code, operation
from tflite2tf.ir import Dim, Shape, dims
from tflite2tf.lowering.builder.scope import Primitive, Tensor

_ARITHMETIC: dict[str, tuple[Callable[[Dim, Dim], Dim], str]] = {
    "AddV2": (dims.add, "{} + {}"),
    "Sub": (dims.subtract, "{} - {}"),
    "Mul": (dims.multiply, "{} * {}"),
    "FloorDiv": (dims.floor_divide, "{} // {}"),
    "FloorMod": (lambda a, b: a % b if isinstance(a, int) and isinstance(b, int) else None, "{} % {}"),
}


def _combined(t: Translator, op: str, a: Size, b: Size) -> Size:
    """Returns the result of one of the `_ARITHMETIC` primitives on two sizes."""
    function, pattern = _ARITHMETIC[op]
    dim = function(a.dim, b.dim)
    if dim is not None and dim in (a.dim, b.dim):
        return a if dim == a.dim else b
    if isinstance(dim, int) or not t.reads_sizes:
        return Size(dim)
    return Size(dim, t.body.assign(operation(pattern, t.integer(a), t.integer(b)), "size"))


def product_of(t: Translator, sizes: list[Size]) -> Size:
    return reduce(partial(_combined, t, "Mul"), sizes, Size(1))


def _entries(t: Translator, tensor: Tensor) -> list[Size]:
    return t.sizes(tensor) or []


@registers(" ".join(_ARITHMETIC), SIZE_TRANSLATIONS)
def _arithmetic(t: Translator, primitive: Primitive, a: Tensor, b: Tensor) -> list[Size] | None:
    if max(a.rank, b.rank) > 1:
        return None
    left, right = _entries(t, a), _entries(t, b)
    count = max(len(left), len(right))  # a single entry is broadcast
    return [_combined(t, primitive.op, left[i % len(left)], right[i % len(right)]) for i in range(count)]


@registers("Neg", SIZE_TRANSLATIONS)
def _negated(t: Translator, primitive: Primitive, x: Tensor) -> list[Size]:
    return [_combined(t, "Sub", Size(0), size) for size in _entries(t, x)]


@registers("Maximum Minimum", SIZE_TRANSLATIONS)
def _extremum(t: Translator, primitive: Primitive, a: Tensor, b: Tensor) -> list[Size] | None:
    """Writes it in arithmetic alone, which both numbers and TensorFlow's tensors have."""
    if a.shape != () or b.shape != () or not t.reads_sizes:
        return None
    left, right = (t.integer(_entries(t, x)[0]) for x in (a, b))
    gap = t.body.assign(Code("abs({})", [operation("{} - {}", left, right)]), "gap")
    pattern = "({} + {} + {}) // 2" if primitive.op == "Maximum" else "({} + {} - {}) // 2"
    return [Size(None, t.body.assign(operation(pattern, left, right, gap), "size"))]


@registers("Prod", SIZE_TRANSLATIONS)
def _whole_product(t: Translator, primitive: Primitive, x: Tensor, axes: Tensor) -> list[Size] | None:
    return [product_of(t, _entries(t, x))] if x.rank == 1 and t.constants(axes) else None


@registers("Cast Reshape Squeeze ExpandDims", SIZE_TRANSLATIONS)
def _same_entries(t: Translator, primitive: Primitive, x: Tensor, *settings: Tensor) -> list[Size] | None:
    return _entries(t, x) if primitive.outputs[0].dtype.is_integer and x.constant is None else None


@registers("Pack ConcatV2", SIZE_TRANSLATIONS)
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


@registers("StridedSlice Slice GatherV2", SIZE_TRANSLATIONS)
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


def broadcast_sizes(t: Translator, a: Tensor, b: Tensor) -> list[Size] | None:
    """Returns the shape that two shapes broadcast to, if their sizes tell which one counts."""
    left, right = t.sizes(a), t.sizes(b)
    if left is None or right is None:
        return None
    pairs = list(zip_longest(left[::-1], right[::-1], fillvalue=Size(1)))[::-1]
    if not all(1 in (x.dim, y.dim) or x.dim == y.dim or isinstance(x.dim, int) for x, y in pairs):
        return None
    return [y if x.dim == 1 else x for x, y in pairs]


def reshaped_shape(t: Translator, x: Tensor, target: Tensor, inferred: Shape) -> Shape:
    """Returns the shape after a reshape, with the symbols that the target's sizes add to the `inferred` one."""
    if dims.is_static(inferred) or x.shape is None:
        return inferred
    sizes = t.sizes(target)
    if sizes is None:
        return inferred
    rest = dims.divide(dims.product(x.shape), dims.product(size.dim for size in sizes if size.dim != -1))
    asked = tuple(rest if size.dim == -1 else size.dim for size in sizes)
    if inferred is None:
        return asked
    return tuple(old if isinstance(old, int) or new is None else new for old, new in zip(inferred, asked))
