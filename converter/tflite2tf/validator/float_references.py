"""A float reference for the operators whose integer result cannot judge a changed export.

A loop or a recurrence feeds its rounding back, and a chain that the export has as one operator adds up several, where
pinning the inputs cannot take them out. A sum that overflows wraps around in LiteRT, but not in floats. Each such span
of operators is run by itself, from the original's own operands.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from tflite2tf.analyses.ranges import real_range
from tflite2tf.errors import Tflite2tfError
from tflite2tf.ir import Array, DType, Model, Node, Signature, Value
from tflite2tf.ir.copying import copy_model
from tflite2tf.ops import traits_of
from tflite2tf.ops.traits import Axes
from tflite2tf.options import Options
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.validator.magnitudes import peak
from tflite2tf.validator.reference import Reference
from tflite2tf.validator.saturating_recurrences import SaturatingRecurrence, saturates
from tflite2tf.validator.spans import Span, is_quantized, only_copies
from tflite2tf.validator.variants import Edit, Variant, in_floats, with_noisy_weights

WEIGHT_ROUNDING = {"float32": 0.0, "float16": 2.0**-11, "bfloat16": 2.0**-8}
_MARGIN = 4  # for another rounding of the same size to have another effect
_LAST_BITS = 2.0**-21
_WRAPPED_STEPS = 8  # further than rounding takes an integer kernel from the float one


class FloatResult(NamedTuple):
    array: Array
    slack: float  # how far roundings that the export keeps may take it from `array`


def feeds_back(node: Node) -> bool:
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


def needs_float_reference(span: Span, options: Options) -> bool:
    """Whether the options change its rounding, by more than one operator's tolerance may allow for."""
    is_special = span.is_chain or any(map(feeds_back, span.nodes))
    if any(map(is_quantized, span.nodes)):
        return options.quantization != "exact" and (is_special or any(map(_may_overflow, span.nodes)))
    return options.weights_dtype != "float32" and is_special


def cut_out(model: Model, key: str, nodes: Sequence[Node], outputs: Sequence[Value]) -> Model:
    """The operators, with the constants that they need. Their other operands are the inputs."""
    whole, made = model.signatures[key].graph, {value for node in nodes for value in node.outputs}
    operands = list(dict.fromkeys(value for node in nodes for value in node.operands if value not in made))
    graph = replace(
        whole,
        inputs=[value for value in operands if value.constant is None and value not in whole.variables],
        outputs=list(outputs),
        nodes=[*(value.producer for value in operands if value.producer and value.constant), *nodes],
        variables=[value for value in operands if value in whole.variables],
    )
    named = [{str(index): value for index, value in enumerate(ends)} for ends in (graph.inputs, graph.outputs)]
    signatures = {key: Signature(key, graph, named[0], named[1])}
    copied = copy_model(replace(model, graphs=graph.reachable(), signatures=signatures))
    for value in copied.graphs[0].inputs:
        value.producer = None
    return copied


