"""Puts a blank layer for the new classes into the op graph, with the operators and types that the old one had."""

from __future__ import annotations

from typing import NamedTuple

from tflite2tf.cards import plain_shape
from tflite2tf.errors import ShapeError, UnsupportedError, UsageError
from tflite2tf.ir import DType, Graph, Model, Node, Quantization, Signature, Value
from tflite2tf.ir.dims import format_shape
from tflite2tf.ops import DEFINITIONS
from tflite2tf.ops.activation import SoftmaxOptions
from tflite2tf.ops.conversion import QuantizeTarget
from tflite2tf.ops.layout import ReshapeOptions
from tflite2tf.ops.matmul import FullyConnectedOptions
from tflite2tf.ops.pooling import Pool2DOptions
from tflite2tf.ops.reduction import ReducerOptions
from tflite2tf.passes.cutting import cut
from tflite2tf.passes.dead_nodes import remove_dead_nodes
from tflite2tf.passes.pipeline import infer_types, run_pass
from tflite2tf.passes.rewriting.nodes import NodeList
from tflite2tf.passes.shape_inference import infer_outputs
from tflite2tf.quantization.ranges import covering, per_tensor
from tflite2tf.retraining.heads import ACTIVATIONS, CONVERSIONS, POOLS, Head, class_axis, is_layer, is_pointwise, is_row
from tflite2tf.retraining.weights import StoredLayer
from tflite2tf.text.names import unused_name
from tflite2tf.text.quoting import quoted

_LAYER_TYPES = (DType.FLOAT32, DType.INT8, DType.UINT8, DType.INT16)
_NAME = "retrained"


class NewHead(NamedTuple):
    start: Value  # the tensor of the original that it starts from
    features: Value  # what the layer reads: that, or its mean over all positions
    layer: StoredLayer
    logits: list[Value]  # those that hold the layer's results, in whichever shape and type
    activation: Node | None
    outputs: dict[str, Value]

    def set_range(self, low: float, high: float) -> None:
        """Has the logits' codes span this range."""
        for value in self.logits:
            if value.is_quantized and value.dtype:
                value.quantization = covering(low, high, value.dtype)


def replace_head(model: Model, signature: Signature, head: Head, start: Value | None, classes: int) -> NewHead:
    """Replaces the head's layer. The new one reads `start`, or else what the old one read."""
    graph = signature.graph
    old = head.layer
    nodes = NodeList()
    is_in_place = start is None and old is not None and _fits_as_it_is(head)
    if start is None:
        assert old is not None
        start = old.input(0)
    else:
        start = _as_computed(start)
    if start.dtype not in _LAYER_TYPES or not start.holds_reals or not start.shape:
        raise UnsupportedError(f"no layer can start from {_described(start)}")
    features = start if is_in_place or is_row(start) else _pooled(graph, nodes, start)
    layer = _add_layer(graph, nodes, features, classes, old, is_in_place)
    _infer_shapes(nodes)
    ending = _ending(nodes[-1].output, _resized(head.logits, head.classes, classes), head.logits)
    kept = _resized_operators(head, classes)
    if not ending:
        nodes[-1].outputs = [head.logits]
    gone = {*head.replaced, *head.kept}
    graph.nodes = [*(node for node in graph.nodes if node not in gone), *nodes, *ending, *kept]
    try:
        infer_types(run_pass(model, remove_dead_nodes))
    except ShapeError as error:
        raise UsageError(f"a layer on {_described(start)} cannot give the model's scores: {error}") from error
    new = NewHead(start, features, layer, _logits(nodes[-1].output), head.activation, head.outputs)
    new.set_range(-1, 1)
    return new


def add_head(model: Model, signature: Signature, start: Value, classes: int) -> NewHead:
    """Has the model give nothing but the softmax of a new layer on `start`, in the type of its first output."""
    graph = signature.graph
    given = start if start in graph.outputs else graph.outputs[0]
    start = _as_computed(start)
    rows = (start.shape or ())[0] if (start.rank or 0) > 1 else 1
    name = unused_name("scores", {value.name for value in graph.values()} | {*signature.inputs, *signature.outputs})
    logits = Value(f"{_NAME}/logits", start.dtype, (rows, classes), start.quantization)
    nodes = NodeList()
    scores = Value(f"{_NAME}/softmax", start.dtype, logits.shape, _of_probabilities(start))
    nodes.op("SOFTMAX", logits, options=SoftmaxOptions(beta=1.0), into=scores)
    if given.dtype is not start.dtype and given.holds_reals and given.dtype in _LAYER_TYPES:
        converted = Value(name, given.dtype, logits.shape, _of_probabilities(given))
        scores = _convert(nodes, scores, converted)
    scores.name = name
    graph.nodes += nodes
    graph.outputs.append(scores)
    new = replace_head(model, signature, Head(None, [], logits, list(nodes), {name: scores}, classes), start, classes)
    infer_types(cut(model, outputs=[name]))
    return new


def _as_computed(value: Value) -> Value:
    """Returns the codes that a value is converted from, if any, so that an integer model gets an integer layer."""
    while value.producer is not None and value.producer.op in CONVERSIONS and value.producer.input(0).is_quantized:
        value = value.producer.input(0)
    return value


