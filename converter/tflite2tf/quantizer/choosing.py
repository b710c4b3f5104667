"""Decides which operators become integer ones, and says why each of the others stays float."""

from collections.abc import Collection, Iterator
from enum import Enum

import numpy as np

from tflite2tf.analyses.stored_values import stored_source
from tflite2tf.ir import DType, Graph, Model, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Axes, NonFinite, Scaling
from tflite2tf.quantizer.calibration import Calibration
from tflite2tf.quantizer.front_ends import front_ends
from tflite2tf.quantizer.layers import Layer
from tflite2tf.quantizer.lstm import is_plain_lstm
from tflite2tf.quantizer.masks import masks

_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")
_ROUNDINGS = ("FLOOR", "CEIL", "ROUND", "FLOOR_DIV", "FLOOR_MOD", "CAST")
_SMALL_SHARE = 0.1  # of a tensor's numbers, which count as its small ones
_LEAST_STEPS_BEFORE_A_STEEP_FUNCTION = 8


class Why(str, Enum):
    """Why an operator stays float. Each completes "It stays float, as ..."."""

    ASKED = "--keep-float says so"
    NO_KERNEL = "no integer kernel fits it"
    STATE = "the model's state is float"
    WEIGHTS = "its weights are computed, or quantized in another way"
    UNSEEN = "calibration did not reach it"
    TOO_WIDE = "its numbers span more than the codes can tell apart"
    FRONT_END = "it filters a signal whose quiet parts a later operator magnifies"
    POSITIONS = "its result is rounded to whole numbers, such as positions"
    MIXED = "an input or output mixes large and small numbers"
    ALONE = "it lies among float operators"


def data_of(node: Node) -> list[Value]:
    """Returns the operands and results that are float32."""
    return [value for value in (*node.operands, *node.outputs) if value.dtype is DType.FLOAT32]


def float_operators(model: Model) -> Iterator[Node]:
    """Yields the operators that compute on floats. Those that only unpack weights or convert do not count."""
    for node in model.nodes():
        is_stored = bool(node.outputs) and all(map(stored_source, node.outputs))
        if not is_stored and node.op not in _CONVERSIONS and data_of(node):
            yield node


def staying_float(
    model: Model, calibration: Calibration, dtype: DType, asked: Collection[Node], mixed: Collection[Node]
) -> dict[Node, Why]:
    reasons = dict.fromkeys(mixed, Why.MIXED) | dict.fromkeys(asked, Why.ASKED)
    nodes = list(float_operators(model))
    for node in nodes:
        if node not in reasons and (why := _obstacle(node, calibration, dtype)):
            reasons[node] = why
    delicate = _delicate(nodes, calibration, dtype)
    too_wide = delicate | masks(nodes, calibration)
    for node in nodes:
        if not too_wide.isdisjoint(data_of(node)) and not traits_of(node).reads_only_shape:
            reasons.setdefault(node, Why.TOO_WIDE)
    filters = front_ends(model, delicate)
    for node in nodes:
        if node in filters:
            reasons.setdefault(node, Why.FRONT_END)
    for node in _leading_to_whole_numbers(nodes):
        reasons.setdefault(node, Why.POSITIONS)
    for graph in model.graphs:
        reasons |= dict.fromkeys(_islands(graph, {node for node in nodes if node not in reasons}, reasons), Why.ALONE)
    return reasons


def _obstacle(node: Node, calibration: Calibration, dtype: DType) -> Why | None:
    traits, data = traits_of(node), data_of(node)
    kernel = traits.integer_kernel
    if traits.axes is Axes.RECURRENT:
        if dtype is not DType.INT8 or not is_plain_lstm(node):
            return Why.NO_KERNEL
        return None if node.output in calibration.tensors else Why.UNSEEN
    if any(value.referent for value in (*node.operands, *node.outputs)):
        return Why.STATE
    if kernel is None or (dtype is DType.INT16 and not kernel.has_int16):
        return Why.NO_KERNEL
    if any(value.rank is not None and value.rank > kernel.most_axes for value in data):
        return Why.NO_KERNEL
    if not kernel.takes_options(node.options):
        return Why.NO_KERNEL
    if getattr(node.options, "fused_activation_function", "NONE") in ("TANH", "SIGN_BIT"):
        return Why.NO_KERNEL
    layer = Layer.of(node)
    if layer is None and (any(value.is_quantized for value in node.operands) or _has_bias_operand(node)):
        return Why.WEIGHTS
    if layer is not None and not _has_fitting_weights(layer, dtype):
        return Why.WEIGHTS
    if any(value not in calibration.tensors and not stored_source(value) for value in data):
        return Why.STATE if node.graph and not set(node.graph.variables).isdisjoint(data) else Why.UNSEEN
    return None