class _Saturating:
    """Stands in for the `Variant` of one integer recurrence."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._recurrences = defaultdict[int, SaturatingRecurrence](lambda: SaturatingRecurrence(node))
        self.rounding = 0.0  # in float32, of the last call's sums, which can be far beyond what the range keeps

    def reset(self) -> None:
        self._recurrences.clear()

    def call(self, key: str, tensors: Mapping[int, Array], part: int) -> dict[int, Array]:
        result = self._recurrences[part].call(tensors[self._node.input(0).tensor_index])
        self.rounding = _LAST_BITS * peak(result)
        return {self._node.output.tensor_index: result.clip(*real_range(self._node.output)[:2])}


_Stages = list[Variant | _Saturating]  # each reads the results of those before it


class FloatReference:
    """Of one span of the original."""

    def __init__(
        self, reference: Reference, key: str, span: Span, tensors: Collection[int], options: Options, saturating: bool
    ) -> None:
        """`tensors` are the span's compared results. `saturating` says whether the export keeps an integer
        recurrence's saturation, as no .tflite can.
        """
        self.key, self.tensors, self.has_wrapped = key, tensors, False
        self.overflowing = next(filter(_may_overflow, span.nodes), None)
        # For any other span, it is enough to be as close to LiteRT's own result as a single operator would be.
        self.is_sole_judge = self.overflowing is not None or any(map(feeds_back, span.nodes))
        self._reference, self._nodes = reference, span.nodes
        self._outputs = [value for value in span.nodes[-1].outputs if value.tensor_index in tensors]
        self._rounding = WEIGHT_ROUNDING[options.weights_dtype]
        self._saturates = saturating and any(map(saturates, span.nodes))
        rounded = [node for node in span.nodes if node.output.is_quantized and not only_copies(node)]
        has_inner_steps = len(rounded) > span.nodes[-1].output.is_quantized or any(n.graphs for n in span.nodes)
        self._rounds_inside = has_inner_steps and options.quantization not in ("exact", "float")

    @cached_property
    def _ways(self) -> dict[str, _Stages]:
        """The ways in which the span is run; none if it cannot be cut out."""
        inner = (
            value
            for node in self._nodes
            for graph in node.graphs
            for callee in graph.reachable()
            for value in callee.values()
        )
        operands = (value for node in self._nodes for value in node.operands)
        ways: dict[str, _Stages] = {}
        if any(value.dtype is DType.RESOURCE for value in (*operands, *inner)):
            return ways  # it shares its variables with the rest of the model
        with suppress(Tflite2tfError):
            ways["float"] = [self._variant("float", self._nodes, self._outputs)]
            if self._rounding:
                noise = with_noisy_weights(self._rounding, 0)
                ways["rounded"] = [self._variant("rounded", self._nodes, self._outputs, noise)]
            if self._saturates:
                ways["saturating"] = self._saturating_stages()
            return ways
        return {}

    def _variant(self, way: str, nodes: Sequence[Node], outputs: Sequence[Value], *edits: Edit) -> Variant:
        alone = cut_out(self._reference.model, self.key, nodes, outputs)
        name = f"{way} {nodes[-1].place} for {self._nodes[-1].place}"
        return Variant(name, alone, self._reference.resolver, in_floats, *edits)

    def _saturating_stages(self) -> _Stages:
        stages: _Stages = []
        for is_recurrent, group in groupby(self._nodes, saturates):
            nodes = list(group)
            if is_recurrent:
                stages += map(_Saturating, nodes)
            else:
                stages.append(self._variant("saturating", nodes, [value for node in nodes for value in node.outputs]))
        return stages

    def reset(self) -> None:
        for stages in self._ways.values() if self.is_sole_judge else ():  # no other has state
            for stage in stages:
                stage.reset()

    def _run(self, stages: _Stages, tensors: Mapping[int, Array], part: int) -> dict[int, Array]:
        results: dict[int, Array] = {}
        for stage in stages:
            results |= stage.call(self.key, {**tensors, **results}, part)
        return results

    def results(self, tensors: Mapping[int, Array], part: int) -> dict[int, FloatResult]:
        """By tensor index. Nothing, if LiteRT cannot run the span in floats."""
        try:
            runs = {way: self._run(stages, tensors, part) for way, stages in self._ways.items()}
        except (RuntimeFailure, KeyError):
            return {}
        found = {}
        for value in (value for value in self._outputs if runs and value.tensor_index in runs["float"]):
            index, array = value.tensor_index, runs["float"][value.tensor_index]
            slack = _MARGIN * _distance(array, runs.get("rounded", {}).get(index, array))
            array = runs.get("saturating", {}).get(index, array)
            slack += sum(each.rounding for each in self._ways.get("saturating", ()) if isinstance(each, _Saturating))
            if value.quantization and value.is_quantized and index in tensors:
                low, high, step = real_range(value)
                moved = _distance(array.clip(low, high), value.quantization.dequantize(tensors[index]))
                self.has_wrapped |= self.overflowing is not None and moved > _WRAPPED_STEPS * step
                slack += _MARGIN * moved * self._rounds_inside
            elif self._rounds_inside and index in tensors:
                slack += _MARGIN * _distance(array, tensors[index])
            found[index] = FloatResult(array, slack)
        return found


def _distance(a: Array, b: Array) -> float:
    return peak(a - b) if a.dtype.kind == "f" and a.shape == b.shape else 0
