"""Types, constants and attributes as ONNX's messages."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from onnx import TensorProto, TypeProto, helper

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Constant, DType, Shape, Symbol

_RENAMED = {"FLOAT32": "FLOAT", "FLOAT64": "DOUBLE", "FLOAT8_E4M3FN": "FLOAT8E4M3FN", "FLOAT8_E5M2": "FLOAT8E5M2"}


@cache
def type_code(dtype: DType) -> int:
    name = _RENAMED.get(dtype.name, dtype.name)
    if name not in TensorProto.DataType.keys():  # noqa: SIM118  It is no dict.
        raise UnsupportedError(f"ONNX has no {dtype} tensors")
    return int(TensorProto.DataType.Value(name))


@cache
def dtype_of(code: int) -> DType:
    return next(dtype for dtype in DType if _RENAMED.get(dtype.name, dtype.name) == TensorProto.DataType.Name(code))


def type_name(dtype: DType) -> str:
    """As the schemas of operators spell it."""
    return f"tensor({_RENAMED.get(dtype.name, dtype.name).lower()})"


def type_proto(dtype: DType, shape: Shape) -> TypeProto:
    sizes = None if shape is None else [str(size) if isinstance(size, Symbol) else size for size in shape]
    return helper.make_tensor_type_proto(type_code(dtype), sizes)


def attribute_value(value: Any) -> Any:
    if isinstance(value, DType):
        return type_code(value)
    return int(value) if isinstance(value, bool) else value


def stored_bytes(constant: Constant, dtype: DType) -> bytes:
    """Two 4-bit values share a byte, the first in its low half."""
    data = constant.numpy()
    if dtype.bits >= 8:
        return data.tobytes()
    nibbles = np.pad(data.ravel().view(np.uint8) & 15, (0, data.size % 2))
    return bytes(nibbles[0::2] | nibbles[1::2] << 4)


def fill_tensor(tensor: TensorProto, constant: Constant, dtype: DType) -> TensorProto:
    describe_tensor(tensor, constant.shape, dtype)
    return fill_data(tensor, constant, dtype)


def fill_data(tensor: TensorProto, constant: Constant, dtype: DType) -> TensorProto:
    if dtype is DType.STRING:
        tensor.string_data.extend(constant.numpy().flat)
    else:
        tensor.raw_data = stored_bytes(constant, dtype)
    return tensor


def describe_tensor(tensor: TensorProto, shape: Sequence[int], dtype: DType) -> None:
    tensor.data_type = type_code(dtype)
    tensor.dims.extend(shape)
