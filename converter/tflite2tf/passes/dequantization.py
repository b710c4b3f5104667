"""Rewrites a quantized model as a float32 one that means the same real numbers.

A quantized range is a clamp, and old uint8 models carry their ReLU6 nowhere else:

>>> model = parse('''
... x = input uint8[4] scale=0.1 zero_point=128
... y = ADD(x, x) uint8 scale=0.023529412 zero_point=0
... ''')
>>> [(node.op, node.options.fused_activation_function) for node in dequantize(model).graphs[0].nodes]
[('ADD', 'RELU6')]

A dequantized value keeps its `quantization`, which tells what it was.
"""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from tflite2tf.analyses.float_forms import why_no_float_form
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Constant, DType, Graph, Model, Node, Quantization, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.conversion import CastOptions, FakeQuantization
from tflite2tf.ops.quant_spec import quant_spec_of
from tflite2tf.ops.traits import Codes, Product
from tflite2tf.passes.dense_as_convolution import dense_as_convolution
from tflite2tf.passes.implied_clamps import append_clamps
from tflite2tf.passes.pipeline import infer_types
from tflite2tf.passes.rewriting.nodes import NodeList, detach_output, entry_graphs
from tflite2tf.quantization.codes import code_limits
from tflite2tf.quantization.ranges import real_range
from tflite2tf.quantization.scales import bias_quantization

_CELL_STATE = 19


def dequantize(model: Model, *, fake_quantize: bool = False) -> Model:
    """With `fake_quantize`, weights and activations are rounded to their former codes' values, in float."""
    for value in (value for graph in model.graphs for value in graph.values()):
        if value.quantization and value.dtype and value.is_quantized:
            value.quantization = value.quantization._replace(dtype=value.dtype)  # the file's type may be stale
    problems = [
        f"{node.place}: {problem}" for node in model.nodes() if (problem := why_no_float_form(node)) is not None
    ]
    if problems:
        raise UnsupportedError(problems)
    for node in model.nodes():
        node.options = _options_as_computed(node)
    if fake_quantize:
        dense_as_convolution(model)
    quantized = {value for graph in model.graphs for value in graph.values() if value.is_quantized}
    constants: dict[Hashable, Constant] = {}
    for graph in model.graphs:
        _Rewriter(model, graph, quantized, constants, fake_quantize).run()
    for node in model.nodes():
        for value in node.outputs:
            if value.referent is not None and value.referent.is_quantized:
                value.referent.dtype = DType.FLOAT32
    return infer_types(model)


def _options_as_computed(node: Node) -> Any:
    """The integer recurrent kernels go their own way, whatever their options say."""
    if node.op == "SVDF" and node.input(0).is_quantized:
        return node.options._replace(fused_activation_function="NONE")
    if "LSTM" in node.op and node.input(0).is_quantized and (cell := node.optional_input(_CELL_STATE)):
        limit = -real_range(cell)[0]  # where the cell state saturates
        return node.options._replace(
            fused_activation_function="TANH", cell_clip=min(node.options.cell_clip or limit, limit)
        )
    return node.options


def _mapping(value: Value, quantized: set[Value]) -> tuple[float, int] | None:
    """The scale and zero point; for a plain integer, those that leave it as it is. None if there are several."""
    if value not in quantized or value.quantization is None:
        return 1.0, 0
    if not value.quantization.is_per_tensor:
        return None
    return float(value.quantization.scale.flat[0]), int(value.quantization.zero_point.flat[0])


