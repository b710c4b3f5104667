"""What lowerings are written in: functions that add primitives to the current scope.

A size is an `int` where it is static and a scalar int32 `Tensor` where it is not, so one piece of arithmetic
serves both. Rearranging a constant gives a constant, which is how weights are transposed at conversion time.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from operator import mul
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Array, Constant, Dim, DType, Shape, dims
from tflite2tf.limits import MOST_DEFERRED_STEPS
from tflite2tf.lowering.builder.op_specs import BYTE_TYPES, op_spec
from tflite2tf.lowering.builder.scope import Primitive, Tensor, current

Size: TypeAlias = int | Tensor
_Number = TypeVar("_Number")


def node(name: str, /, *inputs: Any, **attrs: Any) -> Primitive:
    """Any TensorFlow op. An input is a tensor, a number or an array; or a list of them where the op takes one."""
    return current().add(name, inputs, attrs)


def ops(name: str, /, *inputs: Any, **attrs: Any) -> list[Tensor]:
    """All of the op's outputs."""
    return node(name, *inputs, **attrs).outputs


def op(name: str, /, *inputs: Any, out_shape: Shape = None, **attrs: Any) -> Tensor:
    """The op's first output. Elementwise ops know their shape; for others, `out_shape` records it."""
    return shaped(ops(name, *inputs, **attrs)[0], out_shape)


def shaped(tensor: Tensor, shape: Shape) -> Tensor:
    if shape is not None:
        tensor.shape = dims.unify_shapes(shape, tensor.shape, f"two shapes for TensorFlow's {tensor.node.op}")
    return tensor


def constant(data: Any, dtype: DType | None = None) -> Tensor:
    return current().literal(data, dtype)


def cast(x: Tensor, dtype: DType) -> Tensor:
    """TensorFlow's cast, which wraps and truncates."""
    dtype = BYTE_TYPES.get(dtype, dtype)
    if x.dtype is dtype:
        return x
    if x.constant and x.constant.is_small and x.dtype.is_integer and not x.node.weight:
        return constant(x.constant.numpy().astype(dtype.numpy))
    return op("Cast", x, DstT=dtype)


def widened(name: str, /, *inputs: Any, **attrs: Any) -> Tensor:
    """The op, computed in a wider type if TensorFlow has no kernel for that of its first input."""
    dtype, spec = inputs[0].dtype, op_spec(name)
    attr = spec.inputs[0].type_attr
    if spec.accepts(attr, dtype):
        return op(name, *inputs, **attrs)
    wider = (DType.FLOAT32,) if dtype.is_float else (DType.INT32, DType.INT64)
    wide = next((w for w in wider if w.bits > dtype.bits and spec.accepts(attr, w)), dtype)
    inputs = tuple(
        cast(x, wide) if isinstance(x, Tensor) and arg.type_attr == attr else x for arg, x in zip(spec.inputs, inputs)
    )
    result = op(name, *inputs, **attrs)
    return cast(result, dtype) if spec.outputs[0].type_attr == attr else result


def _has_tensor(*items: Any) -> bool:
    return any(isinstance(item, Tensor) for item in items)


def maximum(a: _Number, b: Any) -> _Number:
    """This and the next two also take plain numbers and arrays, and then compute at once."""
    return op("Maximum", a, b) if _has_tensor(a, b) else _plain(np.maximum(a, b), a, b)  # type: ignore


def minimum(a: _Number, b: Any) -> _Number:
    return op("Minimum", a, b) if _has_tensor(a, b) else _plain(np.minimum(a, b), a, b)  # type: ignore


def where(condition: Any, a: Any, b: Any) -> Any:
    return op("SelectV2", condition, a, b) if _has_tensor(condition, a, b) else _plain(np.where(condition, a, b), a, b)


def _plain(result: Any, *operands: Any) -> Any:
    return result if result.ndim or not all(isinstance(x, int) for x in operands) else int(result)


def clip(x: _Number, low: Any, high: Any) -> _Number:
    return minimum(maximum(x, low), high)


