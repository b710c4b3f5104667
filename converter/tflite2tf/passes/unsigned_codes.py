"""Holds the int8 tensors of a QDQ graph as uint8, with every code and zero point 128 higher.

>>> from tflite2tf.passes.qdq import split_into_qdq
>>> model = parse('''
... x = input int8[4] scale=0.1 zero_point=-3
... a = ADD(x, x) int8 scale=0.2 zero_point=0
... y = MUL(a, a) int8 scale=0.5 zero_point=1
... ''')
>>> nodes = make_codes_unsigned(split_into_qdq(model)).graphs[0].nodes
>>> [int(node.output.quantization.zero_point[0]) for node in nodes if node.op == "QUANTIZE"]
[125, 128, 129, 1]

On x86, ONNX Runtime has integer kernels only for uint8 activations, and converts none that has two readers. Without
VNNI, it adds their products with int8 weights in pairs that saturate at 16 bits, so such weights become uint8 too.
The real numbers stay the same, and so do the types of the inputs and the outputs.
"""

from dataclasses import replace

import numpy as np

from tflite2tf.ir import Constant, DType, Graph, Model, Node, Quantization, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.conversion import QuantizeTarget
from tflite2tf.ops.rules import same_quantization
from tflite2tf.ops.traits import Axes, Values
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.pipeline import infer_types
from tflite2tf.passes.qdq import is_plain_activation
from tflite2tf.passes.rewriting.nodes import NodeList, entry_graphs

_OFFSET = 128
_SAFE_WEIGHT = 64  # 2 * 255 * 64 < 2**15
_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")
_KEEP_ORDER = ("ARG_MAX", "ARG_MIN")
_MOVES = (Axes.RESHAPING, Axes.PADDING, Axes.JOINING, Axes.SPLITTING, Axes.IMAGE)
_OTHER_MOVES = ("TRANSPOSE", "SLICE", "STRIDED_SLICE", "PACK", "UNPACK")


def make_codes_unsigned(model: Model, *, weights: bool = True) -> Model:
    for graph in entry_graphs(model):
        if layers := paired_operators(graph):
            _Shifter(graph, layers, weights).run()
    return infer_types(remove_dead_nodes(model))


def paired_operators(graph: Graph) -> set[Node]:
    """The float operators between a DEQUANTIZE of activations and a QUANTIZE, of which runtimes make integer ones."""
    rounded = (node.input(0).producer for node in graph.nodes if node.op == "QUANTIZE")
    return {node for node in rounded if node and any(map(_is_dequantized_activation, node.operands))}


def _is_dequantized_activation(value: Value) -> bool:
    return value.producer is not None and value.producer.op == "DEQUANTIZE" and not value.producer.input(0).constant


def _signed(values: list[Value]) -> list[Value]:
    return [value for value in values if value.dtype is DType.INT8]


def _takes_either_type(node: Node) -> bool:
    traits, values = traits_of(node), _signed([*node.operands, *node.outputs])
    if not all(map(is_plain_activation, values)):
        return False
    if node.op in (*_CONVERSIONS, *_KEEP_ORDER) or traits.reads_only_shape:
        return True
    is_move = traits.values is Values.COPIED and (traits.axes in _MOVES or node.op in _OTHER_MOVES)
    return is_move and all(same_quantization(value, node.output) for value in values)


def _saturating_weights(layer: Node) -> Node | None:
    """The DEQUANTIZE of its weights, if two of their products may sum to more than 16 bits hold."""
    product = traits_of(layer).product
    data, weights = (layer.input(index).producer for index in product[:2]) if product else (None, None)
    if not data or not weights or {data.op, weights.op} != {"DEQUANTIZE"} or layer.op == "TRANSPOSE_CONV":
        return None  # it runs in floats
    codes, channels = weights.input(0), (layer.input(0).shape or (None,))[-1]
    if data.input(0).dtype not in (DType.INT8, DType.UINT8) or codes.dtype is not DType.INT8 or not codes.constant:
        return None
    if codes.quantization is None or codes.quantization.block_shape:
        return None  # no runtime makes an integer kernel of these
    if layer.op == "DEPTHWISE_CONV_2D" and channels == codes.constant.shape[-1] != 1:
        return None  # its kernel takes one product at a time
    array = codes.constant.numpy()
    return weights if max(-int(array.min(initial=0)), int(array.max(initial=0))) > _SAFE_WEIGHT else None


def _shifted(value: Value) -> Quantization:
    assert value.quantization is not None
    return value.quantization._replace(dtype=DType.UINT8, zero_point=value.quantization.zero_point + _OFFSET)


class _Shifter:
    def __init__(self, graph: Graph, layers: set[Node], shifts_weights: bool) -> None:
        self._shifts_weights = shifts_weights
        self._graph = graph
        self._layers = layers
        self._nodes = NodeList()
        self._unsigned: dict[Value, Value] = {}
        self._flexible = {node for node in graph.nodes if node.op != "Const" and _takes_either_type(node)}
        others = (node for node in graph.nodes if node not in self._flexible)
        self._fixed = {*graph.inputs, *graph.outputs, *(v for node in others for v in (*node.operands, *node.outputs))}

    def run(self) -> None:
        changing = {node for node in self._flexible if self._gains(node)}
        if self._shifts_weights:
            changing |= set(filter(None, map(_saturating_weights, self._layers)))
        for node in self._graph.nodes:
            first = len(self._nodes)
            if node in changing:
                self._shift(node)
            else:
                self._nodes.append(node)
            for new in self._nodes[first:]:
                new.position = node.position
        self._graph.nodes = list(self._nodes)

    def _gains(self, node: Node) -> bool:
        """Whether it touches a value that becomes uint8, or is one of the conversions around a layer."""
        if not self._fixed.issuperset(_signed([*node.operands, *node.outputs])):
            return True
        if node.op == "DEQUANTIZE":
            readers = self._layers.intersection(node.output.readers)
            is_weights = node.input(0).constant and any(traits_of(reader).product for reader in readers)
            return bool(readers) and not is_weights
        return node.op == "QUANTIZE" and node.input(0).producer in self._layers

    def _shift(self, node: Node) -> None:
        node.inputs = [self._as_unsigned(v) if v and v.dtype is DType.INT8 else v for v in node.inputs]
        self._nodes.append(node)
        for index, value in enumerate(node.outputs):
            if value.dtype is not DType.INT8:
                continue
            if node.op == "QUANTIZE":
                node.options = QuantizeTarget(DType.UINT8)
            if value in self._fixed:
                node.outputs[index] = self._unsigned_like(value)
                self._nodes.op("QUANTIZE", node.outputs[index], options=QuantizeTarget(DType.INT8), into=value)
            else:
                value.dtype, value.quantization, value.contents = DType.UINT8, _shifted(value), None

    @staticmethod
    def _unsigned_like(value: Value) -> Value:
        name, quantization = f"{value.name}/uint8", _shifted(value)
        return replace(value, name=name, dtype=DType.UINT8, quantization=quantization, origin=None, contents=None)

    def _as_unsigned(self, value: Value) -> Value:
        if value not in self._unsigned:
            unsigned = self._unsigned[value] = self._unsigned_like(value)
            if codes := value.constant:
                shifted = Constant(DType.UINT8, codes.shape, lambda: np.asarray(codes.numpy().view(np.uint8) ^ _OFFSET))
                self._nodes.append(Node.const(shifted, unsigned))
            else:
                self._nodes.op("QUANTIZE", value, options=QuantizeTarget(DType.UINT8), into=unsigned)
        return self._unsigned[value]
