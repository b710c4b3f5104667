"""Native forms: the layer that says an operator. A form may decline with None, and the operator is then lowered."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, TypeAlias

from tflite2tf.backends.keras.code import Code
from tflite2tf.ir import Node

if TYPE_CHECKING:
    from tflite2tf.backends.keras.network import Network

Form: TypeAlias = Callable[["Network", Node], Code | Sequence[Code] | None]
_FORMS: dict[str, Form] = {}
_FAMILIES = ("activations", "products", "images", "shapes", "normalization", "recurrent", "svdf", "detection")


def form_of(operators: str) -> Callable[[Form], Form]:
    """For operators whose results are float32."""

    def register(form: Form) -> Form:
        _FORMS.update(dict.fromkeys(operators.split(), form))
        return form

    return register


def native_form(node: Node) -> Form | None:
    for family in _FAMILIES if not _FORMS else ():
        import_module(f"{__name__}.{family}")
    return _FORMS.get(node.kind)