def size(x: Tensor, axis: int) -> Size:
    static = None if x.shape is None else x.shape[axis]
    if not isinstance(static, int):
        return element(shape_of(x), axis)
    current().assumed.append((x, axis % x.rank))
    return static


def sizes(x: Tensor) -> list[Size]:
    return [size(x, axis) for axis in range(x.rank)]


def product(factors: Sequence[Size]) -> Size:
    static = math.prod(factor for factor in factors if isinstance(factor, int))
    dynamic: list[Size] = [factor for factor in factors if isinstance(factor, Tensor)]
    return reduce(mul, dynamic + [static] * (static != 1 or not dynamic))


def shape_of(x: Tensor) -> Tensor:
    if dims.is_static(x.shape):
        current().assumed += [(x, axis) for axis in range(x.rank)]
        return constant(x.shape, DType.INT32)
    return _once(("Shape", x), lambda: op("Shape", x, out_shape=(None if x.shape is None else len(x.shape),)))


def element(vector: Tensor, index: int) -> Size:
    """One entry of an integer vector, as a size."""
    data = vector.known()
    if data is not None:
        if index >= data.size:
            raise ShapeError(f"an operand has {data.size} entries, but needs more than {index}")
        return int(data.flat[index])
    picked = _once(
        ("element", vector, index),
        lambda: op("StridedSlice", flatten(vector), [index], [index + 1], [1], shrink_axis_mask=1, out_shape=()),
    )
    return cast(picked, DType.INT32)


def elements(vector: Tensor, count: int) -> list[Size]:
    return [element(vector, index) for index in range(count)]


def vector(items: Sequence[Size]) -> Tensor:
    """Sizes as an int32 vector."""
    return op("Pack", items, out_shape=(len(items),)) if _has_tensor(*items) else constant(items, DType.INT32)


def static_dims(items: Sequence[Size]) -> tuple[Dim, ...]:
    return tuple(item if isinstance(item, int) and item >= 0 else None for item in items)


def _once(key: Any, make: Callable[[], Tensor]) -> Tensor:
    shared = current().shared
    if key not in shared:
        shared[key] = make()
    return shared[key]


def _rearranged(name: str, x: Tensor, operand: Sequence[int], shape: Shape, view: Callable[[Array], Array]) -> Tensor:
    """A constant's rearrangement is emitted beside it, where a back end can merge the two."""
    source = x.constant
    if source is None or source.steps >= MOST_DEFERRED_STEPS or not dims.is_static(shape):
        return op(name, x, vector(operand), out_shape=shape)
    with x.node.scope.entered():
        result = _once((name, x, *operand), lambda: op(name, x, vector(operand), out_shape=shape))
    result.constant = Constant.derived(source.dtype, shape, view, source)
    result.node.weight = x.node.weight
    return result


def _is_laid_out_weight(x: Tensor) -> bool:
    """Fake-quantized weights, transposed back from the layout that they were rounded in."""
    return (
        x.node.op == "Transpose"
        and x.node.inputs[0].node.op.startswith("FakeQuant")
        and x.node.inputs[0].node.inputs[0].constant is not None
    )


def transpose(x: Tensor, order: Sequence[int]) -> Tensor:
    if _is_laid_out_weight(x) and (earlier := x.node.inputs[1].known()) is not None:
        x, order = x.node.inputs[0], earlier[list(order)].tolist()
    if list(order) == sorted(order):
        return x
    shape = (None,) * len(order) if x.shape is None else tuple(x.shape[axis] for axis in order)
    return _rearranged("Transpose", x, order, shape, lambda array: array.transpose(order))


def reshape(x: Tensor, target: Sequence[Size]) -> Tensor:
    """One of the sizes may be -1."""
    shape = list(static_dims(target))
    fixed = [item for item in target if isinstance(item, int)]
    if len(fixed) < len(target):
        return op("Reshape", x, vector(target), out_shape=tuple(shape))
    if -1 in fixed and x.shape is not None:
        shape[fixed.index(-1)] = dims.divide(dims.product(x.shape), -math.prod(fixed))
    if x.shape == tuple(shape):
        return x
    return _rearranged("Reshape", x, fixed, tuple(shape), lambda array: array.reshape(fixed))


