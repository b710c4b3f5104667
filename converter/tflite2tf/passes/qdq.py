"""Splits quantized operators into DEQUANTIZE, the float operator and QUANTIZE. Every tensor of codes stays.

>>> model = parse('''
... x = input uint8[4] scale=0.1 zero_point=128
... y = ADD(x, x, fused_activation_function=RELU) uint8 scale=0.2 zero_point=0
... ''')
>>> operators(split_into_qdq(model))
['DEQUANTIZE', 'ADD', 'QUANTIZE']

An operator with float data and quantized weights gets only a DEQUANTIZE of the weights. These stay as they are:
operators that move or compare codes, those whose kernels are far from any float form, and integer operators in a
recurrence or a subgraph, where a step of difference would be fed back.
"""

import math
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from tflite2tf.analyses.float_forms import why_no_float_form
from tflite2tf.ir import DType, Graph, Model, Node, Quantization, Value, dims
from tflite2tf.ops import traits_of
from tflite2tf.ops.activation import fused_bounds
from tflite2tf.ops.conversion import CastOptions, HybridWeights, QuantizeTarget
from tflite2tf.ops.quant_spec import quant_spec_of
from tflite2tf.ops.rules import same_quantization
from tflite2tf.ops.traits import Axes, Codes, Values
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.pipeline import infer_types
from tflite2tf.passes.rewriting.nodes import NodeList, entry_graphs
from tflite2tf.quantization.ranges import real_range
from tflite2tf.quantization.scales import bias_quantization

ACTIVATION_CODES = (DType.INT8, DType.UINT8, DType.INT16, DType.UINT16)
_INDICES = (DType.INT32, DType.INT64)
_MOST_STEPS = 2**30  # of the result, that the kernels have room for


def split_into_qdq(model: Model) -> Model:
    entries = entry_graphs(model)
    for graph in model.graphs:
        _Splitter(graph).run(splits_integers=graph in entries)
    return infer_types(remove_dead_nodes(model))


def is_plain_activation(value: Value) -> bool:
    """Whether its codes have one usable scale, and a zero point that is a code."""
    quantization = value.quantization
    if quantization is None or value.dtype not in ACTIVATION_CODES or not quantization.is_per_tensor:
        return False
    (low, high), scale = value.dtype.limits, quantization.scale.flat[0]
    return bool(np.finfo(np.float32).tiny <= scale < np.inf and quantization.zero_point.flat[0] in range(low, high + 1))


def _computes_with_reals(node: Node) -> bool:
    traits = traits_of(node)
    if node.op in ("Const", "DEQUANTIZE") or not node.outputs or why_no_float_form(node):
        return False
    if traits.codes is Codes.AS_THEY_ARE:  # a pooling or a resize means the same on reals, if it keeps its scale
        is_mixing = traits.values is Values.CONTINUOUS and traits.axes is Axes.IMAGE
        return is_mixing and same_quantization(node.input(0), node.output)
    if traits.values is Values.COPIED and all(same_quantization(value, node.output) for value in node.operands):
        return False
    return traits.codes is Codes.AS_REALS and traits.values in (Values.CONTINUOUS, Values.COPIED)


def _is_hybrid(node: Node) -> bool:
    quantized = [value for value in node.operands if value.is_quantized]
    has_float_results = all(value.dtype and value.dtype.is_float for value in node.outputs)
    takes_floats = any(value.dtype and value.dtype.is_float for value in node.operands)
    return bool(quantized) and has_float_results and takes_floats


def _is_integer(node: Node) -> bool:
    """Whether it takes codes to codes of the same type, with operands that DEQUANTIZE can say."""
    traits = traits_of(node)
    if traits.axes is Axes.RECURRENT or len(node.outputs) != 1 or not is_plain_activation(node.output):
        return False
    if traits.product is None:
        data = [value for value in node.operands if value.is_quantized or value.dtype not in _INDICES]
        return all(is_plain_activation(value) and value.dtype is node.output.dtype for value in data)
    data, weights, bias = [node.input(traits.product.input)], node.input(traits.product.weights), _integer_bias(node)
    if not is_plain_activation(data[0]) or not weights.is_quantized or weights.quantization is None:
        return False
    if bias is None:
        return True
    # Only a constant can be given the scales that the kernel takes it to have.
    count = weights.quantization.scale.size
    return (
        bias.is_quantized if weights.has_nd_blocks else bool(bias.constant) and (count == 1 or bias.shape == (count,))
    )


def _kernel_is_near_floats(node: Node) -> bool:
    """Whether LiteRT's result is within a step or two of the true one."""
    traits, dtype, source = traits_of(node), node.output.dtype, node.input(0)
    if rescaling_may_overflow(node) or 0 in (source.shape or ()):
        return False
    match node.op:
        case "BATCH_MATMUL":  # with a scale for each channel it gives only zeros, and the importer warns of that
            weights = node.input(1).quantization
            return weights is not None and (weights.is_per_tensor or weights.has_nd_blocks)
        case "CONCATENATION":  # only this one rescales
            return dtype is DType.UINT8
        case "DIV" | "REDUCE_PROD":
            return False
        case "RESIZE_BILINEAR" if dtype is not DType.UINT8:
            return dtype is DType.INT8 and _has_exact_positions(node)
    return not (traits.approximates and dtype in (DType.INT16, DType.UINT16))  # those interpolate in tables


