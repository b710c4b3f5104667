"""An integer LSTM's activations, as tables over every int16 value. An export holds each table once."""

from collections.abc import Callable
from functools import cache

import numpy as np

from tflite2tf.ir import Array, Constant, DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor, current
from tflite2tf.lowering.quantized import transcendental
from tflite2tf.lowering.quantized.tables import libm

GATE_BITS = 3  # the integer bits of a gate's sums
_LEAST, _MOST = DType.INT16.limits


def logistic(x: Tensor) -> Tensor:
    """These take int16 values as int64, and give fractions of 2**15."""
    return _look_up(x, transcendental.logistic, GATE_BITS)


def tanh(x: Tensor, integer_bits: int = GATE_BITS) -> Tensor:
    return _look_up(x, transcendental.tanh, integer_bits)


def float_logistic(x: Tensor) -> Tensor:
    """This and the next are computed in float32, and truncated."""
    return _look_up(x, _float_logistic, GATE_BITS)


def float_tanh(x: Tensor, integer_bits: int = GATE_BITS) -> Tensor:
    return _look_up(x, _float_tanh, integer_bits)


def _look_up(x: Tensor, function: Callable[[Array, int], Array], integer_bits: int) -> Tensor:
    root, key = current().root, (function, integer_bits)
    if key not in root.shared:
        root.shared[key] = root.constant(_table(function, integer_bits))
    return emit.cast(emit.gather(root.shared[key], x - _LEAST), DType.INT64)


@cache
def _table(function: Callable[[Array, int], Array], integer_bits: int) -> Constant:
    values = function(np.arange(_LEAST, _MOST + 1, dtype=np.int64), integer_bits)
    return Constant.of(np.clip(values, _LEAST, _MOST), DType.INT16)


def _float_logistic(x: Array, integer_bits: int) -> Array:
    return np.array(1 / (1 + libm("exp")(-x / 2 ** (15 - integer_bits))) * 2**15, np.int64)


def _float_tanh(x: Array, integer_bits: int) -> Array:
    return np.array(libm("tanh")(x / 2 ** (15 - integer_bits)) * 2**15, np.int64)
