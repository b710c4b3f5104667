"""A float reference for the operators whose integer result cannot judge a changed export.

A loop or a recurrence feeds its rounding back, and a chain that the export has as one operator adds up several, where
pinning the inputs cannot take them out. A sum that overflows wraps around in LiteRT, but not in floats. Each such span
of operators is run by itself, from the original's own operands.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from tflite2tf.comparison.magnitudes import peak
from tflite2tf.errors import Tflite2tfError
from tflite2tf.ir import Array, DType, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.options import Options
from tflite2tf.quantization.ranges import real_range
from tflite2tf.runtimes.litert import LiteRTSession
from tflite2tf.runtimes.worker import RuntimeFailure
from tflite2tf.validator.saturating_recurrences import SaturatingRecurrence, saturates
from tflite2tf.validator.spans import Span, feeds_back, is_quantized, only_copies, values_within
from tflite2tf.validator.variants import Edit, Variant, cut_out, in_floats, with_noisy_weights

WEIGHT_ROUNDING = {"float32": 0.0, "float16": 2.0**-11, "bfloat16": 2.0**-8}
_MARGIN = 4  # for another rounding of the same size to have another effect
_LAST_BITS = 2.0**-21  # four of them
_WRAPPED_STEPS = 8  # further than rounding takes an integer kernel from the float one


class FloatResult(NamedTuple):
    array: Array
    slack: float  # how far roundings that the export keeps may take it from `array`


def needs_float_reference(span: Span, options: Options) -> bool:
    """Returns whether the options change its rounding by more than one operator's tolerance may allow for."""
    adds_up_roundings = span.is_chain or any(map(feeds_back, span.nodes))
    if any(map(is_quantized, span.nodes)):
        return options.quantization != "exact" and (adds_up_roundings or any(map(_may_overflow, span.nodes)))
    return options.weights_dtype != "float32" and adds_up_roundings


def _may_overflow(node: Node) -> bool:
    """Returns whether some input takes a sum of its integer kernel past 32 bits."""
    product = traits_of(node).product
    if node.op == "SVDF":
        source = node.input(4)  # its state
        weights = node.input(2)
        bias = node.optional_input(3)
        channel_axis = 0
    elif product:
        source = node.input(product.input)
        weights = node.input(product.weights)
        bias = None if product.bias is None else node.optional_input(product.bias)
        channel_axis = product.channel_axis_of(node)
    else:
        return False
    if not (source.is_quantized and source.dtype and weights.constant and weights.constant.size):
        return False
    if bias and bias.dtype is DType.INT64:
        return False
    terms = weights.constant.size // weights.constant.shape[channel_axis] * getattr(node.options, "rank", 1)
    offset = peak(bias.constant.numpy().astype(np.float64)) if bias and bias.constant else 0
    return bool(terms * 2.0 ** (source.dtype.bits + weights.constant.dtype.bits - 1) + offset >= 2**31)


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
        low, high, _ = real_range(self._node.output)
        return {self._node.output.tensor_index: result.clip(low, high)}


_Stages = Sequence[Variant | _Saturating]  # each reads the results of those before it


class _Forms(NamedTuple):
    """The forms in which a span is run. One that is not needed has no stages."""

    in_floats: _Stages = ()
    with_rounded_weights: _Stages = ()
    saturating: _Stages = ()


