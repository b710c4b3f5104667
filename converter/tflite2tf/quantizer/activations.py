"""Chooses the scale and zero point of each activation."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, field

from tflite2tf.analyses.stored_values import stored_reals, stored_source
from tflite2tf.ir import DType, Graph, Node, Quantization, Value, dims
from tflite2tf.ops import traits_of
from tflite2tf.ops.activation import fused_bounds
from tflite2tf.ops.traits import IntegerKernel, Scaling, Values
from tflite2tf.quantization.outliers import useful_range
from tflite2tf.quantization.ranges import covering, per_tensor
from tflite2tf.quantizer.calibration import Calibration

_EVERYTHING = (-math.inf, math.inf)
_OFF_THE_TIES = 1.0001
_LEAST_PLACES_OF_A_MAP = 32
_SOFTMAX_DEPTH = 12  # a score that lies this far below the best has no weight, even among a thousand
_INT16_SATURATION = 2  # how much further out than in 8 bits a result stops changing


@dataclass(eq=False)
class _Group:
    """Tensors that share one scale."""

    low: float
    high: float
    fixed: Quantization | None = None
    members: list[Value] = field(default_factory=list)


def kernel_of(node: Node) -> IntegerKernel:
    kernel = traits_of(node).integer_kernel
    assert kernel is not None
    return kernel


def existing_codes(value: Value, dtype: DType) -> Value | None:
    """Returns the activation of this type that the file dequantizes to get the value, if there is one."""
    node = value.producer
    if node is None or node.op != "DEQUANTIZE" or stored_source(value):
        return None
    codes = node.input(0)
    return codes if codes.dtype is dtype and codes.quantization and codes.quantization.is_per_tensor else None


def activation_scales(
    graph: Graph, calibration: Calibration, integer: Collection[Node], dtype: DType
) -> dict[Value, Quantization]:
    """Returns the quantization of each computed tensor that an integer operator reads or gives."""
    ranges = _needed_ranges(graph, calibration, integer, dtype)
    groups: dict[Value, _Group] = {}

    def group_of(value: Value) -> _Group:
        if value not in groups:
            codes = existing_codes(value, dtype)
            groups[value] = _Group(*ranges[value], codes.quantization if codes else None, [value])
        return groups[value]

    def merge(group: _Group, other: _Group) -> _Group:
        if group is other:
            return group
        if len(group.members) < len(other.members):
            group, other = other, group
        group.low = min(group.low, other.low)
        group.high = max(group.high, other.high)
        group.fixed = group.fixed or other.fixed
        group.members += other.members
        groups.update(dict.fromkeys(other.members, group))
        return group

    for node in graph.nodes:
        if node not in integer:
            continue
        kernel = kernel_of(node)
        operands = [value for value in node.operands if value in ranges]
        results = [value for value in node.outputs if value in ranges]
        for value in (*operands, *results):
            group_of(value)
        if kernel.scaling is Scaling.FIXED and kernel.fixed_int8:
            groups[node.output].fixed = _fixed(kernel.fixed_int8, dtype)
        elif kernel.scaling is Scaling.SHARED and results:
            shared = groups[results[0]]
            _cover_table(node, shared)
            sharing = [value for value in operands if _can_share(value, node, groups)]
            for value in (*results[1:], *sharing):
                shared = merge(shared, groups[value])

    found = {}
    for group in dict.fromkeys(groups.values()):
        found.update(dict.fromkeys(group.members, group.fixed or _chosen(group, graph, calibration, dtype)))
    return found


def _fixed(in_int8: tuple[float, int], dtype: DType) -> Quantization:
    if dtype is DType.INT16:
        return per_tensor(dtype, 2**-15, 0)
    scale, zero_point = in_int8
    return per_tensor(dtype, scale, zero_point + dtype.limits[0] - DType.INT8.limits[0])


def _chosen(group: _Group, graph: Graph, calibration: Calibration, dtype: DType) -> Quantization:
    if given := [calibration.scales[value] for value in group.members if value in calibration.scales]:
        return given[0]
    if len(group.members) == 1 and (later := _later_scale(group.members[0], graph, dtype)):
        return later
    if any(value in graph.inputs for value in group.members):
        # Pixels less 127.5 would all lie halfway between two codes, and be rounded up or down at random.
        return covering(group.low * _OFF_THE_TIES, group.high * _OFF_THE_TIES, dtype)
    is_output = any(value in graph.outputs for value in group.members)
    if dtype is not DType.INT16 and not is_output and all(map(_is_a_map, group.members)):
        useful = [useful_range(calibration.tensors[value], group.low, group.high) for value in group.members]
        return covering(min(low for low, _ in useful), max(high for _, high in useful), dtype)
    return covering(group.low, group.high, dtype)


def _later_scale(value: Value, graph: Graph, dtype: DType) -> Quantization | None:
    """Returns the scale that the file's own QUANTIZE gives it next. On any other, it would be rounded twice."""
    reader = value.only_reader
    if reader is None or reader.op != "QUANTIZE" or reader.output.dtype is not dtype or value in graph.outputs:
        return None
    scheme = reader.output.quantization
    return scheme if scheme and scheme.is_per_tensor else None


