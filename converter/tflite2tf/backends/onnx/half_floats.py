"""Weights that the file has as float16 are stored so again, before a Cast that runtimes compute when they load it."""

import numpy as np

from tflite2tf.ir import Constant, DType, Model

_LEAST_WEIGHTS = 256  # for the bytes that are saved to outweigh a Cast and its names


def had_float16(model: Model) -> bool:
    """Tells whether any constant is made of a float16 one. Passes have folded the operators that widened them."""
    pending: list[Constant] = [node.options for node in model.nodes() if node.op == "Const"]
    seen = set(pending)
    for constant in pending:
        if constant.dtype is DType.FLOAT16:
            return True
        sources = set(constant.derivation.sources if constant.derivation else ()) - seen
        seen |= sources
        pending += sources
    return False


def as_float16(constant: Constant) -> Constant | None:
    """Returns the same numbers as float16, or None if that would change one, or save nothing."""
    if constant.dtype is not DType.FLOAT32 or constant.size < _LEAST_WEIGHTS:
        return None
    data = constant.numpy()
    with np.errstate(all="ignore"):
        if not np.array_equal(data.astype(np.float16), data):
            return None
    return Constant.derived(DType.FLOAT16, constant.shape, lambda wide: wide.astype(np.float16), constant)
