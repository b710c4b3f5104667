"""Rewrites the chosen operators as integer ones, with conversions wherever they meet float ones."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace

import numpy as np

from tflite2tf.analyses.stored_values import stored_identity, stored_reals, stored_source
from tflite2tf.comparing.layers import RESCALED
from tflite2tf.ir import Array, Constant, DType, Graph, Model, Node, Quantization, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.conversion import QuantizeTarget
from tflite2tf.ops.traits import Scaling
from tflite2tf.passes.rewriting.nodes import NodeList, uncompared
from tflite2tf.quantization.codes import nearest_codes
from tflite2tf.quantization.ranges import codes_of, covering, per_tensor
from tflite2tf.quantization.rounding import full_scales
from tflite2tf.quantization.scales import bias_quantization
from tflite2tf.quantizer.activations import activation_scales, existing_codes, kernel_of
from tflite2tf.quantizer.calibration import Calibration
from tflite2tf.quantizer.costs import Cost, cost_of
from tflite2tf.quantizer.layers import Layer
from tflite2tf.quantizer.lstm import is_plain_lstm, rewrite_lstm
from tflite2tf.quantizer.weights import Rounded, nearest, rounded

_LARGEST_BIAS = 2**30  # products are added to it
_LEAST_MULTIPLIER = 2.0**-30  # from a sum to a result's code; XNNPACK refuses less than 2**-32


class IntegerRewriter:
    def __init__(
        self, calibration: Calibration, integer: Collection[Node], factors: Mapping[Value, Array], dtype: DType
    ) -> None:
        self._calibration = calibration
        self._integer = integer
        self._factors = factors
        self._dtype = dtype
        self._weights: dict[Hashable, tuple[Rounded, Constant]] = {}  # so that shared ones stay shared
        self._tables: dict[Hashable, Constant] = {}
        self.costs: list[Cost] = []

    def rewrite(self, model: Model) -> None:
        """Leaves the float weights behind as dead nodes."""
        for graph in model.graphs:
            self._rewrite_graph(graph)

    def _rewrite_graph(self, graph: Graph) -> None:
        self._scales = activation_scales(graph, self._calibration, self._integer, self._dtype)
        self._nodes = NodeList()
        self._codes: dict[Value, Value] = {}
        self._requantized: dict[tuple[Value, str], Value] = {}
        needed_as_floats = {value for node in graph.nodes if self._reads_floats(node) for value in node.operands}
        needed_as_floats.update(graph.outputs)
        for node in graph.nodes:
            if node in self._integer:
                self._rewrite(node, needed_as_floats)
                continue
            if not self._reads_floats(node):
                node.inputs = [value and self._codes.get(value, value) for value in node.inputs]
            self._nodes.append(node)
        graph.nodes = list(self._nodes)

    def _reads_floats(self, node: Node) -> bool:
        """A QUANTIZE that the file has takes codes just as well, and so does an operator that reads only a shape."""
        if node.op == "QUANTIZE":
            scheme = node.output.quantization
            return not (node.output.dtype is self._dtype and scheme and scheme.is_per_tensor)
        return node not in self._integer and not traits_of(node).reads_only_shape

    def _rewrite(self, node: Node, needed_as_floats: set[Value]) -> None:
        results = [value for value in node.outputs if value.dtype is DType.FLOAT32]
        weight_noise = 0.0
        layer = Layer.of(node)
        if layer and self._dtype is DType.UINT8:
            self._rewrite_unsigned_layer(layer)
        elif layer:
            weight_noise = self._rewrite_layer(layer)
        elif is_plain_lstm(node):
            rewrite_lstm(node, self._operand(node, node.input(0)), self._scales[node.output], self._nodes)
        else:
            shared = self._scales[results[0]] if results and kernel_of(node).scaling is Scaling.SHARED else None
            node.inputs = [
                self._operand(node, value, shared) if value and value.dtype is DType.FLOAT32 else value
                for value in node.inputs
            ]
        if self._dtype is DType.INT16 and getattr(node.options, "pot_scale_int16", False):
            node.options = node.options._replace(pot_scale_int16=False)
        if results and kernel_of(node).scaling is not Scaling.SHARED:
            seen = self._calibration.tensors[results[0]]
            self.costs.append(cost_of(node, seen, self._scales[results[0]], weight_noise))

        for value in results:
            self._codes[value] = self._as_codes(value, is_beside_it=value in needed_as_floats)
        node.outputs = [self._codes.get(value, value) for value in node.outputs]
        self._nodes.append(node)
        for value in results:
            if value in needed_as_floats:
                self._nodes.op("DEQUANTIZE", self._codes[value], into=value)

    def _as_codes(self, value: Value, is_beside_it: bool) -> Value:
        """Returns a new value for the codes. It takes the float tensor's name and place, unless that stays."""
        codes = replace(value, dtype=self._dtype, quantization=self._scales[value], contents=None)
        if value in self._factors:
            codes.name += RESCALED
        elif is_beside_it:
            codes.name += f"_{self._dtype}"
        if is_beside_it:
            codes.origin = uncompared(value.origin)
        return codes

    def _operand(self, node: Node, value: Value, scale: Quantization | None = None) -> Value:
        """Returns the operand as codes: on this scale, or else on its own."""
        if stored_source(value):
            return self._constant(node, value, scale)
        if value not in self._codes:
            codes = existing_codes(value, self._dtype)
            self._codes[value] = codes or self._quantize(value, self._as_codes(value, is_beside_it=True))
        codes = self._codes[value]
        if scale is None or str(scale) == str(codes.quantization):
            return codes
        if (value, str(scale)) not in self._requantized:
            other = replace(
                codes, name=f"{codes.name}_requantized", quantization=scale, origin=uncompared(codes.origin)
            )
            self._requantized[value, str(scale)] = self._quantize(codes, other)
        return self._requantized[value, str(scale)]

    def _quantize(self, source: Value, result: Value) -> Value:
        return self._nodes.op("QUANTIZE", source, options=QuantizeTarget(self._dtype), into=result)

    def _constant(self, reader: Node, value: Value, scale: Quantization | None) -> Value:
        reals = stored_reals(value)
        if scale is None:
            scale = _scale_of_constant(reals, self._dtype, is_symmetric=traits_of(reader).product is not None)
        key = stored_identity(value), str(scale)
        if key not in self._tables:
            self._tables[key] = Constant.of(codes_of(reals, scale))
        return self._stored(self._tables[key], value, scale)

    def _stored(self, constant: Constant, like: Value, quantization: Quantization) -> Value:
        value = self._nodes.constant(constant, constant.dtype, (stored_source(like) or like).name)
        value.quantization = quantization
        return value

    def _rewrite_layer(self, layer: Layer) -> float:
        """Returns the variance that the rounding of its weights adds to its results."""
        node = layer.node
        product = traits_of(node).product
        source = self._operand(node, layer.input)
        assert product is not None and product.bias is not None and source.quantization is not None
        weights, bias = layer.matrix(), np.zeros(layer.outputs)
        if layer.bias is not None:
            bias = stored_reals(layer.bias).ravel().astype(np.float64)
        moments = self._calibration.layers.get(node)
        if layer.input in self._factors:
            along_depth = layer.along_depth(self._factors[layer.input])
            weights = weights / along_depth[:, None, :]
            moments = moments and moments.times(along_depth)
        if node.output in self._factors:
            weights = weights * self._factors[node.output].reshape(layer.groups, -1, 1)
            bias = bias * self._factors[node.output]

        # Convolutions need a bias. A matrix product that has none is not given one, which would cost 16 bytes a row.
        has_bias = layer.bias is not None or layer.slides != ()
        least_steps = self._least_steps(layer, bias, float(source.quantization.scale[0]))
        key = stored_identity(layer.weights), node.op
        if key not in self._weights or (self._weights[key][0].steps < least_steps.astype(np.float32)).any():
            steps = np.maximum(_steps(layer, weights), least_steps)
            found = (
                nearest(weights, steps, DType.INT8)
                if layer.stored_codes
                else rounded(weights, steps, DType.INT8, moments, has_bias)
            )
            self._weights[key] = (
                found._replace(codes=found.codes.astype(np.int8)),
                layer.as_stored(found.codes, DType.INT8),
            )
        found, constant = self._weights[key]
        scheme = Quantization(DType.INT8, found.steps.ravel(), np.zeros(layer.outputs, np.int64), layer.channel_axis)
        if len(np.unique(scheme.scale)) == 1:
            scheme = per_tensor(DType.INT8, float(scheme.scale[0]), 0)

        inputs = [*node.inputs, *[None] * (product.bias + 1 - len(node.inputs))]
        inputs[product.input] = source
        inputs[product.weights] = self._stored(constant, layer.weights, scheme)
        if has_bias:
            corrected = bias - found.mean_error(weights, moments)
            inputs[product.bias] = self._bias(layer, corrected, source.quantization, scheme)
        node.inputs = inputs
        return found.variance(weights, moments)

    def _rewrite_unsigned_layer(self, layer: Layer) -> None:
        """Its weights have their codes already, with one scale and zero point."""
        node, codes = layer.node, layer.stored_codes
        product = traits_of(node).product
        source = self._operand(node, layer.input)
        assert product is not None and product.bias is not None and source.quantization is not None
        assert codes is not None and codes.quantization is not None
        bias = np.zeros(layer.outputs) if layer.bias is None else stored_reals(layer.bias).ravel().astype(np.float64)
        inputs = [*node.inputs, *[None] * (product.bias + 1 - len(node.inputs))]
        inputs[product.input] = source
        inputs[product.weights] = codes
        inputs[product.bias] = self._bias(layer, bias, source.quantization, codes.quantization)
        node.inputs = inputs

    def _least_steps(self, layer: Layer, bias: Array, input_step: float) -> Array:
        """Returns the finest scale of each output's weights at which its bias fits, and the kernels can rescale."""
        result_step = float(self._scales[layer.node.output].scale[0])
        sum_steps = np.maximum(np.abs(bias) / _LARGEST_BIAS, _LEAST_MULTIPLIER * result_step)
        if self._dtype is DType.INT16:  # its bias has 64 bits
            sum_steps = np.maximum(sum_steps / 2**8, _LEAST_MULTIPLIER * result_step)
        return np.asarray(sum_steps / input_step).reshape(layer.groups, -1, 1)

    def _bias(self, layer: Layer, reals: Array, source: Quantization, weights: Quantization) -> Value:
        dtype = DType.INT64 if self._dtype is DType.INT16 else DType.INT32
        scheme = bias_quantization(source, weights, dtype)
        codes = Constant.of(nearest_codes(reals, scheme.scale, limits=dtype.limits), dtype)
        return self._stored(codes, layer.bias or Value(f"{layer.node.output.name}/bias"), scheme)


def _steps(layer: Layer, weights: Array) -> Array:
    """Returns the scale of each output's weights: the file's own if it has quantized them, so that the codes stay."""
    codes = layer.stored_codes
    if codes is not None and codes.quantization is not None:
        return np.resize(codes.quantization.scale, layer.outputs).reshape(layer.groups, -1, 1)
    return full_scales(weights, DType.INT8.limits[1])


def _scale_of_constant(reals: Array, dtype: DType, is_symmetric: bool) -> Quantization:
    low, high = float(reals.min(initial=0)), float(reals.max(initial=0))
    if is_symmetric or dtype is DType.INT16:
        return per_tensor(dtype, max(-low, high) / dtype.limits[1] or 1.0, 0)
    return covering(low, high, dtype)