def _is_a_map(value: Value) -> bool:
    """Tells whether it is an image of features. There, no one number decides, as a classifier's best score does."""
    if value.shape is None or len(value.shape) != 4:
        return False
    places = dims.product(value.shape[1:3])
    return not isinstance(places, int) or places >= _LEAST_PLACES_OF_A_MAP


def _cover_table(node: Node, group: _Group) -> None:
    """Other data picks other rows of a table than calibration did."""
    lookup = traits_of(node).lookup
    if lookup is not None and stored_source(node.input(lookup.table)):
        low, high = _stored_range(node.input(lookup.table))
        group.low = min(group.low, low)
        group.high = max(group.high, high)


def _stored_range(value: Value) -> tuple[float, float]:
    reals = stored_reals(value)
    return float(reals.min(initial=0)), float(reals.max(initial=0))


def _can_share(value: Value, node: Node, groups: dict[Value, _Group]) -> bool:
    """Tells whether an operand takes the result's scale. Else it keeps its own, and is requantized for this reader."""
    operands = [each for each in node.operands if each.dtype is DType.FLOAT32]
    group, result = groups[value], groups[node.output]
    if len(operands) == 1:
        return True
    if group.fixed is not None:
        return all(each in groups and str(groups[each].fixed) == str(group.fixed) for each in operands)
    has_other_readers = any(member.only_reader is None for member in group.members)
    return not has_other_readers or 2 * (group.high - group.low) >= result.high - result.low


def _needed_ranges(
    graph: Graph, calibration: Calibration, integer: Collection[Node], dtype: DType
) -> dict[Value, tuple[float, float]]:
    """Returns what each tensor has held, as far as that makes a difference to its readers."""
    mattering: dict[Value, tuple[float, float]] = dict.fromkeys(graph.outputs, _EVERYTHING)
    for node in reversed(graph.nodes):
        if traits_of(node).reads_only_shape:
            continue
        for position, value in enumerate(node.operands):
            low, high = _mattering_to(node, position, mattering, calibration, dtype) if node in integer else _EVERYTHING
            before = mattering.get(value, (low, high))
            mattering[value] = min(low, before[0]), max(high, before[1])
    ranges = {}
    for value in graph.values():
        if (seen := calibration.tensors.get(value)) is not None:
            low, high = mattering.get(value, _EVERYTHING)
            ranges[value] = max(seen.low, low), min(seen.high, high)
        if value in ranges and (ends := calibration.photos.get(value)) is not None:
            ranges[value] = min(float(ends.min()), 0), max(float(ends.max()), 0)  # another photo may have any pixel
    return ranges


def _mattering_to(
    node: Node, position: int, mattering: dict[Value, tuple[float, float]], calibration: Calibration, dtype: DType
) -> tuple[float, float]:
    """Returns the range beyond which the operand at this position changes nothing that matters."""
    if node.op == "ADD":
        return _mattering_to_a_sum(node, node.input(1 - position), mattering, calibration)
    if traits_of(node).values is Values.COPIED:
        lows, highs = zip(*(mattering.get(value, _EVERYTHING) for value in node.outputs))
        return min(lows), max(highs)
    seen = calibration.tensors.get(node.input(0))
    if node.op == "SOFTMAX" and seen is not None and len(seen.lows) > 1:
        return min(float(seen.rows.max(axis=1).min()), 0) - _SOFTMAX_DEPTH / node.options.beta, math.inf
    low, high = kernel_of(node).saturates_at
    widening = _INT16_SATURATION if dtype is DType.INT16 else 1
    return low * widening, high * widening


def _mattering_to_a_sum(
    node: Node, other: Value, mattering: dict[Value, tuple[float, float]], calibration: Calibration
) -> tuple[float, float]:
    """A term matters as far as the other term can bring the sum back, as in the gates of an LSTM."""
    if stored_source(other):
        other_low, other_high = _stored_range(other)
    elif seen := calibration.tensors.get(other):
        other_low, other_high = seen.low, seen.high
    else:
        return _EVERYTHING
    low, high = mattering.get(node.output, _EVERYTHING)
    least, most = fused_bounds(node)
    return min(max(low, least) - other_high, 0), max(min(high, most) - other_low, 0)
