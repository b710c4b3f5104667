"""Element types."""

from __future__ import annotations

from enum import Enum
from functools import cache
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]


class DType(str, Enum):
    """TFLite's tensor types, under the schema's names."""

    BOOL = "bool"
    INT2 = "int2"
    INT4 = "int4"
    INT8 = "int8"
    INT16 = "int16"
    INT32 = "int32"
    INT64 = "int64"
    UINT4 = "uint4"
    UINT8 = "uint8"
    UINT16 = "uint16"
    UINT32 = "uint32"
    UINT64 = "uint64"
    FLOAT8_E4M3FN = "float8_e4m3fn"
    FLOAT8_E5M2 = "float8_e5m2"
    BFLOAT16 = "bfloat16"
    FLOAT16 = "float16"
    FLOAT32 = "float32"
    FLOAT64 = "float64"
    COMPLEX64 = "complex64"
    COMPLEX128 = "complex128"
    STRING = "string"
    RESOURCE = "resource"
    VARIANT = "variant"

    def __str__(self) -> str:
        return self.value

    @staticmethod
    def of(array: Array) -> DType:
        return _from_numpy(array.dtype)

    @property
    def numpy(self) -> np.dtype[Any]:
        """How arrays hold this type: a byte for each sub-byte value, and `bytes` objects for strings."""
        return _to_numpy(self)

    @property
    def bits(self) -> int:
        return _SUB_BYTE_BITS.get(self) or 8 * self.numpy.itemsize

    @property
    def is_float(self) -> bool:
        return "float" in self

    @property
    def is_integer(self) -> bool:
        return "int" in self

    @property
    def is_handle(self) -> bool:
        """Whether it points to a variable, a table or a list, and holds no data itself."""
        return self in (DType.RESOURCE, DType.VARIANT)

    @property
    def limits(self) -> tuple[int, int]:
        """The least and greatest value of an integer type."""
        low = 0 if self.startswith("u") else -(1 << self.bits - 1)
        return low, low + (1 << self.bits) - 1


_SUB_BYTE_BITS = {DType.INT2: 2, DType.INT4: 4, DType.UINT4: 4}


@cache
def _to_numpy(dtype: DType) -> np.dtype[Any]:
    if dtype in _SUB_BYTE_BITS:
        return np.dtype(np.uint8 if dtype is DType.UINT4 else np.int8)
    if dtype in (DType.STRING, DType.RESOURCE, DType.VARIANT):
        return np.dtype(object)
    if dtype in (DType.BFLOAT16, DType.FLOAT8_E4M3FN, DType.FLOAT8_E5M2):
        import ml_dtypes  # noqa: F401  It teaches NumPy these names, but is slow to load.
    return np.dtype(str(dtype))


@cache
def _from_numpy(dtype: np.dtype[Any]) -> DType:
    return DType.STRING if dtype.kind in "OSU" else DType(dtype.name)
