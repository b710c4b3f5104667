"""The kinds of fault that `plant_faults.py` plants in an op graph."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tflite2tf.ir import Array, Constant, DType, Graph, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.conversion import CastOptions
from tflite2tf.ops.traits import Axes

_ACTIVATIONS = {"ELU", "GELU", "HARD_SWISH", "LEAKY_RELU", "LOGISTIC", "PRELU", "RELU", "RELU6", "SOFTMAX", "TANH"}
_ORDERED = {"BATCH_MATMUL", "CONCATENATION", "DIV", "GREATER", "LESS", "POW", "SELECT", "SELECT_V2", "SUB"}
_SMALL_TERM = 1e-3


class Kind(NamedTuple):
    fits: Callable[[Node], bool]
    plant: Callable[[Graph, Node], None]


def _stored(value: Value | None) -> Value | None:
    """The constant behind an operand, which may be stored as float16 or sparse."""
    while value and value.producer and value.producer.op in ("DEQUANTIZE", "DENSIFY"):
        value = value.producer.input(0)
    return value if value and value.constant and value.constant.size else None


def _change(graph: Graph, node: Node, index: int, change: Callable[[Array], Array]) -> None:
    """Of one operand alone, though others may share the constant."""
    value, stored = node.input(index), _stored(node.input(index))
    assert stored and stored.constant
    data = stored.constant.numpy()
    data = stored.quantization.dequantize(data) if stored.quantization and stored is not value else data
    changed = Node.const(Constant.of(change(data), value.dtype), replace(value, origin=None))
    graph.nodes.insert(0, changed)
    node.inputs[index] = changed.output


def _weights_index(node: Node) -> int:
    traits = traits_of(node)
    return traits.product.weights if traits.product else traits.lookup.table if traits.lookup else 2


def _has_weights(node: Node) -> bool:
    traits = traits_of(node)
    is_layer = traits.product or traits.lookup or traits.axes is Axes.RECURRENT
    weights = _stored(node.optional_input(_weights_index(node))) if is_layer else None
    return bool(weights and weights.dtype and (weights.dtype.is_float or weights.is_quantized))


def _scale_weights(graph: Graph, node: Node) -> None:
    weights = node.input(_weights_index(node))
    if weights.quantization and weights.is_quantized:
        product = traits_of(node).product
        bias = node.optional_input(product.bias) if product and product.bias else None
        for value in filter(None, (weights, bias)):  # LiteRT checks that the scales of the two agree
            value.quantization = value.quantization and value.quantization._replace(
                scale=value.quantization.scale * 1.01
            )
    else:
        _change(graph, node, _weights_index(node), lambda data: data.astype(np.float32) * 1.01)


def _can_swap(node: Node) -> bool:
    if node.op not in _ORDERED or len(node.inputs) < 2:
        return False
    a, b = node.operands[-2:]
    return a is not b and a.dtype is b.dtype and (a.shape == b.shape or node.op != "BATCH_MATMUL")


def _swap(graph: Graph, node: Node) -> None:
    node.inputs[-2:] = reversed(node.inputs[-2:])


def _has_activation(node: Node) -> bool:
    is_fused = traits_of(node).fuses_clamp and node.options.fused_activation_function != "NONE"
    return is_fused or (node.op in _ACTIVATIONS and node.output.dtype is DType.FLOAT32)


def _drop_activation(graph: Graph, node: Node) -> None:
    if node.op in _ACTIVATIONS:
        node.become("CAST", node.inputs[:1], CastOptions())
    else:
        node.options = node.options._replace(fused_activation_function="NONE")


def _pads(node: Node) -> bool:
    margins = node.input(1).constant if traits_of(node).axes is Axes.PADDING else None
    return margins is not None and bool(margins.numpy().any())


def _shifted(margins: Array) -> Array:
    shifted = margins.reshape(-1, 2).copy()
    axis, side = np.argwhere(shifted)[0]
    shifted[axis] += (1, -1) if side else (-1, 1)
    return shifted.reshape(margins.shape)


def _constant_index(node: Node) -> int | None:
    """A bias, or the constant of an arithmetic operator."""
    traits = traits_of(node)
    candidates = [traits.product.bias] if traits.product else [0, 1] if traits.axes is Axes.BROADCASTING else []
    return next((index for index in candidates if index is not None and _stored(node.optional_input(index))), None)


def _wrong(data: Array) -> Array:
    """One entry is off by a tenth of a typical one, or by a step."""
    wrong = np.array(data, np.float64)
    typical = np.median(np.abs(wrong[np.abs(wrong) < 1e4])) if (np.abs(wrong) < 1e4).any() else np.abs(wrong).min()
    error = (0.1 * typical or 0.1) if data.dtype.kind == "f" else max(round(0.1 * typical), 1)
    place = np.abs(wrong).argmin()
    wrong.flat[place] += error
    return wrong.astype(np.float32 if data.dtype.kind == "f" else data.dtype)


def _lone_number(node: Node) -> float | None:
    """Returns the second operand of a float operator, if that is one stored number."""
    stored = node.input(1).constant if node.output.dtype is DType.FLOAT32 else None
    return float(stored.numpy().flat[0]) if stored and stored.size == 1 else None


def _has_small_term(node: Node) -> bool:
    return node.op in ("ADD", "MAXIMUM") and 0 < (_lone_number(node) or 0) <= _SMALL_TERM


def _is_clamp(node: Node) -> bool:
    return node.op in ("MAXIMUM", "MINIMUM") and _lone_number(node) is not None and not _has_small_term(node)


def _drop_clamp(graph: Graph, node: Node) -> None:
    _change(graph, node, 1, lambda bound: np.full_like(bound, -np.inf if node.op == "MAXIMUM" else np.inf))


def _wrap_at_32_bits(graph: Graph, node: Node) -> None:
    result = node.output
    wide, narrow = replace(result, origin=None, producer=node), replace(result, dtype=DType.INT32, origin=None)
    node.outputs = [wide]
    place = graph.nodes.index(node) + 1
    graph.nodes[place:place] = [
        Node("CAST", [wide], [narrow], CastOptions(DType.INT32)),
        Node("CAST", [narrow], [result], CastOptions(DType.INT64)),
    ]


KINDS = {
    "scaled weights": Kind(_has_weights, _scale_weights),
    "swapped operands": Kind(_can_swap, _swap),
    "dropped activation": Kind(_has_activation, _drop_activation),
    "shifted pad": Kind(_pads, lambda graph, node: _change(graph, node, 1, _shifted)),
    "dropped small term": Kind(_has_small_term, lambda graph, node: _change(graph, node, 1, np.zeros_like)),
    "dropped clamp": Kind(_is_clamp, _drop_clamp),
    "wrapped integers": Kind(
        lambda node: node.op in ("ADD", "SUB", "MUL") and node.output.dtype is DType.INT64, _wrap_at_32_bits
    ),
    "wrong constant": Kind(
        lambda node: _constant_index(node) is not None,
        lambda graph, node: _change(graph, node, _constant_index(node) or 0, _wrong),
    ),
}
