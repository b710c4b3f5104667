"""How much noise each operator's own rounding adds to its result."""

from typing import NamedTuple

import numpy as np

from tflite2tf.ir import Array, Node, Quantization
from tflite2tf.quantization.ranges import codes_of
from tflite2tf.quantization.statistics import Moments, Seen
from tflite2tf.quantizer.weights import Rounded


class Cost(NamedTuple):
    tensor: str  # the operator's result, as --keep-float takes it
    operator: str
    error: float  # the noise, as a share of the result; both are standard deviations


def cost_of(node: Node, seen: Seen, quantization: Quantization, weight_noise: float) -> Cost:
    """`weight_noise` is the variance that the rounding of its weights adds. What is clipped does not matter."""
    least, most = quantization.dequantize(np.array(quantization.dtype.limits))
    rows = seen.rows.clip(least, most)
    noise = weight_noise + float(np.mean(np.square(quantization.dequantize(codes_of(rows, quantization)) - rows)))
    size = float(np.var(rows, dtype=np.float64))  # an offset carries no information
    return Cost(node.output.name, node.op, (noise / size) ** 0.5 if size else 0.0)


def cost_of_weights(node: Node, weights: Array, found: Rounded, moments: Moments | None) -> Cost:
    """For a layer whose activations stay float. Without data, it is the error of the weights themselves."""
    noise = float(np.mean(np.square(found.errors(weights))))
    size = float(np.mean(np.square(weights)))
    if moments is not None and moments.products is not None:
        noise = found.variance(weights, moments)
        size = Rounded(np.zeros(1), np.zeros(1)).variance(weights, moments)
    return Cost(node.output.name, node.op, (noise / size) ** 0.5 if size else 0.0)
