"""The inputs and outputs of an export, as users are told of them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from tflite2tf.ir import Model, Quantization, Shape, Value


class TensorInfo(NamedTuple):
    """An input or output of an export."""

    tensor: str  # its name in the export: `node:0` in TensorFlow
    dtype: str
    shape: tuple[int | None, ...] | None
    scale: float | list[float] | None = None  # as the .tflite has them, also where the export is dequantized
    zero_point: int | list[int] | None = None

    @staticmethod
    def of(tensor: str, dtype: str, shape: Shape, quantization: Quantization | None) -> TensorInfo:
        sizes = None if shape is None else tuple(size if isinstance(size, int) else None for size in shape)
        if quantization is None:
            return TensorInfo(tensor, dtype, sizes)
        scale, zero_point = quantization.scale.ravel().tolist(), quantization.zero_point.ravel().tolist()
        return TensorInfo(
            tensor, dtype, sizes, *((scale[0], zero_point[0]) if len(scale) == 1 else (scale, zero_point))
        )


class SignatureInfo(NamedTuple):
    inputs: dict[str, TensorInfo]
    outputs: dict[str, TensorInfo]


def signatures_as_dict(signatures: Mapping[str, SignatureInfo]) -> dict[str, Any]:
    """Returns them as JSON has them."""
    return {
        key: {side: {name: info._asdict() for name, info in infos.items()} for side, infos in ends._asdict().items()}
        for key, ends in signatures.items()
    }


def quantization_of(value: Value | None) -> Quantization | None:
    """Returns the quantization of codes, or of floats that were codes."""
    return value.quantization if value and value.quantization and value.quantization.dtype.is_integer else None


def model_signatures(model: Model) -> dict[str, SignatureInfo]:
    """State that the caller carries comes last on both sides."""

    def infos(values: Mapping[str, Value]) -> dict[str, TensorInfo]:
        return {name: TensorInfo.of(v.name, str(v.dtype), v.shape, quantization_of(v)) for name, v in values.items()}

    return {
        key: SignatureInfo(infos(s.inputs | s.state_inputs), infos(s.outputs | s.state_outputs))
        for key, s in model.signatures.items()
    }
