"""Keeps the graph clear of the rewrites by which TensorFlow changes a result when it runs.

Grappler and the oneDNN pass rewrite every graph that is loaded, and a file cannot turn them off. Most of their steps
leave alone a node that is marked to be kept. The fusions do not, but none matches across an Identity that is kept.
"""

import numpy as np

from tflite2tf.ir import Constant, DType
from tflite2tf.lowering.builder.op_specs import op_spec
from tflite2tf.lowering.builder.scope import Primitive, Scope, Tensor

KEEP_ATTR = "_grappler_do_not_remove"
_SUMS = frozenset({"AddN", "AddV2", "BiasAdd", "Sub"})
_PRODUCTS = frozenset({"DivNoNan", "Mul", "RealDiv"})
_CONTRACTIONS = frozenset({"BatchMatMulV2", "Conv2D", "Conv3D", "DepthwiseConv2dNative", "MatMul"})
_EXTREMES = frozenset({"ArgMax", "ArgMin", "Max", "Min"})
_ORDERINGS = frozenset({"Greater", "GreaterEqual", "Less", "LessEqual"})
_WINDOW_OPS = frozenset({"AvgPool", "Conv2D", "Conv3D", "DepthwiseConv2dNative", "MaxPool"})
_MODEL_FLOATS = (DType.FLOAT32, DType.FLOAT16, DType.BFLOAT16)


def guard(scope: Scope) -> None:
    foldable = _foldable(scope)
    nodes, scope.nodes = scope.nodes, []
    first_outputs: dict[tuple[Primitive, int], Tensor] = {}
    for node in nodes:
        scope.label = node.label
        for index, tensor in enumerate(node.inputs if node not in foldable else ()):
            source = _source(tensor)
            if source in foldable:
                continue
            if _would_be_regrouped(node, source, foldable) or _would_be_swapped(node, source):
                source.attrs[KEEP_ATTR] = True
            if tensor.dtype in _MODEL_FLOATS and _would_be_misfused(node, tensor, source, foldable):
                node.inputs[index] = _kept_copy(scope, tensor)
            elif tensor.index and not tensor.dtype.is_handle:
                # Several rewrites rebuild a reader from its producer's name, which means the first output.
                key = tensor.node, tensor.index
                node.inputs[index] = first_outputs[key] = first_outputs.get(key) or _kept_copy(scope, tensor)
            if source.op == "Pad" and tensor.dtype.is_float and not _pads_an_image(source, node, index):
                _hide_pad(scope, source)
        if node.op == "RealDiv":
            _keep_division(node)
        if node.op == "StridedSlice" and node.attrs.get("new_axis_mask") and node not in foldable:
            node.attrs[KEEP_ATTR] = True  # a slice of a Pack is replaced by the part, without its new axes
        scope.nodes.append(node)


def _kept_copy(scope: Scope, tensor: Tensor) -> Tensor:
    node = scope.add("Identity", [tensor], {})
    node.attrs[KEEP_ATTR] = True
    return node.outputs[0]


def _foldable(scope: Scope) -> set[Primitive]:
    """The nodes that are constants once Grappler has folded them."""
    found = {node for node in scope.nodes if node.op == "Const"}
    for node in scope.nodes:
        if node.inputs and all(tensor.node in found for tensor in node.inputs) and not op_spec(node.op).is_stateful:
            found.add(node)
    return found


def _source(tensor: Tensor) -> Primitive:
    """The producer, behind the nodes that Grappler drops first."""
    node = tensor.node
    while node.op in ("EnsureShape", "Identity", "StopGradient") or (node.op == "Reshape" and _may_keep_shape(node)):
        node = node.inputs[0].node
    return node


def _may_keep_shape(reshape: Primitive) -> bool:
    before, after = reshape.inputs[0].shape, reshape.outputs[0].shape
    return before is None or after is None or len(before) == len(after)


def _has_constant(node: Primitive, foldable: set[Primitive]) -> bool:
    return any(tensor.node in foldable for tensor in node.inputs)


def _would_be_regrouped(node: Primitive, source: Primitive, foldable: set[Primitive]) -> bool:
    """`x + (mask * 1e9 - 1e9)` loses x in any other order. A constant may also trade places with a bias."""
    if not source.is_labelled or source.outputs[0].dtype not in _MODEL_FLOATS:
        return False
    if source.op == "BiasAdd":  # it is still to be fused with a sum of activations
        return node.op in _SUMS and _has_constant(node, foldable)
    return any(node.op in group and source.op in group for group in (_SUMS, _PRODUCTS))


def _would_be_swapped(node: Primitive, source: Primitive) -> bool:
    """An argmax is moved before a monotonic function, whose ties and NaNs it then misses; and `not <` becomes `>=`."""
    if node.op == "LogicalNot":
        return source.op in _ORDERINGS and source.inputs[0].dtype.is_float
    return node.op in _EXTREMES and len(source.inputs) == 1


def _would_be_misfused(node: Primitive, tensor: Tensor, source: Primitive, foldable: set[Primitive]) -> bool:
    if source.op == "Conv2D" and _may_be_grouped(source):  # without oneDNN, the fused kernel has no groups
        return tensor.node is source
    match node.op:
        case "LeakyRelu":  # fused with a convolution and a sum, it forgets its slope
            return source.op in ("AddN", "AddV2")
        case "Maximum":  # of x and c * x, it is taken for a LeakyRelu whatever c is
            return source.op == "Mul" and not _has_constant(node, foldable)
        case "Rsqrt" | "Sqrt" | "Pow":  # a fused normalization assumes one scale and offset for each channel
            return source.op == "AddV2" and any(map(_is_variance, source.inputs))
        case "AddV2" | "Mul":  # a fused product keeps its own shape
            return _follows_contraction(source) and (tensor.shape is None or tensor.shape != node.outputs[0].shape)
    return False


def _may_be_grouped(convolution: Primitive) -> bool:
    image, kernel = (tensor.shape for tensor in convolution.inputs)
    return image is None or kernel is None or not isinstance(image[3], int) or image[3] != kernel[2]


def _is_variance(tensor: Tensor) -> bool:
    mean = _source(tensor)
    if mean.op != "Mean":
        return False
    square = _source(mean.inputs[0])
    return square.op == "SquaredDifference" or any(_source(operand).op == "Sub" for operand in square.inputs)


def _follows_contraction(source: Primitive) -> bool:
    operands = source.inputs if source.op == "Mul" else ()
    return any(node.op in _CONTRACTIONS for node in (source, *map(_source, operands)))


def _pads_an_image(pad: Primitive, reader: Primitive, index: int) -> bool:
    paddings = pad.inputs[1].known() if index == 0 and reader.op in _WINDOW_OPS else None
    return paddings is not None and not paddings[0].any() and not paddings[-1].any()


def _hide_pad(scope: Scope, pad: Primitive) -> None:
    """oneDNN merges a Pad, but no PadV2, into any fused convolution that reads it.

    It crashes if the Pad is the term that is added to the result, and forgets padding on the batch and channel axes.
    """
    pad.op, pad.inputs = "PadV2", [*pad.inputs, scope.constant(Constant.of(0, pad.outputs[0].dtype))]


def _keep_division(node: Primitive) -> None:
    """RealDiv by a constant becomes a product with the reciprocal, and the floor of 41 / 41 is then 0."""
    divisor = node.inputs[1].known() if node.outputs[0].dtype in _MODEL_FLOATS else None
    if divisor is not None and divisor.all() and (np.abs(np.frexp(divisor.astype(np.float32))[0]) != 0.5).any():
        node.op = "DivNoNan"
