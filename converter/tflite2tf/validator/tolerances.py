"""How far apart two tensors are, and how far they may be."""

import math
from collections.abc import Container, Mapping
from typing import NamedTuple

import numpy as np

from tflite2tf.analyses.ranges import real_range
from tflite2tf.containers.mapping import release_pages_of
from tflite2tf.ir import Array, DType, Node, Value
from tflite2tf.ir.dims import format_shape
from tflite2tf.ops import traits_of
from tflite2tf.ops.quant_spec import quant_spec_of
from tflite2tf.ops.traits import Axes, Values
from tflite2tf.validator.magnitudes import ordinary_peak, peak, unmasked_peak
from tflite2tf.validator.results import OF_RANGE, STEPS, Difference
from tflite2tf.validator.spans import holds_reals, only_copies
from tflite2tf.validator.sum_rounding import sum_rounding

FLOAT_TOLERANCE = 1e-4
# A dequantized operator is compared with an integer kernel. Most round their result twice, by half a step each.
_ROUNDING_STEPS = 1.01
# Some also approximate their function, or round on the way. Their error is in steps of an 8-bit output.
_APPROXIMATING_STEPS = 2.01
_WIDE_APPROXIMATION = 2**-9  # of a 16-bit range: those kernels interpolate in tables of 512 entries
_LEAST_RANGE = 1e-30  # runtimes differ in whether they flush denormals to zero
_LARGE_RANGE = 1e30  # below it, the difference of two finite floats is finite
_LAST_BIT = 2.0**-23
_SIGMAS = 6  # standard deviations of a sum of rounding errors


class Rewrites(NamedTuple):
    """The roundings that the user asked for, or asked to be rid of, which widen an operator's tolerance."""

    quantized_nodes: Mapping[Value, Node]  # in a dequantized model, the main original node behind each value
    weight_rounding: float  # the relative error of storing the parameters in a narrower type
    parameters: Container[Value]
    has_extreme_inputs: bool = False  # see `sum_rounding`


def difference(
    value: Value, want: Array, got: Array, reference: Mapping[Value, Array], rewrites: Rewrites
) -> Difference:
    """`reference` has LiteRT's tensors for the same call."""
    if want.shape != got.shape or want.dtype != got.dtype:
        described = [f"{DType.of(array)}{format_shape(array.shape)}" for array in (got, want)]
        return Difference(math.inf, 0, "", "is {}, not {}".format(*described))
    node = value.producer
    if node is not None and traits_of(node).values is Values.RANDOM:
        return _distribution_difference(want, got)
    if node is not None and node.custom_code == "TFLite_Detection_PostProcess":
        want, got = (_valid_detections(value, array, reference) for array in (want, got))
    if want.dtype.kind in "OSb":
        return Difference(float(np.count_nonzero(want != got)), 0, "elements")
    if want.dtype.kind in "iu":
        gap = float((np.maximum(want, got) - np.minimum(want, got)).view(f"u{want.itemsize}").max(initial=0))
        original = rewrites.quantized_nodes.get(value)
        if original is None or not _is_rounded_from_floats(value) or only_copies(original):
            return Difference(gap, 0, STEPS)
        return Difference(gap, _allowed_steps(original, DType.of(want)) + _cancelled_steps(original), STEPS)
    return _float_difference(value, want, got, reference, rewrites)


def _cancelled_steps(original: Node) -> float:
    """Returns float32's rounding of a sum's terms, in steps. It shows where the sum was calibrated at about zero."""
    ranges = [real_range(value) for value in original.operands]
    largest = max((max(-low, high) for low, high, step in ranges if step), default=0)
    step = real_range(original.output)[2]
    return _LAST_BIT * largest / step if step and traits_of(original).axes is Axes.REDUCING else 0


def _is_rounded_from_floats(value: Value) -> bool:
    """Whether a QUANTIZE made these codes, or those that they are copies of, as after a float operator in QDQ."""
    node = value.producer
    while node and only_copies(node) and len(sources := [v for v in node.operands if holds_reals(v)]) == 1:
        node = sources[0].producer
    return node is not None and node.op == "QUANTIZE"


