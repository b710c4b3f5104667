"""The Flex ops whose CPU kernels take each of several types, but not in every combination."""

from typing import Any

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType


def _combinations(text: str) -> set[tuple[DType, ...]]:
    return {tuple(map(DType, entry.split())) for entry in text.split(",")}


_PARTS = _combinations("complex64 float32, complex128 float64")
_PRODUCT_TYPES = "bfloat16 float32 float64 int16 int32 int64 complex64 complex128"
_PRODUCTS = {(DType(name),) * 3 for name in _PRODUCT_TYPES.split()} | _combinations(
    """bfloat16 int8 bfloat16, bfloat16 uint8 bfloat16, int8 bfloat16 bfloat16, uint8 bfloat16 bfloat16,
    int8 int8 int32, int8 uint8 int32, uint8 int8 int32, uint8 uint8 int32"""
)
_REGRESSIONS = _combinations(
    """float32 float32, float64 float64, float16 float16, bfloat16 bfloat16,
    int8 float32, int16 float32, int32 float64, int64 float64"""
)
# The type attrs, and the combinations that have a kernel.
_KERNELS = {
    **dict.fromkeys(["Angle", "Imag", "Real"], (("T", "Tout"), _PARTS)),
    "BatchMatMulV3": (("Ta", "Tb", "Tout"), _PRODUCTS),
    "Complex": (("Tout", "T"), _PARTS),
    "IsotonicRegression": (("T", "output_dtype"), _REGRESSIONS),
    "MaxPool3DGrad": (("T", "TInput"), _combinations("float32 float32, bfloat16 bfloat16")),
}


def require_kernel_for_types(name: str, attrs: dict[str, Any]) -> None:
    if name not in _KERNELS:
        return
    keys, combinations = _KERNELS[name]
    if tuple(attrs[key] for key in keys) not in combinations:
        given = ", ".join(f"{key}={attrs[key]}" for key in keys)
        raise UnsupportedError(f"TensorFlow's {name} has no CPU kernel for {given}")
