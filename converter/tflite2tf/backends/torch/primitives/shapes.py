"""Primitives that measure, rearrange, join or split tensors."""

from typing import Any

from tflite2tf.backends.source.sizes import product_of, reshaped_shape
from tflite2tf.backends.source.translator import Size
from tflite2tf.backends.torch.primitives.registry import translates
from tflite2tf.backends.torch.translator import Translator
from tflite2tf.backends.torch.vocabulary import attribute, method, one_or_tuple, torch
from tflite2tf.codegen.expressions import Code, operation, unless_default
from tflite2tf.ir.axis_orders import inverse, moves_only_unit_axes, order_with_other_units, order_without, permuted
from tflite2tf.ir.dims import Dims
from tflite2tf.lowering.builder.scope import Primitive, Tensor


def held_axis(t: Translator, x: Tensor, axis: int) -> int:
    """Returns where an axis of the tensor lies, as that is held."""
    order = t.order_of(x)
    return order[axis] if order else axis


@translates("Shape")
def _shape(t: Translator, primitive: Primitive, x: Tensor) -> list[Size] | Code:
    if x.shape is None:
        t.needs_eager = True
        return torch("tensor", attribute(t(x), "shape"), **t.placement(primitive.outputs[0].dtype))
    return [Size(dim, None if isinstance(dim, int) else t.size_of(x, axis)) for axis, dim in enumerate(x.shape)]


@translates("Rank")
def _rank(t: Translator, primitive: Primitive, x: Tensor) -> list[Size]:
    return [Size(None, t.body.assign(attribute(t(x), "ndim"), "rank")) if x.shape is None else Size(x.rank)]


@translates("Size")
def _count(t: Translator, primitive: Primitive, x: Tensor) -> list[Size]:
    sizes = _shape(t, primitive, x)
    return [product_of(t, sizes) if isinstance(sizes, list) else Size(None, t.let(method(t(x), "numel")))]


def in_shape(t: Translator, x: Tensor, after: Dims) -> Any:
    """Returns the tensor in another shape, or None if that needs sizes of the running model."""
    order = t.order_of(x)
    held_shape = t.held_shape(x)
    changes_only_units = x.shape is not None and _without_units(x.shape) == _without_units(after)
    # An image of one pixel is permuted like any other, so that the heads of a detector stay alike.
    is_plain = changes_only_units or len(after) < 3 or len(order or ()) != 4
    if order is None or (is_plain and moves_only_unit_axes(held_shape, order)):
        return t.reshaped(t.as_held(x).code, held_shape, after)
    if changes_only_units and after.count(None) <= 1:
        kept = order_with_other_units(order, x.dims, after)
        if reshaped := t.reshaped(t.as_held(x).code, held_shape, permuted(after, inverse(kept))):
            return t.hold(reshaped, kept)
    return t.reshaped(t(x), x.shape, after)


def _without_units(shape: Dims) -> list[Any]:
    return [size for size in shape if size != 1]


@translates("Reshape")
def _reshape(t: Translator, primitive: Primitive, x: Tensor, target: Tensor) -> Any:
    after = reshaped_shape(t, x, target, primitive.outputs[0].shape)
    if after is not None and (reshaped := in_shape(t, x, after)):
        return reshaped
    return method(t(x), "reshape", t.shape_argument(target))


@translates("Squeeze")
def _squeeze(t: Translator, primitive: Primitive, x: Tensor, *, squeeze_dims: list[int]) -> Any:
    if not squeeze_dims:
        after = primitive.outputs[0].shape
        return (after is not None and in_shape(t, x, after)) or method(t(x), "squeeze")
    code, order = t.as_held(x)
    axes = sorted({axis % len(order) if order else axis for axis in squeeze_dims})
    if x.shape is not None and all(x.shape[axis] == 1 for axis in axes):
        after = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
        if reshaped := in_shape(t, x, after):
            return reshaped
    squeezed = method(code, "squeeze", one_or_tuple([held_axis(t, x, axis) for axis in axes]))
    return t.hold(squeezed, order_without(order, axes))


@translates("ExpandDims")
def _expand_dims(t: Translator, primitive: Primitive, x: Tensor, axis_operand: Tensor) -> Any:
    return _with_new_axis(t, x, *t.integers(axis_operand))


def _with_new_axis(t: Translator, x: Tensor, axis: Any) -> Any:
    if x.shape is not None and isinstance(axis, int):
        axis %= x.rank + 1
        if reshaped := in_shape(t, x, (*x.shape[:axis], 1, *x.shape[axis:])):
            return reshaped
    return method(t(x), "unsqueeze", axis)


@translates("Transpose")
def _transpose(t: Translator, primitive: Primitive, x: Tensor, steps: Tensor) -> Any:
    if steps.constant is None:
        return method(t(x), "permute", t.shape_argument(steps))
    axes = [axis % steps.constant.size for axis in t.constants(steps)]
    return t.hold(t.as_held(x).code, [held_axis(t, x, axis) for axis in axes])


