"""A float reference for the operators whose integer result cannot judge a changed export.

A loop or a recurrence feeds its rounding back, where pinning its inputs cannot take it out; and a sum that overflows
wraps around in LiteRT, but not in floats. Each such operator is run by itself, from the original's own operands.
"""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from tflite2tf.analyses.ranges import real_range
from tflite2tf.errors import Tflite2tfError
from tflite2tf.ir import Array, DType, Model, Node, Signature
from tflite2tf.ir.copying import copy_model
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Axes
from tflite2tf.options import Options
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.validator.magnitudes import peak
from tflite2tf.validator.saturating_recurrences import SaturatingRecurrence, saturates
from tflite2tf.validator.variants import Variant, in_floats, with_noisy_weights

WEIGHT_ROUNDING = {"float32": 0.0, "float16": 2.0**-11, "bfloat16": 2.0**-8}
_MARGIN = 4  # for another rounding of the same size to have another effect
_WRAPPED_STEPS = 8  # further than rounding takes an integer kernel from the float one


class FloatResult(NamedTuple):
    array: Array
    slack: float  # how far roundings that the export keeps may take it from `array`


def is_quantized(node: Node) -> bool:
    inner = (value for graph in node.graphs for callee in graph.reachable() for value in callee.values())
    return any(value.is_quantized for value in (*node.operands, *node.outputs, *inner))


def _feeds_back(node: Node) -> bool:
    return bool(node.graphs) or traits_of(node).axes is Axes.RECURRENT


def _may_overflow(node: Node) -> bool:
    """Whether some input takes a sum of its integer kernel past 32 bits."""
    product = traits_of(node).product
    if node.op == "SVDF":
        source, weights, bias, axis = node.input(4), node.input(2), node.optional_input(3), 0
    elif product:
        source, weights, axis = node.input(product.input), node.input(product.weights), product.channel_axis_of(node)
        bias = None if product.bias is None else node.optional_input(product.bias)
    else:
        return False
    if not (source.is_quantized and source.dtype and weights.constant and weights.constant.size):
        return False
    if bias and bias.dtype is DType.INT64:
        return False
    terms = weights.constant.size // weights.constant.shape[axis] * getattr(node.options, "rank", 1)
    offset = peak(bias.constant.numpy().astype(np.float64)) if bias and bias.constant else 0
    return bool(terms * 2.0 ** (source.dtype.bits + weights.constant.dtype.bits - 1) + offset >= 2**31)


def needing_float_reference(model: Model, options: Options) -> list[tuple[str, Node]]:
    def is_changed(node: Node) -> bool:
        if options.quantization != "exact" and is_quantized(node):
            return _feeds_back(node) or _may_overflow(node)
        return options.weights_dtype != "float32" and _feeds_back(node) and not is_quantized(node)

    nodes = ((key, node) for key, signature in model.signatures.items() for node in signature.graph.nodes)
    return [(key, node) for key, node in nodes if node.outputs and is_changed(node)]


def _alone(model: Model, key: str, node: Node) -> Model:
    """The operator, with the constants that it needs. Its other operands are the inputs."""
    copied = copy_model(model)
    graph = copied.signatures[key].graph
    node = graph.nodes[model.signatures[key].graph.nodes.index(node)]
    is_fed = {value: value.constant is None and value not in graph.variables for value in node.operands}
    graph.inputs = [value for value in is_fed if is_fed[value]]
    graph.nodes = [*(value.producer for value in is_fed if value.producer and not is_fed[value]), node]
    graph.outputs = list(node.outputs)
    for value in graph.inputs:
        value.producer = None
    inputs, outputs = (
        {str(index): value for index, value in enumerate(ends)} for ends in (graph.inputs, graph.outputs)
    )
    copied.signatures = {key: Signature(key, graph, inputs, outputs)}
    return remove_dead_nodes(copied)


class FloatReference:
    """Of one operator of the original."""

    def __init__(self, model: Model, key: str, node: Node, options: Options, resolver: str, saturating: bool) -> None:
        """`saturating` says whether the export keeps an integer recurrence's saturation, as no .tflite can."""
        self.key, self.node, self.has_wrapped = key, node, False
        self._rounds_inside = options.quantization == "fake-quant" and bool(node.graphs)
        self._recurrences = defaultdict[int, SaturatingRecurrence](lambda: SaturatingRecurrence(node))
        self._saturates, self._may_overflow = saturating and saturates(node), _may_overflow(node)
        self._variants: list[Variant] = []
        inner = (value for graph in node.graphs for callee in graph.reachable() for value in callee.values())
        if any(value.dtype is DType.RESOURCE for value in (*node.operands, *inner)):
            return  # it shares its variables with the rest of the model
        rounding = WEIGHT_ROUNDING[options.weights_dtype]
        with suppress(Tflite2tfError):
            alone = _alone(model, key, node)
            self._variants = [Variant(f"float {node.place}", alone, resolver, in_floats)]
            if rounding:
                edits = in_floats, with_noisy_weights(rounding, 0)
                self._variants.append(Variant(f"rounded {node.place}", alone, resolver, *edits))

    def reset(self) -> None:
        self._recurrences.clear()
        for variant in self._variants:
            variant.interpreters.reset()

    def results(self, tensors: Mapping[int, Array], part: int) -> dict[int, FloatResult]:
        """By tensor index. Nothing, if LiteRT cannot run the operator in floats."""
        try:
            runs = [variant.call(self.key, tensors, part) for variant in self._variants]
        except (RuntimeFailure, KeyError):
            return {}
        found = {}
        for value in (value for value in self.node.outputs if runs and value.tensor_index in runs[0]):
            index, array = value.tensor_index, runs[0][value.tensor_index]
            slack = _MARGIN * _distance(array, runs[-1][index])
            if self._saturates:
                array = self._recurrences[part].call(tensors[self.node.input(0).tensor_index])
            if value.quantization and value.is_quantized and index in tensors:
                low, high, step = real_range(value)
                moved = _distance(array.clip(low, high), value.quantization.dequantize(tensors[index]))
                self.has_wrapped |= self._may_overflow and moved > _WRAPPED_STEPS * step
                slack += _MARGIN * moved * self._rounds_inside
            elif self._rounds_inside and index in tensors:
                slack += _MARGIN * _distance(array, tensors[index])
            found[index] = FloatResult(array, slack)
        return found


def _distance(a: Array, b: Array) -> float:
    return peak(a - b) if a.dtype.kind == "f" and a.shape == b.shape else 0