class _Rewriter:
    def __init__(
        self, model: Model, graph: Graph, quantized: set[Value], constants: dict[Hashable, Constant], fake: bool
    ) -> None:
        self._model = model
        self._graph = graph
        self._quantized = quantized
        self._constants = constants
        self._fake = fake
        self._nodes = NodeList()
        self._aliases: dict[Value, Value] = {}
        self._codes: dict[Value, Constant] = {}
        self._former_types = {value: value.dtype for value in graph.values()}

    def run(self) -> None:
        graph = self._graph
        for value in (value for value in (*graph.inputs, *graph.variables) if value in self._quantized):
            value.dtype = DType.FLOAT32
            if self._fake and value in graph.inputs and graph in entry_graphs(self._model) and _can_fake(value):
                fed = replace(value)
                graph.replace_input(value, fed)
                value.name, value.origin = f"{value.name}/rounded", None
                self._round(fed, value)
        for node in graph.nodes:
            if self._quantized.isdisjoint((*node.operands, *node.outputs)):
                node.inputs = [value and self._aliases.get(value, value) for value in node.inputs]
                self._nodes.append(node)
            elif node.op == "Const":
                self._rewrite_constant(node)
            else:
                self._rewrite(node)
        graph.nodes = list(self._nodes)

    def _rewrite_constant(self, node: Node) -> None:
        value, codes = node.output, node.options
        assert value.quantization is not None
        self._codes[value] = codes
        self._nodes.append(Node.const(self._real(codes, value.quantization), value))
        readers = [traits_of(reader) for reader in value.readers]
        if readers and all(traits.writes_resource for traits in readers):
            return  # a variable's first value is not trained, so it stays on its steps
        # TFLiteConverter fails on some with a per-channel node, but finds the scales again from the weights alone.
        products = filter(None, (traits.product for traits in readers))
        fakes_per_channel = all(product.fakes_per_channel for product in products)
        if self._fake and _can_fake(value) and (value.quantization.is_per_tensor or fakes_per_channel):
            is_narrow = code_limits(codes, value.quantization) != codes.dtype.limits
            rounded = Value(f"{value.name}/rounded", DType.FLOAT32, value.shape, value.quantization)
            self._round(value, rounded, is_narrow)
            self._aliases[value] = rounded

    def _real(self, codes: Constant, quantization: Quantization) -> Constant:
        entries = [
            (array.dtype, array.shape, array.tobytes()) for array in (quantization.scale, quantization.zero_point)
        ]
        key = (codes, *entries, quantization.axis, quantization.block_shape)
        return self._constants.setdefault(
            key, Constant.derived(DType.FLOAT32, codes.shape, quantization.dequantize, codes)
        )

    def _round(self, source: Value, into: Value, narrow_range: bool = False) -> None:
        assert into.quantization is not None
        self._nodes.op("FakeQuantize", source, options=FakeQuantization(into.quantization, narrow_range), into=into)

    def _rewrite(self, node: Node) -> None:
        traits = traits_of(node)
        if traits.product:
            self._rewrite_bias(node, traits.product)
        if traits.codes in (Codes.AS_THEY_ARE, Codes.AS_SYMMETRIC):
            self._match_scales(node)
        rounded = node.output if node.op == "QUANTIZE" and self._rounds_for_arithmetic(node) else None
        node.inputs = [value and self._aliases.get(value, value) for value in node.inputs]
        node.intermediates = ()
        self._drop_quant_spec(node)
        if node.op in ("QUANTIZE", "DEQUANTIZE") or (node.op == "CAST" and node.output in self._quantized):
            node.become("CAST", node.inputs, CastOptions(DType.FLOAT32))
        if (traits.product or traits.lookup) and node.output.dtype is DType.FLOAT16:
            self._append_in_float32(node)
        else:
            self._nodes.append(node)
        if getattr(node.options, "fused_activation_function", "") == "TANH" and node.op == "FULLY_CONNECTED":
            node.options = node.options._replace(fused_activation_function="NONE")  # only the hybrid kernel has it
            result = detach_output(node)
            self._nodes.op("TANH", node.output, into=result)
        for index, value in enumerate(list(node.outputs)):
            if value in self._quantized:
                value.dtype = DType.FLOAT32
                self._limit(node, index)
        if node.op == "CAST" and node.input(0).dtype is node.output.dtype and node.output is not rounded:
            self._drop_copy(node)

    def _drop_quant_spec(self, node: Node) -> None:
        """The weights already have the zero point that it implies, unless they are fed or have other readers."""
        if (spec := quant_spec_of(node)) is None:
            return
        node.options, weights = node.options._replace(quant_spec=b""), node.input(1)
        if spec.zero_point and weights.quantization and not weights.quantization.zero_point.any():
            offsets = spec.zero_point * weights.quantization.scale.reshape(-1, 1)
            shift = self._nodes.constant(offsets, DType.FLOAT32, f"{weights.name}/offset")
            node.inputs[1] = self._nodes.op("SUB", weights, shift)

    def _append_in_float32(self, node: Node) -> None:
        """For an operator that has float16 beside its weights, which are now float32."""
        for index, value in enumerate(node.inputs):
            if value is not None and value.dtype is DType.FLOAT16:
                node.inputs[index] = self._nodes.op("CAST", value, options=CastOptions(DType.FLOAT32))
        result = detach_output(node)
        node.output.dtype, node.output.origin = DType.FLOAT32, None
        self._nodes.append(node)
        self._nodes.op("CAST", node.output, options=CastOptions(DType.FLOAT16), into=result)

    def _rounds_for_arithmetic(self, quantize: Node) -> bool:
        """Such a result stays a tensor, so that the validator can give its readers LiteRT's rounded values."""
        before, after = (_mapping(value, self._quantized) for value in (quantize.input(0), quantize.output))
        is_lossless = before is not None and after is not None and before[0] == after[0]
        return not is_lossless and any(node.op != "CONCATENATION" for node in quantize.output.readers)

    def _limit(self, node: Node, index: int) -> None:
        """Keeps a result within its former range; with fake quantization, on its former steps too."""
        value, moves_codes = node.outputs[index], traits_of(node).codes is Codes.AS_THEY_ARE and node.op != "CAST"
        if node.graphs or node.op == "READ_VARIABLE":
            return
        if self._fake and _can_fake(value):
            detach_output(node, index)
            self._round(node.outputs[index], value)
        elif not moves_codes:
            append_clamps(self._nodes, node, index)

    def _drop_copy(self, node: Node) -> None:
        """A conversion that has nothing left to do goes, unless its result is one of the graph's outputs."""
        if node.output not in self._graph.outputs and node.output.referent is None:
            self._aliases[node.output] = node.input(0)
            position = next(i for i in reversed(range(len(self._nodes))) if self._nodes[i] is node)
            del self._nodes[position]
            for clamp in self._nodes[position:]:
                clamp.inputs = [node.input(0) if value is node.output else value for value in clamp.inputs]

    def _rewrite_bias(self, node: Node, product: Product) -> None:
        """The kernel takes the bias to have the product of the scales of the input and the weights."""
        source, weights = node.input(product.input), node.input(product.weights)
        if product.bias is None or source.quantization is None or weights.quantization is None:
            return
        if weights.quantization.has_nd_blocks:  # that kernel reads the bias's own scales
            return
        bias = node.optional_input(product.bias)
        if bias is None or self._former_types[bias] not in (DType.INT32, DType.INT64) or bias.constant is None:
            return
        channels = weights.quantization.scale.size
        if source.quantization.scale.size > 1 or (channels > 1 and bias.constant.shape[-1:] != (channels,)):
            raise UnsupportedError(f"{node.place}: the scales of its input and weights do not give one for each bias")
        codes = self._codes.get(bias, bias.constant)
        quantization = bias_quantization(source.quantization, weights.quantization, codes.dtype, len(codes.shape) - 1)
        real = self._nodes.constant(self._real(codes, quantization), DType.FLOAT32, bias.name)
        real.origin = bias.origin
        node.inputs[product.bias] = real

    def _match_scales(self, node: Node) -> None:
        target = _mapping(node.output, self._quantized)
        for index, value in enumerate(node.inputs):
            if value is None or (node.op != "CAST" and self._former_types[value] != self._former_types[node.output]):
                continue
            source = _mapping(value, self._quantized)
            if value.dtype is not DType.FLOAT32:
                value = self._nodes.op("CAST", value, options=CastOptions(DType.FLOAT32))
                node.inputs[index] = value
            elif value not in self._quantized:  # a float that is cast to codes loses its fraction
                whole = self._nodes.op("CAST", value, options=CastOptions(DType.INT32))
                value = node.inputs[index] = self._nodes.op("CAST", whole, options=CastOptions(DType.FLOAT32))
            if source is None or target is None or source == target:
                continue
            if not source[0]:
                raise UnsupportedError(f"{node.place}: it rescales codes whose scale is 0, and has no float form")
            value = self._aliases.get(value, value)
            if node.output not in self._quantized:  # the codes themselves, which are whole numbers
                step = self._nodes.constant(source[0], DType.FLOAT32, f"{value.name}/scale")
                value, source = self._nodes.op("ROUND", self._nodes.op("DIV", value, step)), (1.0, source[1])
            factor = self._nodes.constant(target[0] / source[0], DType.FLOAT32, f"{value.name}/factor")
            shift = self._nodes.constant((source[1] - target[1]) * target[0], DType.FLOAT32, f"{value.name}/shift")
            node.inputs[index] = self._nodes.op("ADD", self._nodes.op("MUL", value, factor), shift)


def _can_fake(value: Value) -> bool:
    """TensorFlow's ops take up to 16 bits, and one scale and whole zero point for the tensor or for each channel."""
    quantization = value.quantization
    if quantization is None or quantization.block_shape or quantization.dtype.bits > 16:
        return False
    return bool((quantization.scale > 0).all() and not (quantization.zero_point % 1).any())
