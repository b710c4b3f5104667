"""What rounding does to sums on extreme inputs, beyond what it does on noise.

Huge terms can cancel, and a clamp may leave only the small sums. And on a flat input, such as zeros after a bias, every
term is rounded in the same direction, so LiteRT's own mean drifts with the number of terms.
"""

import math
from collections.abc import Mapping

import numpy as np

from tflite2tf.comparison.magnitudes import unmasked_peak
from tflite2tf.ir import Array, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Axes

_CANCELLING = 2.0**-19  # 16 last bits of the largest number
_DRIFT_PER_TERM = 2.0**-25
_NORMALIZATIONS = ("LayerNormalization", "InstanceNormalization", "GroupNormalization")


def sum_rounding(value: Value, want: Array, reference: Mapping[Value, Array]) -> float:
    """Returns the error that the operators between the nearest of LiteRT's tensors and this one may have."""
    nodes = [value.producer] if value.producer else []
    known: list[Array] = []
    for node in nodes:
        known += [reference[operand] for operand in node.operands if operand in reference]
        earlier = (operand.producer for operand in node.operands if operand not in reference and not operand.constant)
        nodes += [each for each in dict.fromkeys(earlier) if each and each not in nodes]
    largest = max(map(_largest, (want, *known)))
    error = _CANCELLING * largest
    for node in nodes:
        if node.op in _NORMALIZATIONS:
            error += _normalization_error(node, reference.get(node.input(0)), want, largest)
        elif traits_of(node).axes is Axes.REDUCING or node.op == "AVERAGE_POOL_2D":
            terms = max((array.size for array in known), default=0) / max(want.size, 1)
            error += _DRIFT_PER_TERM * terms * largest
    return error


def _largest(array: Array) -> float:
    return unmasked_peak(array) if array.dtype.kind in "fc" else 0


def _normalization_error(node: Node, operand: Array | None, want: Array, largest: float) -> float:
    """Returns the drift of the variance, and that of the mean over a deviation as small as the epsilon's root."""
    if operand is None or not operand.size:
        terms = want.size
        amplification = largest / math.sqrt(node.options.epsilon or 1)
    else:
        axes = getattr(node.options, "axes", tuple(range(1, operand.ndim - 1)))
        channels = operand.shape[-1] // node.options.groups if node.op == "GroupNormalization" else 1
        terms = channels * math.prod(operand.shape[axis] for axis in axes)
        deviations = np.sqrt(operand.var(axes, np.float64) + node.options.epsilon)
        amplification = float(np.max(np.abs(operand.mean(axes, np.float64)) / np.maximum(deviations, 1e-30)))
    scale = node.optional_input(1)
    gain = _largest(scale.constant.numpy()) if scale and scale.constant else 1
    return _DRIFT_PER_TERM * terms * (amplification * gain + _largest(want))
