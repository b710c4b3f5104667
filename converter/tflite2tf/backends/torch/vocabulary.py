"""What PyTorch adds to plain Python expressions: its functions, the methods of its tensors, and its types."""

from collections.abc import Sequence
from typing import Any

from tflite2tf.codegen.expressions import ALL, Call, Code, Name, Subscript, call, operation, shortest_index, subscript
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType
from tflite2tf.lowering.builder.op_specs import BYTE_TYPES

_CASTS = {DType.BOOL: "bool", DType.INT32: "int", DType.INT64: "long", DType.FLOAT16: "half", DType.FLOAT64: "double"}


def torch(name: str, /, *arguments: Any, **keywords: Any) -> Call:
    return call(f"torch.{name}", *arguments, **keywords)


def functional(name: str, /, *arguments: Any, **keywords: Any) -> Call:
    return call(f"F.{name}", *arguments, **keywords)


def attribute(x: Code, name: str) -> Code:
    return Subscript("{}." + name, operation("{}", x).parts)  # which has the parentheses that `x` may need


def method(x: Code, name: str, /, *arguments: Any, **keywords: Any) -> Call:
    return call(attribute(x, name), *arguments, **keywords)


def indexed(x: Code, index: Sequence[Any]) -> Code:
    """Returns `x[index]`, given an entry for each axis."""
    entries = shortest_index(index)
    return subscript(x, *entries) if entries else x


def indexed_along(x: Code, axis: int, entry: Any) -> Code:
    """Returns a tensor that is indexed on one axis, which may count from the end."""
    if axis < 0:
        return subscript(x, ..., entry, *[ALL] * (-1 - axis))
    return subscript(x, *[ALL] * axis, entry)


def permute(x: Code, order: Sequence[int]) -> Code:
    moved = [axis for axis, source in enumerate(order) if axis != source]
    if not moved:
        return x
    return method(x, "transpose", *moved) if len(moved) == 2 else method(x, "permute", *order)


def one_or_tuple(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else tuple(items)


def type_name(dtype: DType | None) -> str:
    """Returns what PyTorch calls the type that holds this one."""
    if dtype is None or dtype is DType.STRING or dtype.is_handle:
        raise UnsupportedError(f"PyTorch has no tensors of {dtype}")
    return str(BYTE_TYPES.get(dtype, dtype))


def torch_type(dtype: DType) -> Name:
    return Name(f"torch.{type_name(dtype)}")


def cast(x: Code, dtype: DType) -> Code:
    """Returns a cast to just this type. For the model's own floats, which `half()` changes, see `Translator.cast`."""
    if dtype is DType.FLOAT32:
        return method(x, "float")
    return method(x, _CASTS[dtype]) if dtype in _CASTS else method(x, "to", torch_type(dtype))
