"""Stores weights in 8 or 4 bits, while the activations stay float."""

import math
from collections.abc import Collection, Hashable

import numpy as np

from tflite2tf.analyses.stored_values import stored_identity, stored_reals, stored_source
from tflite2tf.ir import Constant, DType, Model, Node, Quantization, Value
from tflite2tf.ops import traits_of
from tflite2tf.passes.rewriting.nodes import NodeList, detach_output
from tflite2tf.quantization.codes import nearest_codes
from tflite2tf.quantization.ranges import codes_of, covering
from tflite2tf.quantization.rounding import full_scales, tight_scales
from tflite2tf.quantizer.calibration import Calibration
from tflite2tf.quantizer.costs import Cost, cost_of_weights
from tflite2tf.quantizer.layers import Layer
from tflite2tf.quantizer.weights import rounded

_LEAST_ELEMENTS = 1024  # fewer save too little to be worth their error
_LEAST_DEPTH_FOR_4_BITS = 32  # a depthwise filter has a scale for every 9 weights, and is harmed most
_LEAST_STEP = 2.0**-100


def quantize_weights(model: Model, dtype: DType, calibration: Calibration, keep_float: Collection[Node]) -> list[Cost]:
    """Rewrites the model in place, and leaves the float weights behind as dead nodes. Calibration is optional."""
    rewriter = _Rewriter(dtype, calibration)
    for graph in model.graphs:
        rewriter.nodes = NodeList()
        for node in graph.nodes:
            if node in keep_float or not node.outputs or node.output.dtype is not DType.FLOAT32:
                rewriter.nodes.append(node)
            else:
                rewriter.rewrite(node)
        graph.nodes = list(rewriter.nodes)
    return rewriter.costs


def _is_float_weight(value: Value | None) -> bool:
    source = stored_source(value) if value else None
    return source is not None and source.dtype is not None and source.dtype.is_float


def _is_worth_it(weights: list[Value]) -> bool:
    if not all(map(_is_float_weight, weights)):
        return False
    size = sum(math.prod(size for size in value.shape or () if isinstance(size, int)) for value in weights)
    return size >= _LEAST_ELEMENTS and all(np.isfinite(stored_reals(value)).all() for value in weights)


class _Rewriter:
    def __init__(self, dtype: DType, calibration: Calibration) -> None:
        self._dtype = dtype
        self._calibration = calibration
        self._made: dict[Hashable, tuple[Constant, Quantization]] = {}  # so that shared weights stay shared
        self.nodes = NodeList()
        self.costs: list[Cost] = []

    def rewrite(self, node: Node) -> None:
        traits = traits_of(node)
        hybrid = [value for index in traits.hybrid_weights if (value := node.optional_input(index))]
        if layer := Layer.of(node):
            if _is_worth_it([layer.weights]):
                self._rewrite_layer(layer)
        elif hybrid and not traits.product and _is_worth_it(hybrid) and _has_only_matrices(node, hybrid):
            has_row_scales = traits.lookup is not None
            node.inputs = [self._symmetric(v, has_row_scales) if v and v in hybrid else v for v in node.inputs]
            _ask_for_asymmetric_inputs(node)
        elif traits.lookup and traits.integer_kernel and not hybrid and _is_worth_it([node.input(traits.lookup.table)]):
            self._look_up_codes(node, traits.lookup.table)
            return
        self.nodes.append(node)

    def _rewrite_layer(self, layer: Layer) -> None:
        node, weights = layer.node, layer.matrix()
        traits = traits_of(node)
        assert traits.product is not None and traits.product.bias is not None
        moments = self._calibration.layers.get(node)
        key = stored_identity(layer.weights), node.op
        mean_error = np.zeros(layer.outputs)
        if key not in self._made:
            dtype = self._dtype if layer.depth >= _LEAST_DEPTH_FOR_4_BITS else DType.INT8
            limit = dtype.limits[1]
            steps = tight_scales(weights, limit) if dtype is DType.INT4 else full_scales(weights, limit)
            found = rounded(weights, np.maximum(steps, _LEAST_STEP), dtype, moments, has_bias=layer.bias is not None)
            zeros = np.zeros(layer.outputs, np.int64)
            scheme = Quantization(dtype, found.steps.ravel(), zeros, layer.channel_axis)
            self._made[key] = layer.as_stored(found.codes, dtype), scheme
            self.costs.append(cost_of_weights(node, weights, found, moments))
            mean_error = found.mean_error(weights, moments)
        if layer.bias is not None and _is_float_weight(layer.bias):  # XNNPACK takes no float16 bias beside codes
            corrected = stored_reals(layer.bias).ravel() - mean_error
            name = (stored_source(layer.bias) or layer.bias).name
            node.inputs[traits.product.bias] = self.nodes.constant(corrected, DType.FLOAT32, name)
        codes = self._stored(layer.weights, *self._made[key])
        if traits.hybrid_weights and layer.groups == 1:
            node.inputs[traits.product.weights] = codes
            _ask_for_asymmetric_inputs(node)
        else:  # XNNPACK has no such kernel, and unpacks the weights once
            floats = Value(f"{codes.name}_dequantized", DType.FLOAT32, layer.shape)
            node.inputs[traits.product.weights] = self.nodes.op("DEQUANTIZE", codes, into=floats)

    def _symmetric(self, value: Value, has_row_scales: bool) -> Value:
        key = stored_identity(value), has_row_scales
        if key not in self._made:
            reals = stored_reals(value)
            rows = reals.reshape(len(reals) if has_row_scales else 1, -1)
            steps = np.maximum(full_scales(rows, DType.INT8.limits[1]), _LEAST_STEP).astype(np.float32)
            codes = Constant.of(nearest_codes(rows, steps).reshape(reals.shape), DType.INT8)
            self._made[key] = codes, Quantization(DType.INT8, steps.ravel(), np.zeros(len(steps), np.int64))
        return self._stored(value, *self._made[key])

    def _look_up_codes(self, node: Node, position: int) -> None:
        """Picks the rows as codes, and dequantizes only those."""
        table = node.input(position)
        key = stored_identity(table), "table"
        if key not in self._made:
            reals = stored_reals(table)
            scheme = covering(float(reals.min()), float(reals.max()), DType.INT8)
            self._made[key] = Constant.of(codes_of(reals, scheme)), scheme
        codes = node.inputs[position] = self._stored(table, *self._made[key])
        rows = detach_output(node)
        node.output.dtype = DType.INT8
        node.output.quantization = codes.quantization
        self.nodes.append(node)
        self.nodes.op("DEQUANTIZE", node.output, into=rows)

    def _stored(self, like: Value, constant: Constant, quantization: Quantization) -> Value:
        value = self.nodes.constant(constant, constant.dtype, (stored_source(like) or like).name)
        value.quantization = quantization
        return value


def _has_only_matrices(node: Node, weights: list[Value]) -> bool:
    """An LSTM's peepholes are vectors too, but its hybrid kernel takes no diagonal in place of a matrix."""
    return not getattr(node.options, "diagonal_recurrent_tensors", False) and all(value.rank for value in weights)


def _ask_for_asymmetric_inputs(node: Node) -> None:
    """The kernel rounds its inputs on each call. With a zero point, those behind a ReLU get twice the codes."""
    if hasattr(node.options, "asymmetric_quantize_inputs"):
        node.options = node.options._replace(asymmetric_quantize_inputs=True)
