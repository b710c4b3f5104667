"""Keeps numbers in float32 where Keras would round them to the user's `floatx` each time the model runs.

Most operations give a plain number the type of the tensor beside it. On PyTorch, a few do not.
"""

import numpy as np

from tflite2tf.backends.keras.body import Body
from tflite2tf.backends.keras.code import Code, Items, Number, call, ops

_ROUNDING = {
    *(f"ops.{name}" for name in "arange clip equal greater greater_equal less less_equal not_equal where".split()),
    "keras.quantizers.fake_quant_with_min_max_vars",
}


def keep_numbers_exact(body: Body, is_saved: bool) -> None:
    """`is_saved` is for a `.keras` file, which keeps the type of a tensor, but not that of a NumPy number."""
    for statement in body.statements:
        statement.code = _exact(statement.code, is_saved)
        if statement.block:
            keep_numbers_exact(statement.block, is_saved)


def _exact(code: Code, is_saved: bool) -> Code:
    if not code.parts:
        return code
    code.parts = [_exact(part, is_saved) for part in code.parts]
    function = code.parts[0].pattern if isinstance(code, Items) else ""
    if function not in _ROUNDING or not any(map(_would_round, code.parts)):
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
    return ops("convert_to_tensor", number, "float32") if is_saved else call("np.float32", number)
