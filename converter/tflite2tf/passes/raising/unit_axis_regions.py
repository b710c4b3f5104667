"""Finds the parts of a graph that work on sequences in the guise of images: [N,1,T,C] or [N,T,1,C].

A converter wraps each 1-D layer in two reshapes, and then removes those between neighbors. So what can be turned back
is a region: layers and the elementwise operators between them, with reshapes at its edges.
"""

from collections.abc import Iterator

from tflite2tf.ir import Graph, Node, Value
from tflite2tf.ir.dims import Dims
from tflite2tf.ops.rules import integers, replace_dim
from tflite2tf.passes.rewriting.matching import is_elementwise, is_float, made_by
from tflite2tf.passes.rewriting.reshapes import RESHAPES, form_with_shape, same_sizes
from tflite2tf.passes.rewriting.walks import nearby
from tflite2tf.passes.rewriting.weights import is_stored

CONVOLUTIONS = {"CONV_2D": "Conv1D", "DEPTHWISE_CONV_2D": "DepthwiseConv1D", "Conv2DTranspose": "Conv1DTranspose"}
POOLINGS = {"MAX_POOL_2D": "MaxPool1D", "AVERAGE_POOL_2D": "AveragePool1D"}
PADS = ("PAD", "PADV2", "MIRROR_PAD")


def unit_axes(value: Value) -> list[int]:
    """Returns those of an image's height and width that are 1."""
    if value.shape is None or len(value.shape) != 4:
        return []
    return [axis for axis in (1, 2) if value.shape[axis] == 1]


def sequence_shape(value: Value) -> Dims:
    assert value.shape is not None
    return replace_dim(value.shape, unit_axes(value)[0])


def operand_shape(shape: Dims, axis: int) -> Dims:
    """Returns the shape in which an operand that was broadcast against images is broadcast against sequences."""
    own_axis = axis - (4 - len(shape))
    return shape if own_axis < 0 else replace_dim(shape, own_axis)


def broadcasts_alike(shape: Dims, axis: int) -> bool:
    """Tells whether an operand of fewer than four axes serves for sequences as it is."""
    needed = operand_shape(shape, axis)
    return len(shape) < 4 and shape == (1,) * (len(shape) - len(needed)) + needed


def _images(node: Node) -> list[Value]:
    """Returns the operands that would become sequences."""
    operands = node.operands if node.op == "CONCATENATION" or is_elementwise(node) else node.operands[:1]
    return [value for value in operands if value.rank == 4 and not is_stored(value)]


def _unit_axis(node: Node) -> int | None:
    """Returns the axis of size 1 that the operator could do without."""
    if not is_float(node) or not _images(node):
        return None
    return next((axis for axis in unit_axes(node.output) if _ignores(node, axis)), None)


def _ignores(node: Node, axis: int) -> bool:
    options = node.options
    if is_elementwise(node):
        shapes = [value.shape for value in node.operands if value.rank != 4 and not is_stored(value)]
        return all(shape is not None and broadcasts_alike(shape, axis) for shape in shapes)
    if node.op == "CONCATENATION":
        return options.axis % 4 != axis and all(axis in unit_axes(value) for value in node.operands)
    if axis not in unit_axes(node.input(0)):
        return False
    if node.op in CONVOLUTIONS:
        filter = node.input(1)
        return is_stored(filter) and axis in unit_axes(filter) and options.padding in ("SAME", "VALID")
    if node.op in POOLINGS:
        size = options.filter_height if axis == 1 else options.filter_width
        return size == 1 and options.padding in ("SAME", "VALID")
    if node.op == "UpSampling2D":
        return bool(options.interpolation == "nearest")
    return node.op in PADS and integers(node.input(1)) is not None


def sequence_nodes(graph: Graph) -> dict[Node, int]:
    """Returns the operators that should work on sequences, each with the axis that it is to lose."""
    axes = {node: axis for node in graph.nodes if (axis := _unit_axis(node))}
    outputs = set(graph.outputs)
    return {node: axes[node] for region in _regions(axes) if _was_sequences(region, outputs) for node in region}


def _regions(axes: dict[Node, int]) -> Iterator[set[Node]]:
    """Yields each connected set of these operators that has a convolution or a pooling."""
    unseen = set(axes)

    def neighbors(node: Node) -> list[Node]:
        adjacent = [*(value.producer for value in _images(node)), *node.output.readers]
        return [other for other in adjacent if other in unseen]

    for start in axes:
        if start in unseen and (start.op in CONVOLUTIONS or start.op in POOLINGS):
            region = set(nearby([start], neighbors, most=len(axes)))
            unseen -= region
            yield region


def _was_sequences(region: set[Node], outputs: set[Value]) -> bool:
    """Tells whether the region needs no more reshapes as sequences, and is more than layers on a pooled [N,1,1,C]."""
    saved = added = 0
    for value in {value for node in region for value in _images(node) if value.producer not in region}:
        if form_with_shape(value, sequence_shape(value)):
            saved += 1
        if not made_by(value, *RESHAPES):
            added += 1
    for value in (node.output for node in region):
        # The shape of an image that has become a sequence is hardly ever needed any more.
        outside = [reader for reader in value.readers if reader not in region and reader.op != "SHAPE"]
        reshaped = [reader.output for reader in outside if reader.op in RESHAPES]
        if any(same_sizes(result.shape, sequence_shape(value)) for result in reshaped):
            saved += 1
        if value in outputs or len(reshaped) < len(outside):
            added += 1
    has_length = any(sequence_shape(value)[1] != 1 for node in region for value in _images(node))
    return added <= saved and (saved > 0 or has_length)