@translates("ReverseV2")
def _reverse(t: Translator, primitive: Primitive, x: Tensor, axes: Tensor) -> Any:
    if axes.constant is None:
        return method(t(x), "flip", t.shape_argument(axes))
    code, order = t.as_held(x)
    flipped = [held_axis(t, x, axis) for axis in t.constants(axes)]
    return t.hold(method(code, "flip", *flipped) if flipped else code, order)


@translates("Roll")
def _roll(t: Translator, primitive: Primitive, x: Tensor, shifts: Tensor, axes: Tensor) -> Code:
    return method(t(x), "roll", one_or_tuple(t.integers(shifts)), one_or_tuple(t.integers(axes)))


@translates("ConcatV2")
def _concatenate(t: Translator, primitive: Primitive, *inputs: Tensor) -> Any:
    *parts, axis_operand = inputs
    [axis] = t.constants(axis_operand)
    order = t.common_order(parts)
    setting = unless_default(dim=(order[axis] if order else axis, 0))
    return t.hold(torch("cat", [t.in_order(part, order) for part in parts], **setting), order)


@translates("Pack")
def _pack(t: Translator, primitive: Primitive, *parts: Tensor, axis: int) -> Any:
    if len(parts) == 1:
        return _with_new_axis(t, parts[0], axis)
    return torch("stack", [t(part) for part in parts], **unless_default(dim=(axis, 0)))


def _parts(t: Translator, primitive: Primitive, split: Code, order: Any) -> tuple[Any, ...]:
    return tuple(t.hold(part, order) for part in t.body.unpack(split, ["part"] * len(primitive.outputs)))


@translates("Unpack")
def _unpack(t: Translator, primitive: Primitive, x: Tensor, *, axis: int) -> tuple[Any, ...]:
    code, order = t.as_held(x)
    left = order and order_without(order, [axis % len(order)])
    return _parts(t, primitive, method(code, "unbind", held_axis(t, x, axis)), left)


def held_along(t: Translator, x: Tensor, axis_operand: Tensor) -> tuple[Code, Any, Any]:
    """Returns the tensor's code and order, and the axis in that code."""
    [axis] = t.integers(axis_operand)
    return (*t.as_held(x), held_axis(t, x, axis)) if isinstance(axis, int) else (t(x), None, axis)


@translates("Split")
def _split(t: Translator, primitive: Primitive, axis_operand: Tensor, x: Tensor) -> tuple[Any, ...]:
    if len(primitive.outputs) == 1:
        return (t.result(x),)
    code, order, axis = held_along(t, x, axis_operand)
    return _parts(t, primitive, method(code, "chunk", len(primitive.outputs), dim=axis), order)


@translates("SplitV")
def _split_unevenly(t: Translator, primitive: Primitive, x: Tensor, lengths: Tensor, axis_operand: Tensor) -> Any:
    code, order, axis = held_along(t, x, axis_operand)
    sizes = t.constants(lengths)
    if -1 not in sizes:
        return _parts(t, primitive, method(code, "split", sizes, dim=axis), order)
    whole = t.size_of(x, t.constants(axis_operand)[0])
    taken = sum(sizes) + 1
    rest = whole - taken if isinstance(whole, int) else t.body.assign(operation("{} - {}", whole, taken), "size")
    return _parts(
        t, primitive, method(code, "split", [rest if size == -1 else size for size in sizes], dim=axis), order
    )


@translates("Tile")
def _tile(t: Translator, primitive: Primitive, x: Tensor, multiples: Tensor) -> Any:
    counts = t.integers(multiples)
    if all(count == 1 for count in counts):
        return t.result(x)
    code, order = t.as_held(x)
    return t.hold(method(code, "repeat", tuple(counts[axis] for axis in inverse(order)) or tuple(counts)), order)


@translates("BroadcastTo")
def _broadcast_to(t: Translator, primitive: Primitive, x: Tensor, target: Tensor) -> Code:
    return method(t(x), "expand", t.shape_argument(target))


@translates("Fill")
def _fill(t: Translator, primitive: Primitive, target: Tensor, value: Tensor) -> Code:
    return method(t(value), "expand", t.shape_argument(target))


@translates("Range")
def _range(t: Translator, primitive: Primitive, start: Tensor, limit: Tensor, step: Tensor) -> Code:
    def argument(tensor: Tensor) -> Any:
        if tensor.constant is not None:
            return tensor.constant.numpy()
        if tensor.dtype.is_integer:
            return t.integers(tensor)[0]
        t.needs_eager = True
        return method(t(tensor), "item")

    arguments = [limit] if start.known() == 0 and step.known() == 1 else [start, limit, step]

    return torch("arange", *map(argument, arguments), **t.placement(start.dtype))