def flatten(x: Tensor) -> Tensor:
    return reshape(x, [-1])


def scalar(x: Tensor) -> Tensor:
    """TFLite takes a tensor of one element wherever TensorFlow insists on rank 0."""
    if x.shape is not None and dims.conflict(dims.product(x.shape), 1):
        raise ShapeError(f"an operand of shape {dims.format_shape(x.shape)} must hold one element")
    return reshape(x, [])


def expand_dims(x: Tensor, axis: int) -> Tensor:
    if x.shape is None:
        return op("ExpandDims", x, axis)
    axis %= len(x.shape) + 1
    return op("ExpandDims", x, axis, out_shape=(*x.shape[:axis], 1, *x.shape[axis:]))


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    if len(parts) == 1:
        return parts[0]
    shapes = [part.shape for part in parts if part.shape is not None]
    if len(shapes) < len(parts):
        return op("ConcatV2", parts, axis)
    shape = list(shapes[0])
    shape[axis] = reduce(dims.add, (each[axis] for each in shapes))
    return op("ConcatV2", parts, axis, out_shape=tuple(shape))


def slice_(x: Tensor, begin: Sequence[Size], lengths: Sequence[Size]) -> Tensor:
    """A length of -1 runs to the end of its axis."""
    extents = x.shape or (None,) * len(begin)
    shape = tuple(
        dims.subtract(extent, start) if length == -1 else static
        for extent, start, length, static in zip(extents, static_dims(begin), lengths, static_dims(lengths))
    )
    if shape == x.shape and None not in shape:
        return x
    return op("Slice", x, vector(begin), vector(lengths), out_shape=shape)


def pad(x: Tensor, margins: Sequence[tuple[Size, Size]], fill: Any = None) -> Tensor:
    flat = [margin for pair in margins for margin in pair]
    if all(margin == 0 for margin in flat):
        return x
    grown = (reduce(dims.add, static_dims(pair)) for pair in margins)
    shape = tuple(map(dims.add, x.shape or (None,) * len(margins), grown))
    table = reshape(vector(flat), [len(margins), 2])
    return op("Pad", x, table, out_shape=shape) if fill is None else op("PadV2", x, table, fill, out_shape=shape)


def gather(table: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    if table.shape is None or indices.shape is None:
        return op("GatherV2", table, indices, axis)
    axis %= len(table.shape)
    return op("GatherV2", table, indices, axis, out_shape=table.shape[:axis] + indices.shape + table.shape[axis + 1 :])


def reduction(name: str, x: Tensor, axes: Sequence[int], *, keep_dims: bool = False) -> Tensor:
    shape = None
    if x.shape is not None:
        reduced = {axis % len(x.shape) for axis in axes}
        shape = tuple(1 if i in reduced else n for i, n in enumerate(x.shape) if keep_dims or i not in reduced)
    return shaped(widened(name, x, vector(axes), keep_dims=keep_dims), shape)


def matmul(a: Tensor, b: Tensor, *, transpose_b: bool = False) -> Tensor:
    """Of two matrices. A constant `b` is transposed now."""
    if transpose_b and (b.constant or _is_laid_out_weight(b)):
        b, transpose_b = transpose(b, (1, 0)), False
    shape = (a.shape[0] if a.shape else None, b.shape[0 if transpose_b else 1] if b.shape else None)
    return op("MatMul", a, b, transpose_a=False, transpose_b=transpose_b, out_shape=shape)


def arange(count: Size) -> Tensor:
    """0 to `count`, as int32."""
    return op("Range", 0, count, 1, out_shape=static_dims([count]))


def fill(target: Sequence[Size], value: Any, dtype: DType) -> Tensor:
    return op("Fill", vector(target), constant(value, dtype), out_shape=static_dims(target))
