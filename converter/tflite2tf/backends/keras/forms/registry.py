"""Which function is the native form of which operator.

A form is asked only about an operator whose results are float32. It returns their code, or declines with None, and the
operator is then lowered.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tflite2tf.backends.keras.builder import ModelBuilder
from tflite2tf.codegen.expressions import Code
from tflite2tf.ir import Node
from tflite2tf.ops.families import Registry

Form: TypeAlias = Callable[[ModelBuilder, Node], Code | Sequence[Code] | None]

_FAMILIES = (
    "activations",
    "products",
    "images",
    "shapes",
    "normalization",
    "recurrent",
    "svdf",
    "detection",
    "decoders",
)
FORMS = Registry[Form]([f"{__package__}.{family}" for family in _FAMILIES], [])


def form_of(operators: str) -> Callable[[Form], Form]:
    def register(form: Form) -> Form:
        for operator in operators.split():
            FORMS.add(operator, form)
        return form

    return register
