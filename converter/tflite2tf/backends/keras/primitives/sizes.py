"""Shapes. A shape is a list with a `Size` for each entry, and is no tensor."""

from tflite2tf.backends.keras.primitives.registry import translates
from tflite2tf.backends.keras.primitives.translator import Axis, Complex, Translator
from tflite2tf.backends.keras.vocabulary import ops
from tflite2tf.backends.source.sizes import broadcast_sizes, product_of
from tflite2tf.backends.source.translator import Size, length_of
from tflite2tf.codegen.expressions import Code, subscript
from tflite2tf.ir import Symbol
from tflite2tf.lowering.builder.scope import Primitive, Tensor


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
    return [product_of(t, _shape(t, primitive, x))]


@translates("BroadcastArgs")
def _broadcast_args(t: Translator, primitive: Primitive, a: Tensor, b: Tensor) -> list[Size] | Code:
    """Returns the shape that two shapes broadcast to: as sizes if those tell which one counts, and else as a tensor."""
    if (sizes := broadcast_sizes(t, a, b)) is not None:
        return sizes
    length = max(length_of(a), length_of(b))
    first, second = (
        t.let(ops("pad", t(shape), [(length - length_of(shape), 0)], constant_values=1)) for shape in (a, b)
    )
    return ops("where", ops("equal", first, 1), second, first)