def rescaling_may_overflow(node: Node) -> bool:
    """As where the result was always zero in calibration, and so has a vanishing scale."""
    operands = (value for value in node.operands if value.is_quantized and value is not _integer_bias(node))
    spans = [float(v.quantization.scale.max()) * 2.0**v.dtype.bits for v in operands if v.quantization and v.dtype]
    widest = math.prod(spans) if traits_of(node).product or node.op == "MUL" else max(spans, default=0)
    return widest > _MOST_STEPS * real_range(node.output)[2]


def _has_exact_positions(resize: Node) -> bool:
    """The kernel has ten bits for the step from pixel to pixel."""
    sources, targets = ((value.shape or (None,) * 4)[1:3] for value in (resize.input(0), resize.output))
    if not dims.is_static(sources) or not dims.is_static(targets):
        return False
    trim = resize.options.align_corners
    return all(
        target <= trim or (source - trim) * 2**9 % (target - trim) == 0 for source, target in zip(sources, targets)
    )


def _integer_bias(node: Node) -> Value | None:
    product = traits_of(node).product
    bias = None if product is None or product.bias is None else node.optional_input(product.bias)
    return bias if bias and bias.dtype and bias.dtype.is_integer else None


class _Splitter:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._nodes = graph, NodeList()
        self._reals: dict[Hashable, Value] = {}

    def run(self, splits_integers: bool) -> None:
        for node in self._graph.nodes:
            first = len(self._nodes)
            is_quantized = any(value.is_quantized for value in node.operands) and _computes_with_reals(node)
            if is_quantized and _is_hybrid(node):
                self._split_hybrid(node)
            elif is_quantized and splits_integers and _is_integer(node) and _kernel_is_near_floats(node):
                self._split_integer(node)
            else:
                self._nodes.append(node)
            for new in self._nodes[first:]:
                new.position = node.position
        self._graph.nodes = list(self._nodes)

    def _real(self, value: Value) -> Value:
        if value not in self._reals:
            real = Value(f"{value.name}/dequantized", DType.FLOAT32, value.shape)
            self._reals[value] = self._nodes.op("DEQUANTIZE", value, into=real)
        return self._reals[value]

    def _with_quantization(self, value: Value, quantization: Quantization) -> Value:
        assert value.constant is not None
        self._nodes.append(Node.const(value.constant, replace(value, quantization=quantization, contents=None)))
        return self._nodes[-1].output

    def _split_hybrid(self, node: Node) -> None:
        spec, weights = quant_spec_of(node), node.optional_input(1)
        node.inputs = [value and (self._real(value) if value.is_quantized else value) for value in node.inputs]
        if weights and weights.is_quantized and (dequantize := node.input(1).producer):
            dequantize.options = HybridWeights()
        if spec:
            node.options = node.options._replace(quant_spec=b"")
            if spec.zero_point and weights and weights.quantization and not weights.quantization.zero_point.any():
                offsets = spec.zero_point * weights.quantization.scale.reshape(-1, 1)
                shift = self._nodes.constant(offsets, DType.FLOAT32, f"{weights.name}/offset")
                node.inputs[1] = self._nodes.op("SUB", node.input(1), shift)
        for index, value in enumerate(node.inputs):
            if value and value.dtype is DType.FLOAT16:
                node.inputs[index] = self._nodes.op("CAST", value, options=CastOptions(DType.FLOAT32))
        self._nodes.append(node)
        if node.op == "FULLY_CONNECTED" and node.options.fused_activation_function == "TANH":
            node.options = node.options._replace(fused_activation_function="NONE")  # only the hybrid kernel has it
            result = _in_floats(node)
            self._nodes.op("TANH", node.output, into=result)
        if (last := self._nodes[-1]).output.dtype is DType.FLOAT16:
            result = _in_floats(last)
            self._nodes.op("CAST", last.output, options=CastOptions(DType.FLOAT16), into=result)

    def _split_integer(self, node: Node) -> None:
        traits, bias = traits_of(node), _integer_bias(node)
        if bias and traits.product and traits.product.bias is not None:
            data, weights = (node.input(index).quantization for index in traits.product[:2])
            assert data and weights and bias.dtype
            if not weights.has_nd_blocks:  # that kernel reads the bias's own scales
                quantization = bias_quantization(data, weights, bias.dtype)
                node.inputs[traits.product.bias] = self._with_quantization(bias, quantization)
        node.inputs = [value and (self._real(value) if value.is_quantized else value) for value in node.inputs]
        if traits.fuses_clamp and _saturates_within(node.output, *fused_bounds(node)):
            node.options = node.options._replace(fused_activation_function="NONE")
        codes = _in_floats(node)
        self._nodes.append(node)
        assert codes.dtype is not None
        self._nodes.op("QUANTIZE", node.output, options=QuantizeTarget(codes.dtype), into=codes)


def _saturates_within(value: Value, low: float, high: float) -> bool:
    """Then quantizing does the work of the clamp, and runtimes fuse the operator without it."""
    least, most, step = real_range(value)
    return low < least + step / 2 and high > most - step / 2


def _in_floats(node: Node) -> Value:
    """Gives the node a float32 result, and returns the one that it had."""
    old = node.output
    node.outputs[0] = Value(f"{old.name}/{node.op.lower()}", DType.FLOAT32, old.shape)
    return old
