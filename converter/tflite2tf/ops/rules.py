"""The pieces that dtype and shape rules are made of."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Array, Dim, DType, Node, Shape, Value, dims
from tflite2tf.ir.constant import SMALL
from tflite2tf.ir.dims import Dims, format_shape
from tflite2tf.limits import MOST_INSPECTED_ELEMENTS
from tflite2tf.ops.registry import DTypeRule, FoldRule
from tflite2tf.text.quoting import quoted


def like(index: int) -> DTypeRule:
    """Every output has the type of one operand."""
    return lambda node: [node.input(index).dtype] * len(node.outputs)


def alike(node: Node) -> list[DType | None]:
    """All operands have one type, and so do the outputs."""
    if not node.operands:
        raise ShapeError("it has no operands")
    return [one_type(node.operands, "its operands")] * len(node.outputs)


def one_type(values: Sequence[Value], what: str) -> DType | None:
    """Returns the type that the values share, if any is known. Raises ShapeError if they have several."""
    types = {value.dtype for value in values} - {None}
    if len(types) > 1:
        raise ShapeError(f"{what} must have one type, but are {' and '.join(sorted(map(str, types)))}")
    return next(iter(types), None)


def always(dtype: DType) -> DTypeRule:
    return lambda node: [dtype] * len(node.outputs)


def from_option(field: str) -> DTypeRule:
    return lambda node: [getattr(node.options, field)]


def declared(value: Value) -> DType | None:
    """An output's type in the file, for the kernels that are told what to make in no other way."""
    return value.origin.dtype if value.origin else value.dtype


def requantized(node: Node) -> list[DType | None]:
    """The first operand's type, for kernels that can also write codes of another width, as int8 SOFTMAX can."""
    source, target = node.input(0), node.output.quantization
    rescales = source.is_quantized and target is not None and target.dtype.is_integer
    return [target.dtype if target is not None and rescales else source.dtype] * len(node.outputs)


def same_shape(node: Node, x: Value, *others: Value | None) -> Shape:
    return x.shape


def broadcast_shape(node: Node, *operands: Value) -> Shape:
    shape: Shape = ()
    for operand in operands:
        shape = dims.broadcast(shape, operand.shape)
    return shape


def equal_shapes(node: Node, *operands: Value) -> Shape:
    shape: Shape = None
    for operand in operands:
        shape = dims.unify_shapes(shape, operand.shape, "the shapes of its operands")
    return shape


def describe(value: Value, operand: str) -> str:
    return f"{operand} {quoted(value.name)} {format_shape(value.shape)}"


def ranked(value: Value, rank: int, operand: str) -> Dims:
    """The dimensions of an operand that must have this rank."""
    if value.shape is None:
        return (None,) * rank
    if len(value.shape) != rank:
        raise ShapeError(f"{describe(value, operand)} has rank {len(value.shape)}, but needs rank {rank}")
    return value.shape


def one_element(value: Value, operand: str) -> None:
    if value.shape is not None and dims.conflict(dims.product(value.shape), 1):
        raise ShapeError(f"{describe(value, operand)} must hold one element")


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ShapeError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def replace_dim(shape: Dims, axis: int, *sizes: Dim) -> Dims:
    """The shape with `sizes`, which may be none, in place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def positive(**settings: int) -> None:
    for name, setting in settings.items():
        if setting <= 0:
            raise ShapeError(f"{name} is {setting}, but must be positive")


def known(value: Value) -> Array | None:
    """The operand's data, if all of it is known before the model runs."""
    contents = value.contents
    if contents is not None and (contents.dtype != object or value.dtype is DType.STRING):
        return contents
    constant = value.constant
    return None if constant is None else constant.numpy()


def integral(value: Value, operand: str) -> None:
    if value.dtype is not None and not value.dtype.is_integer:
        raise ShapeError(f"{describe(value, operand)} is {value.dtype}, but must be an integer")


def entries(value: Value) -> list[Dim] | None:
    """What is known of each element of an integer operand, flattened; None if even their number is unknown."""
    integral(value, "operand")
    if value.constant and value.constant.size > MOST_INSPECTED_ELEMENTS:
        return None
    data = value.contents if value.contents is not None else known(value)
    if data is not None:
        return list(data.flat) if data.dtype == object else data.ravel().tolist()
    count = None if value.shape is None else dims.product(value.shape)
    return [None] * count if isinstance(count, int) and count <= SMALL else None


def integers(value: Value) -> list[int] | None:
    """The elements of an integer operand, flattened, if all are known."""
    found = entries(value)
    return list(found) if dims.is_static(found) else None


def single(value: Value, operand: str) -> Dim:
    """What is known of an operand that holds one integer."""
    found = entries(value)
    if found is not None and len(found) != 1:
        raise ShapeError(f"{describe(value, operand)} must hold one number")
    return None if found is None else found[0]


def sizes(value: Value, operand: str) -> Shape:
    """The shape that an operand spells out."""
    found = entries(value)
    if found is not None and any(isinstance(size, int) and size < 0 for size in found):
        raise ShapeError(f"{operand} {format_shape(found)} has a negative size")
    return None if found is None else tuple(found)


def dim_array(items: Sequence[Dim], shape: tuple[int, ...] | None = None) -> Array:
    array = np.fromiter(items, object, len(items))
    return array if shape is None else array.reshape(shape)


def traced(fold: FoldRule, *data_operands: int) -> FoldRule:
    """A trace rule from a fold rule that also works on object arrays in `data_operands` (by default, in all)."""

    def trace(node: Node, *operands: Value) -> Any:
        arrays = []
        for index, value in enumerate(operands):
            if data_operands and index not in data_operands:
                arrays.append(known(value))
            elif dims.is_static(value.shape) and (found := entries(value)) is not None:
                arrays.append(dim_array(found, value.shape))
            else:
                return None
        return None if any(array is None for array in arrays) else fold(node, *arrays)

    return trace


def same_quantization(a: Value, b: Value) -> bool:
    first, second = a.quantization, b.quantization
    if first is None or second is None:
        return first is second
    return np.array_equal(first.scale, second.scale) and np.array_equal(first.zero_point, second.zero_point)
