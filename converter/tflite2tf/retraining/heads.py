"""Finds how a classifier ends: its last layer, and the operators between that and its outputs.

features ─ layer ─ pool, bias, reshape ─ logits ─ SOFTMAX, DEQUANTIZE, ARG_MAX ─ outputs
           └───────── replaced ────────┘          └────────── kept ────────────┘
"""

from __future__ import annotations

import math
from itertools import takewhile
from typing import NamedTuple

from tflite2tf.analyses.model_card import card_of
from tflite2tf.analyses.stored_values import stored_source
from tflite2tf.cards import plain_shape
from tflite2tf.errors import UsageError
from tflite2tf.ir import Model, Node, Signature, Value
from tflite2tf.ir.dims import format_shape
from tflite2tf.ops import traits_of
from tflite2tf.text.quoting import listed, quoted

ACTIVATIONS = {"SOFTMAX", "LOG_SOFTMAX", "LOGISTIC"}
CONVERSIONS = {"QUANTIZE", "DEQUANTIZE"}
POOLS = {"AVERAGE_POOL_2D", "MAX_POOL_2D", "MEAN", "REDUCE_MAX", "SUM"}
_LAYERS = {"FULLY_CONNECTED", "CONV_2D", "BATCH_MATMUL"}
_REARRANGING = {"RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE"}
_ARITHMETIC = {"ADD", "SUB", "MUL", "DIV"}  # with a constant: a bias, or a temperature
_RECTIFIERS = {"RELU", "RELU6"}
_REPLACED = _REARRANGING | CONVERSIONS | POOLS | _ARITHMETIC | _RECTIFIERS | {"FAKE_QUANT"}
_KEPT = _REARRANGING | CONVERSIONS | POOLS | ACTIVATIONS | {"CAST", "ARG_MAX"}
_NARROWEST_EMBEDDING = 8
_NARROWEST_SIGNAL = 32  # a smaller input may have as many numbers as there are classes by chance
_NARROWEST_FEATURE_MAP = 32  # a segmenter has fewer channels than that, or fewer than it has rows


class Head(NamedTuple):
    layer: Node | None  # None where one is to be added
    replaced: list[Node]  # the layer first
    logits: Value
    kept: list[Node]  # in the graph's order
    outputs: dict[str, Value]
    classes: int

    @property
    def activation(self) -> Node | None:
        return next((node for node in self.kept if node.op in ACTIVATIONS), None)

    def computes(self, value: Value) -> bool:
        return value.producer in (*self.replaced, *self.kept)


def choose_head(model: Model, signature: Signature, scores: str | None) -> Head | None:
    """Returns the head that gives the output `scores`, or else the likeliest. Raises UsageError if several tie."""
    heads = _heads(signature)
    if scores is not None:
        for head in heads:
            if scores in head.outputs:
                return head
        others = f"; those that do are {_names(heads)}" if heads else ""
        raise UsageError(f"{quoted(scores)} is no output that gives the scores of a last layer{others}")
    ports = card_of(model)[signature.key].outputs
    labelled = [head for head in heads if any(ports[name].labels for name in head.outputs)]
    plausible = [head for head in heads if not _reconstructs(signature, head.logits)]
    activated = [head for head in plausible if head.activation]
    # A rectified layer that nothing follows gives features, and so do most layers among other outputs.
    bare = [head for head in plausible if not _is_rectified(head)]
    has_only_rows = all(is_row(value) for value in signature.outputs.values())
    likeliest = labelled or activated or (bare if has_only_rows else [])
    if len(likeliest) > 1:
        raise UsageError(f"the outputs {_names(likeliest)} come from different layers; choose one with --scores")
    return likeliest[0] if likeliest else None


def embedding_of(signature: Signature, label: str) -> Value:
    """Returns the only output, if it describes its input. Raises UsageError for any other model without a head."""
    outputs = list(signature.graph.outputs)
    if len(outputs) == 1 and _is_embedding(signature, outputs[0]):
        return outputs[0]
    shown = ", ".join(f"{value.dtype}{format_shape(value.shape)}" for value in outputs[:4])
    more = ", and more" if len(outputs) > 4 else ""
    raise UsageError(
        f"{label} is no classifier: it gives {shown or 'nothing'}{more}, and neither a last layer's scores nor an"
        " embedding; to make one of it, name a tensor with --features (`inspect --layers` lists them)"
    )


def class_axis(value: Value, classes: int) -> int | None:
    sizes = value.shape or ()
    return next((axis for axis in reversed(range(len(sizes))) if sizes[axis] == classes), None)