def _fits_as_it_is(head: Head) -> bool:
    """Tells whether a layer on the old one's input, without a pool, gives a row for each row of the logits."""
    assert head.layer is not None
    return is_pointwise(head.layer) and not any(node.op in POOLS for node in head.replaced)


def _add_layer(
    graph: Graph, nodes: NodeList, features: Value, classes: int, old: Node | None, is_in_place: bool
) -> StoredLayer:
    """Appends a 1x1 convolution if the old layer was a convolution, and else a FULLY_CONNECTED."""
    depth = _depth(features)
    options = FullyConnectedOptions()
    if old is not None and old.op == "FULLY_CONNECTED" and is_in_place:  # it may flatten its input
        depth = _depth(old.input(1))
        options = old.options._replace(fused_activation_function="NONE", weights_format="DEFAULT", quant_spec=b"")
    if depth is None:
        raise UnsupportedError(f"{_described(features)} has no fixed number of features")
    example = old or next((node for node in reversed(graph.nodes) if is_layer(node)), None)
    result = Value(f"{_NAME}/layer", features.dtype, quantization=features.quantization)
    if old is not None and old.op == "CONV_2D" and (features.shape or ())[3:] == (depth,):
        layer = StoredLayer(nodes, _NAME, features, (classes, 1, 1, depth), example)
        pointwise = old.options._replace(stride_w=1, stride_h=1, fused_activation_function="NONE")
        nodes.op("CONV_2D", features, *layer.operands, options=pointwise, into=result)
    else:
        layer = StoredLayer(nodes, _NAME, features, (classes, depth), example)
        nodes.op("FULLY_CONNECTED", features, *layer.operands, options=options, into=result)
    return layer


def _pooled(graph: Graph, nodes: NodeList, start: Value) -> Value:
    """Returns the mean over all positions. An app that registers operators one by one is likelier to have its own."""
    shape = plain_shape(start.shape) or ()
    mean = Value(f"{_NAME}/mean", start.dtype, quantization=start.quantization)
    if len(shape) == 4 and shape[1] and shape[2] and not any(node.op == "MEAN" for node in graph.nodes):
        nodes.op("AVERAGE_POOL_2D", start, options=Pool2DOptions("VALID", 1, 1, shape[2], shape[1]), into=mean)
    else:
        axes = nodes.constant(list(range(1, len(shape) - 1)), DType.INT32, f"{_NAME}/axes")
        nodes.op("MEAN", start, axes, options=ReducerOptions(keep_dims=True), into=mean)
    _infer_shapes(nodes)
    return mean


def _depth(features: Value) -> int | None:
    shape = plain_shape(features.shape) or ()
    if not is_row(features):
        return shape[-1]
    return next((size for size in shape[1:] or shape if size != 1), 1)


def _resized(value: Value, old_classes: int, classes: int) -> tuple[int | None, ...]:
    axis = class_axis(value, old_classes)
    return tuple(classes if each == axis else size for each, size in enumerate(plain_shape(value.shape) or ()))


def _target(nodes: NodeList, shape: tuple[int | None, ...]) -> Value:
    if shape.count(None) > 1:
        raise UnsupportedError(f"its scores are reshaped to {format_shape(shape)}, which has several free sizes")
    return nodes.constant([-1 if size is None else size for size in shape], DType.INT32, f"{_NAME}/shape")


def _resized_operators(head: Head, classes: int) -> NodeList:
    """Returns the operators after the logits, with new targets for those that reshape scores."""
    nodes = NodeList()
    for node in head.kept:
        if node.op in ("RESHAPE", "SQUEEZE") and node.output.holds_reals and classes != head.classes:
            target = _target(nodes, _resized(node.output, head.classes, classes))
            node.become("RESHAPE", [node.input(0), target], ReshapeOptions())
        nodes.append(node)
    return nodes


def _ending(result: Value, shape: tuple[int | None, ...], logits: Value) -> NodeList:
    """Returns the operators, if any, that give the layer's result the shape and the type of the old logits."""
    nodes = NodeList()
    is_converted = result.dtype is not logits.dtype
    if plain_shape(result.shape) != shape:
        result = nodes.op("RESHAPE", result, _target(nodes, shape), into=None if is_converted else logits)
    if is_converted:
        _convert(nodes, result, logits)
    return nodes


def _convert(nodes: NodeList, source: Value, target: Value) -> Value:
    if target.is_quantized and target.dtype:
        return nodes.op("QUANTIZE", source, options=QuantizeTarget(target.dtype), into=target)
    return nodes.op("DEQUANTIZE", source, into=target)


def _logits(result: Value) -> list[Value]:
    found = [result]
    for value in found:
        found += [reader.output for reader in value.readers if reader.op not in ACTIVATIONS]
    return found


def _of_probabilities(like: Value) -> Quantization | None:
    """Returns the scale that the kernels of SOFTMAX require of this type."""
    if not like.is_quantized or like.dtype is None:
        return None
    if like.dtype is DType.INT16:
        return per_tensor(like.dtype, 2**-15, 0)
    return per_tensor(like.dtype, 2**-8, like.dtype.limits[0])


def _described(value: Value) -> str:
    return f"{quoted(value.name)}, {value.dtype}{format_shape(value.shape)}"


def _infer_shapes(nodes: NodeList) -> None:
    for node in nodes:
        if node.op != "Const":
            infer_outputs(node, DEFINITIONS[node.op])
