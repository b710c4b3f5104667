"""A weighted sum of two 8-bit operands in float64, which takes a third of the time of LiteRT's fixed-point steps."""

from collections.abc import Callable

import numpy as np

from tflite2tf.ir import Array, DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.quantized.codes import activation_range
from tflite2tf.lowering.quantized.requantization import floor_to_codes

_MARGIN = 2.0**-45  # of the largest term: far beyond float64's errors, in whatever order the terms are added


def as_linear_form(
    node: Node, x: Tensor, y: Tensor, slopes: tuple[float, float], exact: Callable[[Array, Array], Array]
) -> Tensor | None:
    """`floor(x * slopes[0] + y * slopes[1] + offset)`, if one offset makes that `exact` for every pair of codes."""
    a, b = (np.arange(256, dtype=np.int64) + operand.dtype.limits[0] for operand in (x, y))
    wanted, (low, high) = exact(a[:, None], b), activation_range(node)
    gaps = wanted - (a[:, None] * slopes[0] + b * slopes[1])
    # The clamp forgives a sum that is too small for the lowest code, or too large for the highest.
    least, most = gaps[wanted > low].max(initial=-np.inf), gaps[wanted < high].min(initial=np.inf) + 1
    if not _MARGIN * 512 * (1 + abs(slopes[0]) + abs(slopes[1])) < most - least < np.inf:
        return None
    total = emit.cast(x, DType.FLOAT64) * slopes[0] + emit.cast(y, DType.FLOAT64) * slopes[1]
    return floor_to_codes(node, total + float(least + most) / 2)
