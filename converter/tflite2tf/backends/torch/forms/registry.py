"""Which function is the native form of which operator.

A form is asked only about an operator whose results are float32. It returns their code, which may be `Held`, or it
declines with None, and the operator is then lowered.
"""

from collections.abc import Callable
from typing import TypeAlias

from tflite2tf.backends.torch.builder import ModuleBuilder
from tflite2tf.backends.torch.translator import Held
from tflite2tf.codegen.expressions import Code
from tflite2tf.ir import Node
from tflite2tf.ops.families import Registry

Result: TypeAlias = Code | Held
Form: TypeAlias = Callable[[ModuleBuilder, Node], Result | list[Result] | None]

FORMS = Registry[Form]([], ["tflite2tf.backends.torch.forms"])


def form_of(operators: str) -> Callable[[Form], Form]:
    def register(form: Form) -> Form:
        for operator in operators.split():
            FORMS.add(operator, form)
        return form

    return register
