"""Keeps numbers in float32 where Keras would round them to the user's `floatx` each time the model runs.

Most operations give a plain number the type of the tensor beside it. On PyTorch, a few do not.
"""

import numpy as np

from tflite2tf.backends.keras.vocabulary import ops
from tflite2tf.codegen.expressions import Call, Code, Number, call
from tflite2tf.codegen.statements import Body

_ROUNDING_FUNCTIONS = {
    *(f"ops.{name}" for name in "arange clip equal greater greater_equal less less_equal not_equal where".split()),
    "keras.quantizers.fake_quant_with_min_max_vars",
}


def keep_numbers_exact(body: Body, is_saved: bool) -> None:
    """Gives a type to each number that needs one. `is_saved` says that the model becomes a `.keras` file."""
    for statement in body.statements:
        statement.code = _exact(statement.code, is_saved)
        if statement.block:
            keep_numbers_exact(statement.block, is_saved)


def _exact(code: Code, is_saved: bool) -> Code:
    if not code.parts:
        return code
    code.parts = [_exact(part, is_saved) for part in code.parts]
    function = code.function.pattern if isinstance(code, Call) else None
    if function not in _ROUNDING_FUNCTIONS or not any(map(_would_round, code.parts)):
        return code
    if function == "ops.clip":  # its bounds are settings, which Keras can only save as plain numbers
        return call("clamp", *code.parts[1:])
    code.parts = [_typed(part, is_saved) if _would_round(part) else part for part in code.parts]
    return code


def _would_round(code: Code) -> bool:
    if not isinstance(code, Number):
        return False
    with np.errstate(over="ignore"):
        return bool(np.float16(code.value) != code.value)


def _typed(number: Code, is_saved: bool) -> Code:
    if is_saved:  # a `.keras` file keeps the type of a tensor, but not that of a NumPy number
        return ops("convert_to_tensor", number, "float32")
    return call("np.float32", number)