def is_row(value: Value) -> bool:
    """Tells whether it has at most one axis longer than 1, apart from the batch's."""
    return bool(value.shape) and sum(size != 1 for size in (value.shape or ())[1:]) <= 1


def is_layer(node: Node) -> bool:
    return node.op in _LAYERS and stored_source(node.input(1)) is not None and bool(node.output.shape)


def is_pointwise(layer: Node) -> bool:
    """Tells whether it computes each position of its input by itself."""
    if layer.op != "CONV_2D":
        return True
    return (layer.input(1).shape or ())[1:3] == (1, 1) and layer.options.stride_h == layer.options.stride_w == 1


def _heads(signature: Signature) -> list[Head]:
    paths_by_layer: dict[Node, dict[str, list[Node]]] = {}
    for name, value in signature.outputs.items():
        path = _path_to(value)
        if path and is_layer(path[0]):
            paths_by_layer.setdefault(path[0], {})[name] = path
    heads = (_head(signature, paths) for paths in paths_by_layer.values())
    return [head for head in heads if head and _is_classifying(signature, head)]


def _path_to(value: Value) -> list[Node]:
    """Returns the operators that end in the value, from the last one that is no part of a classifier's tail."""
    path = []
    while (node := value.producer) is not None:
        path.append(node)
        computed = [operand for operand in node.operands if not stored_source(operand)]
        if node.op not in _REPLACED | _KEPT or not computed or (node.op in _ARITHMETIC and len(computed) > 1):
            break
        value = computed[0]
    return path[::-1]


def _head(signature: Signature, paths: dict[str, list[Node]]) -> Head | None:
    """`paths` lead from one layer to each of its outputs. Returns None if its classes cannot be changed."""
    (layer, *_), *steps = zip(*paths.values())
    shared = takewhile(lambda step: len(set(step)) == 1 and step[0].op in _REPLACED, steps)
    replaced = [layer, *(step[0] for step in shared)]
    every = {node for path in paths.values() for node in path}
    kept = [node for node in signature.graph.nodes if node in every and node not in replaced]
    readers = {reader for node in every for reader in node.output.readers if not traits_of(reader).reads_only_shape}
    classes = (layer.output.shape or (None,))[-1]
    if readers - every or any(node.op not in _KEPT for node in kept) or not isinstance(classes, int):
        return None
    outputs = {name: signature.outputs[name] for name in paths}
    return Head(layer, replaced, replaced[-1].output, kept, outputs, classes)


def _is_classifying(signature: Signature, head: Head) -> bool:
    """Tells whether it gives one row of scores for an input, or for each frame of a sound."""
    assert head.layer is not None
    if class_axis(head.logits, head.classes) is None or not (is_pointwise(head.layer) or head.activation):
        return False
    if any("SOFTMAX" in node.op and (node.output.shape or ())[-1:] != (head.classes,) for node in head.kept):
        return False
    first_sizes = {
        value.shape[0] if (value.rank or 0) > 1 and value.shape else None for value in signature.graph.inputs
    }
    for value in head.outputs.values():
        sizes = list(plain_shape(value.shape) or ())
        if value.holds_reals:
            if (axis := class_axis(value, head.classes)) is None:
                return False
            del sizes[axis]
        has_rows = not sizes or sizes[0] in (1, None, *first_sizes) or None in first_sizes
        if not has_rows or any(size != 1 for size in sizes[1:]):
            return False
    return True


def _is_rectified(head: Head) -> bool:
    fused = (getattr(node.options, "fused_activation_function", "NONE") for node in head.replaced)
    return any(name != "NONE" for name in fused) or any(node.op in _RECTIFIERS for node in head.replaced)


def _reconstructs(signature: Signature, value: Value) -> bool:
    """Tells whether it is as large as an input, as the result of an autoencoder or a filter is."""

    def size(each: Value) -> int:
        return math.prod(filter(None, plain_shape(each.shape) or ()))

    return size(value) >= _NARROWEST_SIGNAL and size(value) in map(size, signature.graph.inputs)


def _is_embedding(signature: Signature, value: Value) -> bool:
    shape = plain_shape(value.shape)
    if not value.holds_reals or not shape or _reconstructs(signature, value):
        return False
    if any(node.op in ACTIVATIONS for node in _path_to(value)):
        return False
    if is_row(value):
        return max(size or 0 for size in shape[1:] or shape) >= _NARROWEST_EMBEDDING
    return len(shape) == 4 and (shape[3] or 0) >= max(_NARROWEST_FEATURE_MAP, *(side or 0 for side in shape[1:3]))


def _names(heads: list[Head]) -> str:
    return listed(name for head in heads for name in head.outputs)
