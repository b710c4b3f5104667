"""Estimates of how far a rounding of many numbers at once moves an operator's result."""

import math
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tflite2tf.comparison.magnitudes import ordinary_peak, peak
from tflite2tf.ir import Array, DType, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.quant_spec import quant_spec_of
from tflite2tf.validator.spans import only_copies

SIGMAS = 6  # standard deviations of a sum of rounding errors


class ZeroRows(NamedTuple):
    places: Array  # for each element of the flat result, whether it comes from a row of zeros
    range: float  # of the sums that cancel there


def dynamic_range_noise(original: Node, reference: Mapping[Value, Array]) -> float:
    """Returns the effect of a hybrid kernel's rounding of its input.

    That has 255 levels; or 15, at a step of up to twice their own.
    """
    product = traits_of(original).product
    if product is None or original.output.is_quantized:
        return 0
    weights = _real_weights(original.input(product.weights), reference)
    if weights is None:
        return 0
    step = _original_peak(original.input(product.input), reference) / (3.5 if quant_spec_of(original) else 127)
    return SIGMAS * _largest_norm(original, weights) * step / math.sqrt(12)


def input_rounding_effects(original: Node, reference: Mapping[Value, Array]) -> Iterator[Array]:
    """Yields what a hybrid dense layer's rounding of its input adds to each sum, for each way that kernels round."""
    rows = _hybrid_rows(original, reference)
    weights = None if rows is None else _real_weights(original.input(1), reference)
    if rows is None or weights is None:
        return
    low, high = rows.min(1, keepdims=True, initial=0), rows.max(1, keepdims=True, initial=0)
    for step in (np.maximum(-low, high) / 127, (high - low) / 255):
        codes = np.round(np.divide(rows, step, out=np.zeros_like(rows), where=step > 0))
        yield (codes * step - rows) @ weights.T


def zero_rows(original: Node, reference: Mapping[Value, Array]) -> ZeroRows | None:
    """Returns the results that a layer with weights in blocks makes of rows of zeros, or None if there are none.

    XNNPACK codes such a row with a step of 1. On some processors it sums the codes in floats, a block at a time, and
    then takes their zero point out. That leaves the rounding of those sums, where other kernels give zero.
    """
    rows = _hybrid_rows(original, reference)
    if rows is None:
        return None
    quantization = original.input(1).quantization
    if quantization is None or not quantization.block_shape or quantization.has_nd_blocks:
        return None
    is_zero = ~rows.any(axis=1)
    if not is_zero.any():
        return None
    weights = _real_weights(original.input(1), reference)
    if weights is None:
        return None
    blocks = weights.shape[1] / quantization.block_shape[1]
    largest_sum = peak(weights.cumsum(axis=1))
    return ZeroRows(np.repeat(is_zero, len(weights)), math.sqrt(blocks) * largest_sum)


def _hybrid_rows(original: Node, reference: Mapping[Value, Array]) -> Array | None:
    """Returns LiteRT's input of a dense layer that rounds it to 8 bits, as a matrix. For another operator, None."""
    if original.op != "FULLY_CONNECTED" or original.input(0).is_quantized or quant_spec_of(original):
        return None
    weights = original.input(1)
    depth = weights.shape[-1] if weights.quantization and weights.shape else None
    if not isinstance(depth, int) or not depth:
        return None
    inputs = _original_arrays(original.input(0), reference)
    if len(inputs) != 1 or inputs[0].size % depth:
        return None
    return inputs[0].reshape(-1, depth)


def _real_weights(weights: Value, reference: Mapping[Value, Array]) -> Array | None:
    """Returns what the original's quantized weights stand for, be they stored, fed or computed."""
    data = weights.constant.numpy() if weights.constant else next(iter(_original_arrays(weights, reference)), None)
    if data is None or weights.quantization is None:
        return None
    return data if data.dtype.kind == "f" else weights.quantization.dequantize(data)


def _original_arrays(tensor: Value, reference: Mapping[Value, Array]) -> list[Array]:
    """Returns LiteRT's arrays for the export's values that come from this tensor of the original."""
    if tensor.origin is None:
        return []
    place = tensor.origin.subgraph, tensor.origin.tensor
    return [
        x for value, x in reference.items() if value.origin and (value.origin.subgraph, value.origin.tensor) == place
    ]


def _original_peak(tensor: Value, reference: Mapping[Value, Array]) -> float:
    """Returns the peak of a tensor of the original; or if the export lacks it, of the one whose values it has."""
    found = _original_arrays(tensor, reference)
    node = tensor.producer
    if not found and node and node.operands and (node.op in ("DEQUANTIZE", "QUANTIZE") or only_copies(node)):
        return max((_original_peak(value, reference) for value in node.operands if value.holds_reals), default=0)
    return max(map(peak, found), default=0)


def weight_noise(value: Value, reference: Mapping[Value, Array], parameters: Container[Value], scale: float) -> float:
    """Returns the effect of rounding the parameters between the nearest pinned tensors and this one.

    It is for a relative error of 1. `scale` stands in for the size of operands that are not known.
    """
    noise = 0.0
    pending = [value.producer] if value.producer else []
    for node in pending:
        known = [reference[v] for v in node.operands if v in reference and v.dtype is DType.FLOAT32]
        largest = max(map(ordinary_peak, known), default=scale)
        for index, operand in enumerate(node.inputs):
            if operand is None:
                continue
            if operand.constant is not None and operand in parameters:
                norm = _largest_norm(node, operand.constant.numpy())
                noise += SIGMAS / math.sqrt(3) * norm * _gain(node, index, largest)
            elif operand not in reference and operand.producer and operand.producer not in pending:
                pending.append(operand.producer)
    return noise


def _gain(node: Node, operand: int, largest_input: float) -> float:
    """Returns what a parameter is multiplied by. Weights multiply the input, a bias is added, and others do either."""
    product = traits_of(node).product
    if product is None:
        return max(largest_input, 1)
    return 1 if operand == product.bias else largest_input


def _largest_norm(node: Node, weights: Array) -> float:
    """Returns the largest norm of the weights that go into one element of the result."""
    product = traits_of(node).product
    if product is None or weights.ndim < 2:
        return ordinary_peak(weights)
    channels = product.channel_axis_of(node)
    by_channel = np.moveaxis(weights, channels, 0).reshape(weights.shape[channels], -1)
    return float(np.linalg.norm(by_channel, axis=1).max(initial=0))