def _float_difference(
    value: Value, want: Array, got: Array, reference: Mapping[Value, Array], rewrites: Rewrites
) -> Difference:
    if _differs_in_non_finite(want, got):
        return Difference(math.inf, 0, "", "has infinities or NaNs in other places")
    scale, allowed = _range_and_allowance(value, want, reference, rewrites)
    gap = _gap(want, got, scale)
    original = rewrites.quantized_nodes.get(value)
    allowed += _weight_noise(value, reference, rewrites, scale)
    if original is not None:
        allowed += _dynamic_range_noise(original, reference)
    quantization = value.quantization
    if quantization is None or not quantization.dtype.is_integer or not quantization.scale.max() > 0:
        return Difference(gap / scale, allowed / scale, OF_RANGE)
    step = float(quantization.scale.max())
    if original is not None and _rounds_once(value, original):
        low, high, _ = real_range(value)
        # At the ends of the range, the clamp may have been rounded to a ReLU6 or left out.
        gaps = np.abs(want.astype(np.float64) - got) / step - 0.5 * ((want < low + step / 2) | (want > high - step / 2))
        return Difference(float(gaps.max(initial=0)), allowed / step + _half_a_step(original, step), STEPS)
    return Difference(gap / step, allowed / step + _allowed_steps(original, quantization.dtype), STEPS)


def _differs_in_non_finite(want: Array, got: Array) -> bool:
    finite = np.isfinite(want)
    if finite.all():
        return not np.isfinite(got).all()
    return not np.isfinite(got[finite]).all() or not np.array_equal(want[~finite], got[~finite], equal_nan=True)


def _range_and_allowance(
    value: Value, want: Array, reference: Mapping[Value, Array], rewrites: Rewrites
) -> tuple[float, float]:
    """Returns the size of the ordinary entries, and the error that any float of that size may have."""
    if rewrites.has_extreme_inputs:
        scale = max(unmasked_peak(want), _LEAST_RANGE)
        return scale, FLOAT_TOLERANCE * scale + sum_rounding(value, want, reference)
    # A result near zero still carries the rounding of its operands, so its range counts as a hundredth of theirs.
    operands = _operand_peak(value, reference)
    scale = max(ordinary_peak(want, max(0.01 * operands, _LEAST_RANGE)), 0.01 * min(operands, 1), _LEAST_RANGE)
    return scale, FLOAT_TOLERANCE * scale


def _gap(want: Array, got: Array, scale: float) -> float:
    """Returns the largest error. That of an entry beyond the range counts relative to the entry."""
    if not (finite := np.isfinite(want)).all():
        want, got = want[finite], got[finite]
    if want.dtype == np.float32 and peak(want) <= scale < _LARGE_RANGE:  # as nearly all are, so it is worth being quick
        return peak(want - got)
    want = want.astype(np.complex128 if want.dtype.kind == "c" else np.float64)
    return float((np.abs(want - got) / np.maximum(np.abs(want) / scale, 1)).max(initial=0))


def float_reference_difference(
    value: Value, want: Array, got: Array, slack: float, reference: Mapping[Value, Array], rewrites: Rewrites
) -> Difference:
    """Against a float reference, which rounds to no steps. `slack` is what the options are known to add."""
    if value.quantization is not None and value.is_quantized and DType.of(got) is value.dtype:
        got, slack = value.quantization.dequantize(got), slack + 0.51 * real_range(value)[2]
    if want.shape != got.shape or want.dtype != got.dtype or want.dtype.kind != "f":
        return difference(value, want, got, reference, Rewrites({}, 0, ()))
    if _differs_in_non_finite(want, got):
        return Difference(math.inf, 0, "", "has infinities or NaNs in other places")
    low, high, step = real_range(value)
    want, got = want.clip(low, high), got.clip(low, high)
    scale, allowed = _range_and_allowance(value, want, reference, rewrites)
    gap = _gap(want, got, scale)
    if value.producer is not None and value.producer.op == "FakeQuantize":
        slack += 0.51 * step
    return Difference(gap / scale, (allowed + slack) / scale, OF_RANGE)


def _rounds_once(value: Value, original: Node) -> bool:
    """An 8-bit convolution or product against its plain float form, where only the kernel rounds."""
    is_fake_quantized = value.producer is not None and value.producer.op == "FakeQuantize"
    is_8_bit = original.output.dtype in (DType.INT8, DType.UINT8)
    return traits_of(original).product is not None and is_8_bit and not is_fake_quantized


def _half_a_step(original: Node, step: float) -> float:
    """And a little more for the kernel's first rounding, which is to a unit of its accumulator or finer."""
    scales = [v.quantization.scale.max() for v in original.operands if v.quantization and v.dtype and v.dtype.bits <= 8]
    return 0.51 + min(float(math.prod(scales)) / step, 0.5)


def _operand_peak(value: Value, reference: Mapping[Value, Array]) -> float:
    """Of the float operands; times that of the weights, where they are small."""
    node = value.producer
    arrays = [reference.get(operand) for operand in node.operands] if node else []
    found = max((ordinary_peak(array) for array in arrays if array is not None and array.dtype.kind == "f"), default=1)
    product = traits_of(node).product if node else None
    weights = node.input(product.weights).constant if node and product else None
    if not weights or not weights.dtype.is_float:
        return found
    largest = peak(stored := weights.numpy())
    release_pages_of(stored)
    return found * min(largest, 1)


