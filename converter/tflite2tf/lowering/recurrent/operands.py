"""A recurrent operator's operands, looked up by value, since there are too many to pass by position."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node, Value
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.lowerer import Lowerer
from tflite2tf.lowering.registry import lowers, lowers_quantized, no_exact_lowering
from tflite2tf.lowering.target import Target
from tflite2tf.text.quoting import quoted


class Operands(dict[Value, Tensor]):
    def __init__(self, node: Node, tensors: Sequence[Tensor | None], target: Target) -> None:
        super().__init__((value, tensor) for value, tensor in zip(node.inputs, tensors) if value and tensor)
        self.target = target  # which multiplies them


_Lowering: TypeAlias = Callable[[Node, Operands], Sequence[Tensor]]


def lowers_recurrent(names: str) -> Callable[[_Lowering], _Lowering]:
    """Registers one lowering for float and quantized operands alike."""

    def register(function: _Lowering) -> _Lowering:
        def lowering(lowerer: Lowerer, node: Node, *tensors: Tensor | None) -> Sequence[Tensor]:
            return function(node, Operands(node, tensors, lowerer.target))

        lowers(names, with_lowerer=True)(lowers_quantized(names, with_lowerer=True)(lowering))
        return function

    return register


def require_type(values: Iterable[Value | None], *dtypes: DType) -> None:
    for value in values:
        if value is not None and value.dtype not in dtypes:
            what = f"{quoted(value.name)} as {value.dtype}, where the kernel takes {' or '.join(dtypes)}"
            raise no_exact_lowering(what) if value.is_quantized else UnsupportedError(f"no lowering for {what}")


def fixed_size(weights: Value, axis: int = 0) -> int:
    size = weights.shape[axis] if weights.shape else None
    if not isinstance(size, int) or not size:
        raise UnsupportedError(f"{quoted(weights.name)} must have a fixed shape that is not empty")
    return size
