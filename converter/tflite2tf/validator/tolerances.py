"""How far apart two tensors may be, and which measure of `comparison` is held against that."""

import math
from collections.abc import Container, Mapping
from typing import NamedTuple

import numpy as np

from tflite2tf.comparison.gaps import differs_in_non_finite, distribution_gap, float_gap, integer_gap, mismatch
from tflite2tf.comparison.magnitudes import ordinary_peak, peak, unmasked_peak
from tflite2tf.containers.mapping import release_pages_of
from tflite2tf.ir import Array, DType, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Axes, Values
from tflite2tf.quantization.ranges import real_range
from tflite2tf.validator.float_references import FloatResult
from tflite2tf.validator.results import OF_RANGE, STEPS, Difference
from tflite2tf.validator.rounding_noise import (
    SIGMAS,
    dynamic_range_noise,
    input_rounding_effects,
    weight_noise,
    zero_rows,
)
from tflite2tf.validator.spans import only_copies
from tflite2tf.validator.sum_rounding import sum_rounding

FLOAT_TOLERANCE = 1e-4
_HALF_A_STEP = 0.51  # and a little, for the rounding of floats
# A dequantized operator is compared with an integer kernel. Most round their result twice, by half a step each.
_ROUNDING_STEPS = 1.01
# Some also approximate their function, or round on the way. Their error is in steps of an 8-bit output.
_APPROXIMATING_STEPS = 2.01
_WIDE_APPROXIMATION = 2**-9  # of a 16-bit range: those kernels interpolate in tables of 512 entries
_LEAST_RANGE = 1e-30  # runtimes differ in whether they flush denormals to zero
_LAST_BIT = 2.0**-23
_CHANCE_GAP = 3.9  # over the root of their size; two samples are further apart less than once in a million times
_OTHER_NON_FINITE = Difference(math.inf, 0, "", "has infinities or NaNs in other places")


class Rewrites(NamedTuple):
    """The roundings that the user asked for, or asked to be rid of, which widen an operator's tolerance."""

    quantized_nodes: Mapping[Value, Node]  # in a dequantized model, the main original node behind each value
    weight_rounding: float  # the relative error of storing the parameters in a narrower type
    parameters: Container[Value]
    has_extreme_inputs: bool = False  # see `sum_rounding`


NO_REWRITES = Rewrites({}, 0, ())


def difference(
    value: Value, want: Array, got: Array, reference: Mapping[Value, Array], rewrites: Rewrites
) -> Difference:
    """Returns the error and its tolerance. `reference` has LiteRT's tensors for the same call."""
    if problem := mismatch(want, got):
        return Difference(math.inf, 0, "", problem)
    node = value.producer
    if node is not None and traits_of(node).values is Values.RANDOM:
        if not want.size:
            return Difference(0, 0, "in distribution")
        return Difference(distribution_gap(want, got), _CHANCE_GAP / math.sqrt(want.size), "in distribution")
    if node is not None and node.custom_code == "TFLite_Detection_PostProcess":
        want, got = (_valid_detections(node, array, reference) for array in (want, got))
    if want.dtype.kind in "OSb":
        return Difference(float(np.count_nonzero(want != got)), 0, "elements")
    if want.dtype.kind in "iu":
        return Difference(integer_gap(want, got), _integer_tolerance(value, DType.of(want), rewrites), STEPS)
    found = _float_difference(value, want, got, reference, rewrites)
    if found.is_within_tolerance:
        return found
    return _difference_with_zero_rows_apart(value, want, got, reference, rewrites) or found


def float_reference_difference(
    value: Value, result: FloatResult, got: Array, reference: Mapping[Value, Array], rewrites: Rewrites
) -> Difference:
    """Returns the difference from a float reference, which rounds to no steps."""
    want, slack = result
    low, high, step = real_range(value)
    if value.quantization is not None and value.is_quantized and DType.of(got) is value.dtype:
        got = value.quantization.dequantize(got)
        slack += _HALF_A_STEP * step
    if mismatch(want, got) or want.dtype.kind != "f":
        return difference(value, want, got, reference, NO_REWRITES)
    if differs_in_non_finite(want, got):
        return _OTHER_NON_FINITE
    want, got = want.clip(low, high), got.clip(low, high)
    scale, allowed = _range_and_tolerance(value, want, reference, rewrites)
    if _is_fake_quantized(value):
        slack += _HALF_A_STEP * step
    return Difference(float_gap(want, got, scale) / scale, (allowed + slack) / scale, OF_RANGE)