class FloatReference:
    """Runs one span of the original."""

    def __init__(
        self,
        reference: LiteRTSession,
        key: str,
        span: Span,
        tensors: Collection[int],
        options: Options,
        saturating: bool,
    ) -> None:
        """`tensors` are the span's compared results.

        `saturating` says whether the export keeps an integer recurrence's saturation, which TFLite's own float
        operators cannot.
        """
        self.key = key
        self.tensors = tensors
        self.overflowing = next(filter(_may_overflow, span.nodes), None)
        self.has_wrapped = False
        # For any other span, it is enough to be as close to LiteRT's own result as a single operator would be.
        self.is_sole_judge = self.overflowing is not None or any(map(feeds_back, span.nodes))
        self._reference = reference
        self._nodes = span.nodes
        self._outputs = [value for value in span.nodes[-1].outputs if value.tensor_index in tensors]
        self._weight_rounding = WEIGHT_ROUNDING[options.weights_dtype]
        self._saturates = saturating and any(map(saturates, span.nodes))
        self._rounds_inside = options.quantization not in ("exact", "float") and _has_inner_codes(span)

    @cached_property
    def _forms(self) -> _Forms:
        """There are none if the span cannot be cut out."""
        touched = (value for node in self._nodes for value in (*node.operands, *values_within(node)))
        if any(value.dtype is DType.RESOURCE for value in touched):
            return _Forms()  # it shares its variables with the rest of the model
        try:
            plain = [self._variant("float", self._nodes, self._outputs)]
            rounded = []
            if self._weight_rounding:
                noise = with_noisy_weights(self._weight_rounding, 0)
                rounded.append(self._variant("rounded", self._nodes, self._outputs, noise))
            return _Forms(plain, rounded, self._saturating_stages() if self._saturates else ())
        except Tflite2tfError:
            return _Forms()

    def _variant(self, form: str, nodes: Sequence[Node], outputs: Sequence[Value], *edits: Edit) -> Variant:
        alone = cut_out(self._reference.model, self.key, nodes, outputs)
        name = f"{form} {nodes[-1].place} for {self._nodes[-1].place}"
        return Variant(name, alone, self._reference.kernels, in_floats, *edits)

    def _saturating_stages(self) -> _Stages:
        stages: list[Variant | _Saturating] = []
        for is_recurrent, group in groupby(self._nodes, saturates):
            nodes = list(group)
            if is_recurrent:
                stages += map(_Saturating, nodes)
            else:
                stages.append(self._variant("saturating", nodes, [value for node in nodes for value in node.outputs]))
        return stages

    def reset(self) -> None:
        if not self.is_sole_judge:  # then it has no state
            return
        for stages in self._forms:
            for stage in stages:
                stage.reset()

    def results(self, tensors: Mapping[int, Array], part: int) -> dict[int, FloatResult]:
        """Returns the span's results by tensor index, or none if LiteRT cannot run it in floats."""
        try:
            plain, rounded, saturated = [self._run(stages, tensors, part) for stages in self._forms]
        except (RuntimeFailure, KeyError):
            return {}
        found = {}
        for value in self._outputs:
            index = value.tensor_index
            if index not in plain:
                continue
            array = saturated.get(index, plain[index])
            slack = _MARGIN * _distance(plain[index], rounded.get(index, plain[index]))
            slack += sum(stage.rounding for stage in self._forms.saturating if isinstance(stage, _Saturating))
            if index in tensors:
                slack += self._slack_of_inner_codes(value, array, tensors[index])
            found[index] = FloatResult(array, slack)
        return found

    def _run(self, stages: _Stages, tensors: Mapping[int, Array], part: int) -> dict[int, Array]:
        results: dict[int, Array] = {}
        for stage in stages:
            results |= stage.call(self.key, {**tensors, **results}, part)
        return results

    def _slack_of_inner_codes(self, value: Value, in_floats: Array, original: Array) -> float:
        """Returns the slack for an export that rounds inside the span, as LiteRT does. It also notes an overflow."""
        if value.quantization and value.is_quantized:
            low, high, step = real_range(value)
            moved = _distance(in_floats.clip(low, high), value.quantization.dequantize(original))
            self.has_wrapped |= self.overflowing is not None and moved > _WRAPPED_STEPS * step
        else:
            moved = _distance(in_floats, original)
        return _MARGIN * moved if self._rounds_inside else 0


def _has_inner_codes(span: Span) -> bool:
    """Returns whether the original rounds to codes inside the span, and not only at its end."""
    roundings = sum(node.output.is_quantized and not only_copies(node) for node in span.nodes)
    at_its_end = 1 if span.nodes[-1].output.is_quantized else 0
    return roundings > at_its_end or any(node.graphs for node in span.nodes)


def _distance(first: Array, second: Array) -> float:
    return peak(first - second) if first.dtype.kind == "f" and first.shape == second.shape else 0