def _has_bias_operand(node: Node) -> bool:
    product = traits_of(node).product
    return product is not None and product.bias is not None


def _has_fitting_weights(layer: Layer, dtype: DType) -> bool:
    """Tells whether its weights are float, or codes that the integer kernel takes as they are."""
    codes = layer.stored_codes
    if dtype is DType.UINT8:  # the caller has given such weights their codes
        return codes is not None and codes.dtype is dtype and codes.shape == layer.shape
    if codes is None or codes.quantization is None:
        return True
    scheme = codes.quantization
    if codes.dtype is not DType.INT8 or scheme.block_shape or scheme.unreadable or scheme.zero_point.any():
        return False
    if getattr(layer.node.options, "quant_spec", b""):
        return False
    return scheme.is_per_tensor or (codes.shape == layer.shape and scheme.axis == layer.channel_axis)


def _delicate(nodes: list[Node], calibration: Calibration, dtype: DType) -> set[Value]:
    """Returns the tensors whose small numbers matter, and would vanish beside their large ones.

    Those are what a logarithm, a root or a division reads, and the steps that lead there.
    """
    steps = 2**dtype.bits
    found: set[Value] = set()
    pending = [_steep_operand(node) for node in nodes]
    while pending:
        value = pending.pop()
        if value is None or value in found or value not in calibration.tensors:
            continue
        seen = calibration.tensors[value]
        small = np.quantile(np.abs(seen.rows), _SMALL_SHARE)
        if small >= _LEAST_STEPS_BEFORE_A_STEEP_FUNCTION * (seen.high - seen.low) / steps:
            continue
        found.add(value)
        node = value.producer
        if node is not None and not traits_of(node).product:
            pending += [
                each for each in node.operands if each in calibration.tensors and not calibration.tensors[each].low
            ]
    return found


def _leading_to_whole_numbers(nodes: list[Node]) -> list[Node]:
    """Returns the arithmetic between the last layers and a rounding, which the least error can tip."""
    found = {node: None for node in nodes if node.op in _ROUNDINGS and node.input(0).dtype is DType.FLOAT32}
    pending = list(found)
    for node in pending:
        makers = [value.producer for value in data_of(node) if value.producer and not stored_source(value)]
        if any(Layer.of(maker) or traits_of(maker).images for maker in makers):
            continue
        pending += [maker for maker in dict.fromkeys(makers) if maker not in found]
        found.update(dict.fromkeys(makers))
    return [node for node in found if node.op not in _CONVERSIONS]


def _steep_operand(node: Node) -> Value | None:
    if node.op == "DIV":
        return node.input(1)
    return node.input(0) if traits_of(node).non_finite is NonFinite.MADE_AT_ZERO else None


def _islands(graph: Graph, integer: set[Node], staying: Collection[Node]) -> Iterator[Node]:
    """Yields the operators of each connected part that has no weights and follows a float operator.

    To round for those alone would cost accuracy and time, and gain nothing.
    """
    visited: set[Node] = set()
    for start in graph.nodes:
        if start not in integer or start in visited:
            continue
        part = [start]
        visited.add(start)
        for node in part:
            values = (value for value in data_of(node) if not stored_source(value))
            for neighbour in (each for value in values for each in (value.producer, *value.readers)):
                if neighbour is not None and neighbour in integer and neighbour not in visited:
                    visited.add(neighbour)
                    part.append(neighbour)
        has_weights = any(_has_weights(node) for node in part)
        follows_floats = any(value.producer in staying for node in part for value in data_of(node))
        only_moves = all(_scaling(node) is Scaling.SHARED for node in part)
        leads_to_floats = any(reader in staying for node in part for value in node.outputs for reader in value.readers)
        if not has_weights and (follows_floats or (only_moves and leads_to_floats)):
            yield from part


def _has_weights(node: Node) -> bool:
    """Tells whether it is a product, a recurrence, or a lookup in a stored table."""
    traits = traits_of(node)
    if traits.lookup is not None:
        return stored_source(node.input(traits.lookup.table)) is not None
    return traits.product is not None or traits.axes is Axes.RECURRENT


def _scaling(node: Node) -> Scaling | None:
    kernel = traits_of(node).integer_kernel
    return kernel.scaling if kernel else None