def difference_without_input_rounding(
    value: Value, got: Array, reference: Mapping[Value, Array], rewrites: Rewrites
) -> Difference | None:
    """Returns the difference of a dynamic-range layer that LiteRT's rounding of these very inputs explains, or None.

    The usual tolerance takes the errors of that rounding for independent. Beside an outlier, most of a row is rounded
    to zero, and trained weights add those errors up. What is left after them is held to a sixth of that tolerance.
    """
    original, want = rewrites.quantized_nodes.get(value), reference[value]
    if original is None or mismatch(want, got) or want.dtype.kind != "f":
        return None
    for effect in input_rounding_effects(original, reference):
        if effect.size != want.size:
            return None
        unrounded = want - effect.reshape(want.shape)
        # A fused activation may have cut off any part of the effect.
        nearest = np.clip(got, np.minimum(want, unrounded), np.maximum(want, unrounded))
        found = _float_difference(value, nearest, got, reference, rewrites)
        if found.error <= found.tolerance / SIGMAS:
            return found
    return None


def _difference_with_zero_rows_apart(
    value: Value, want: Array, got: Array, reference: Mapping[Value, Array], rewrites: Rewrites
) -> Difference | None:
    """Returns the difference with `zero_rows` held to their own range, or None if the layer has no such rows."""
    original = rewrites.quantized_nodes.get(value, value.producer)
    rows = zero_rows(original, reference) if original else None
    if rows is None or rows.places.size != want.size:
        return None
    places = rows.places.reshape(want.shape)
    in_those = _float_difference(value, want, np.where(places, got, want), reference, rewrites, rows.range)
    in_others = _float_difference(value, want, np.where(places, want, got), reference, rewrites)
    return in_those.worse(in_others)


def _valid_detections(node: Node, array: Array, reference: Mapping[Value, Array]) -> Array:
    """Returns the rows that LiteRT writes: not those past `num_detections`, nor those past a box's last class."""
    counts, options = reference.get(node.outputs[3]), node.options
    if counts is None or array.ndim < 2:
        return array
    rows_per_box = 1 if options.use_regular_nms else options.max_classes_per_detection
    boxes, classes = np.divmod(np.arange(array.shape[1]), rows_per_box)
    return np.asarray(array[(boxes < counts[:, None]) & (classes < options.num_classes)])


def _integer_tolerance(value: Value, dtype: DType, rewrites: Rewrites) -> float:
    """Returns no steps, unless the export computes in floats what the original computes in codes."""
    original = rewrites.quantized_nodes.get(value)
    if original is None or not _is_rounded_from_floats(value) or only_copies(original):
        return 0
    return _kernel_steps(original, dtype) + _cancelled_steps(original)


def _is_rounded_from_floats(value: Value) -> bool:
    """Returns whether a QUANTIZE made these codes, or those that they copy, as after a float operator in QDQ."""
    node = value.producer
    while node and only_copies(node) and len(sources := [v for v in node.operands if v.holds_reals]) == 1:
        node = sources[0].producer
    return node is not None and node.op == "QUANTIZE"


def _kernel_steps(original: Node | None, dtype: DType) -> float:
    """Returns how many steps an integer kernel may be from the exact result."""
    if original is None or not traits_of(original).approximates:
        return _ROUNDING_STEPS
    return max(_APPROXIMATING_STEPS, _WIDE_APPROXIMATION * 2**dtype.bits)