def _allowed_steps(original: Node | None, dtype: DType) -> float:
    if original is None or not traits_of(original).approximates:
        return _ROUNDING_STEPS
    return max(_APPROXIMATING_STEPS, _WIDE_APPROXIMATION * 2**dtype.bits)


def _dynamic_range_noise(original: Node, reference: Mapping[Value, Array]) -> float:
    """A hybrid kernel rounds each activation to one of 255 levels; or of 15, at a step of up to twice their own."""
    product = traits_of(original).product
    if product is None or original.output.is_quantized:
        return 0
    source, weights = original.input(product.input), original.input(product.weights)
    real = _real_weights(weights, reference)
    if real is None:
        return 0
    step = _original_peak(source, reference) / (3.5 if quant_spec_of(original) else 127)
    return _SIGMAS * _largest_norm(original, real) * step / math.sqrt(12)


def _real_weights(weights: Value, reference: Mapping[Value, Array]) -> Array | None:
    """Returns what the original's quantized weights stand for, be they stored, fed or computed."""
    data = weights.constant.numpy() if weights.constant else next(iter(_original_arrays(weights, reference)), None)
    if data is None or weights.quantization is None:
        return None
    return data if data.dtype.kind == "f" else weights.quantization.dequantize(data)


def _original_arrays(tensor: Value, reference: Mapping[Value, Array]) -> list[Array]:
    return [a for v, a in reference.items() if v.origin and tensor.origin and v.origin[:2] == tensor.origin[:2]]


def _original_peak(tensor: Value, reference: Mapping[Value, Array]) -> float:
    """Of a tensor of the original. If the export lacks it, then of the one whose values it has."""
    found = _original_arrays(tensor, reference)
    node = tensor.producer
    if not found and node and node.operands and (node.op in ("DEQUANTIZE", "QUANTIZE") or only_copies(node)):
        return max((_original_peak(value, reference) for value in node.operands if holds_reals(value)), default=0)
    return max(map(peak, found), default=0)


def _weight_noise(value: Value, reference: Mapping[Value, Array], rewrites: Rewrites, scale: float) -> float:
    """The effect of rounding the parameters between the nearest pinned tensors and this one."""
    noise, pending = 0.0, [value.producer] if rewrites.weight_rounding else []
    for node in (node for node in pending if node is not None):
        known = [reference[v] for v in node.operands if v in reference and v.dtype is DType.FLOAT32]
        largest, product = max(map(ordinary_peak, known), default=scale), traits_of(node).product
        for index, operand in enumerate(node.inputs):
            if operand is not None and operand.constant is not None and operand in rewrites.parameters:
                # Weights multiply the input, a bias is added to it, and any other parameter may do either.
                factor = max(largest, 1) if product is None else 1 if index == product.bias else largest
                noise += _SIGMAS / math.sqrt(3) * _largest_norm(node, operand.constant.numpy()) * factor
            elif operand is not None and operand not in reference and operand.producer not in pending:
                pending.append(operand.producer)
    return noise * rewrites.weight_rounding


def _largest_norm(node: Node, weights: Array) -> float:
    """Of the weights that go into one element of the result."""
    product = traits_of(node).product
    if product is None or weights.ndim < 2:
        return ordinary_peak(weights)
    channels = product.channel_axis_of(node)
    return float(
        np.linalg.norm(np.moveaxis(weights, channels, 0).reshape(weights.shape[channels], -1), axis=1).max(initial=0)
    )


def _valid_detections(value: Value, array: Array, reference: Mapping[Value, Array]) -> Array:
    """LiteRT leaves the rows past `num_detections` stale, and those of a box that are past its last class."""
    assert value.producer is not None
    counts, options = reference.get(value.producer.outputs[3]), value.producer.options
    if counts is None or array.ndim < 2:
        return array
    rows_per_box = 1 if options.use_regular_nms else options.max_classes_per_detection
    boxes, classes = np.divmod(np.arange(array.shape[1]), rows_per_box)
    return array[(boxes < counts[:, None]) & (classes < options.num_classes)]  # type: ignore[no-any-return]


def _distribution_difference(want: Array, got: Array) -> Difference:
    """The Kolmogorov-Smirnov distance, which chance takes past its tolerance less than once in a million times."""
    if not want.size:
        return Difference(0, 0, "in distribution")
    points = np.concatenate([want.ravel(), got.ravel()])
    below = [np.searchsorted(np.sort(array, None), points, "right") / array.size for array in (want, got)]
    return Difference(float(np.abs(below[0] - below[1]).max()), 3.9 / math.sqrt(want.size), "in distribution")
