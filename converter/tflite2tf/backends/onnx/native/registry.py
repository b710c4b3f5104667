"""Which function writes which float operator. It gets the node and a tensor for each operand, as a lowering does."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.ops.families import Registry

FormFunction: TypeAlias = Callable[..., Tensor | Sequence[Tensor]]
_Function = TypeVar("_Function", bound=FormFunction)


class Form(NamedTuple):
    function: FormFunction
    applies: Callable[[Node], bool]  # where it does not, the operator's lowering serves


_FORMS = Registry[Form]([], ["tflite2tf.backends.onnx.native"])


def writes(names: str, applies: Callable[[Node], bool] = lambda _: True) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        for name in names.split():
            _FORMS.add(name, Form(function, applies))
        return function

    return register


def native_form(node: Node) -> FormFunction | None:
    values = (*node.operands, *node.outputs)
    is_float32 = bool(node.outputs) and all(value.dtype is DType.FLOAT32 for value in node.outputs)
    if not is_float32 or any(value.is_quantized or value.shape is None for value in values):
        return None
    if any(value.dtype and value.dtype.is_float and value.dtype is not DType.FLOAT32 for value in values):
        return None
    form = _FORMS.get(node.kind)
    return form.function if form and form.applies(node) else None