def _cancelled_steps(original: Node) -> float:
    """Returns float32's rounding of a sum's terms, in steps. It shows where the sum was calibrated at about zero."""
    ranges = [real_range(value) for value in original.operands]
    largest = max((max(-low, high) for low, high, step in ranges if step), default=0)
    step = real_range(original.output)[2]
    return _LAST_BIT * largest / step if step and traits_of(original).axes is Axes.REDUCING else 0


def _float_difference(
    value: Value, want: Array, got: Array, reference: Mapping[Value, Array], rewrites: Rewrites, least_range: float = 0
) -> Difference:
    if differs_in_non_finite(want, got):
        return _OTHER_NON_FINITE
    scale, allowed = _range_and_tolerance(value, want, reference, rewrites)
    scale, allowed = max(scale, least_range), max(allowed, FLOAT_TOLERANCE * least_range)
    if rewrites.weight_rounding:
        allowed += weight_noise(value, reference, rewrites.parameters, scale) * rewrites.weight_rounding
    original = rewrites.quantized_nodes.get(value)
    if original is not None:
        allowed += dynamic_range_noise(original, reference)
    quantization = value.quantization
    if quantization is None or not quantization.dtype.is_integer or not quantization.scale.max() > 0:
        return Difference(float_gap(want, got, scale) / scale, allowed / scale, OF_RANGE)
    step = float(quantization.scale.max())
    if original is None or not _rounds_once(value, original):
        steps = _kernel_steps(original, quantization.dtype)
        return Difference(float_gap(want, got, scale) / step, allowed / step + steps, STEPS)
    # At the ends of the range, the clamp may have been rounded to a ReLU6 or left out.
    low, high, _ = real_range(value)
    is_at_an_end = (want < low + step / 2) | (want > high - step / 2)
    gaps = np.abs(want.astype(np.float64) - got) / step - 0.5 * is_at_an_end
    return Difference(float(gaps.max(initial=0)), allowed / step + _steps_of_one_rounding(original, step), STEPS)


def _range_and_tolerance(
    value: Value, want: Array, reference: Mapping[Value, Array], rewrites: Rewrites
) -> tuple[float, float]:
    """Returns the size of the ordinary entries, and the error that any float of that size may have."""
    if rewrites.has_extreme_inputs:
        scale = max(unmasked_peak(want), _LEAST_RANGE)
        return scale, FLOAT_TOLERANCE * scale + sum_rounding(value, want, reference)
    # A result near zero still carries the rounding of its operands, so its range counts as a hundredth of theirs.
    operands = _operand_peak(value.producer, reference) if value.producer else 1
    scale = max(ordinary_peak(want, max(0.01 * operands, _LEAST_RANGE)), 0.01 * min(operands, 1), _LEAST_RANGE)
    return scale, FLOAT_TOLERANCE * scale


def _operand_peak(node: Node, reference: Mapping[Value, Array]) -> float:
    """Returns the peak of the float operands; times that of the weights, where they are small."""
    arrays = (reference[operand] for operand in node.operands if operand in reference)
    found = max((ordinary_peak(array) for array in arrays if array.dtype.kind == "f"), default=1)
    product = traits_of(node).product
    weights = node.input(product.weights).constant if product else None
    if not weights or not weights.dtype.is_float:
        return found
    stored = weights.numpy()
    largest = peak(stored)
    release_pages_of(stored)
    return found * min(largest, 1)


def _is_fake_quantized(value: Value) -> bool:
    return value.producer is not None and value.producer.op == "FakeQuantize"


def _rounds_once(value: Value, original: Node) -> bool:
    """Returns whether an 8-bit convolution or product is held against its plain float form, which does not round."""
    is_8_bit = original.output.dtype in (DType.INT8, DType.UINT8)
    return traits_of(original).product is not None and is_8_bit and not _is_fake_quantized(value)


def _steps_of_one_rounding(original: Node, step: float) -> float:
    """Returns half a step, and more for the kernel's first rounding, which is to a unit of its accumulator or finer."""
    scales = [v.quantization.scale.max() for v in original.operands if v.quantization and v.dtype and v.dtype.bits <= 8]
    return _HALF_A_STEP + min(float(math.prod(scales)) / step, 0.5)
