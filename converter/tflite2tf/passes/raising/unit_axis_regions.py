"""Finds the parts of a graph that work on sequences in the guise of images: [N,1,T,C] or [N,T,1,C].

A converter wraps each 1-D layer in two reshapes, and then removes those between neighbors. So what can be turned back
is a region: layers and the elementwise operators between them, with reshapes at its edges.
"""

from collections.abc import Iterator

from tflite2tf.ir import Graph, Node, Value, dims
from tflite2tf.ir.dims import Dims
from tflite2tf.ops.rules import integers, replace_dim
from tflite2tf.passes.raising.layer_edits import RESHAPES, form_with_shape, is_elementwise, is_float, same_sizes
from tflite2tf.passes.raising.layer_weights import stored
from tflite2tf.passes.raising.matching import made_by

CONVOLUTIONS = {"CONV_2D": "Conv1D", "DEPTHWISE_CONV_2D": "DepthwiseConv1D", "Conv2DTranspose": "Conv1DTranspose"}
POOLINGS = {"MAX_POOL_2D": "MaxPool1D", "AVERAGE_POOL_2D": "AveragePool1D"}
PADS = ("PAD", "PADV2", "MIRROR_PAD")


def unit_axes(value: Value) -> list[int]:
    return [axis for axis in (1, 2) if value.shape[axis] == 1] if value.shape and len(value.shape) == 4 else []


def sequence_shape(value: Value) -> Dims:
    assert value.shape is not None
    return replace_dim(value.shape, unit_axes(value)[0])


def operand_shape(shape: Dims, axis: int) -> Dims:
    """What an operand that is broadcast against images must be, to be broadcast against sequences."""
    own_axis = axis - (4 - len(shape))
    return shape if own_axis < 0 else replace_dim(shape, own_axis)


def broadcasts_alike(shape: Dims, axis: int) -> bool:
    """Whether an operand of fewer than four axes serves for sequences as it is."""
    needed = operand_shape(shape, axis)
    return len(shape) < 4 and shape == (1,) * (len(shape) - len(needed)) + needed


def images(node: Node) -> list[Value]:
    """The operands that would become sequences."""
    operands = node.operands if node.op == "CONCATENATION" or is_elementwise(node) else node.operands[:1]
    return [value for value in operands if value.rank == 4 and not stored(value)]


def unit_axis(node: Node) -> int | None:
    """The axis of size 1 that the operator could do without."""
    if node.op == "Const" or not is_float(node):
        return None
    return next((axis for axis in unit_axes(node.output) if images(node) and _ignores(node, axis)), None)


def _ignores(node: Node, axis: int) -> bool:
    options = node.options
    if is_elementwise(node):
        shapes = [value.shape for value in node.operands if value.rank != 4 and not stored(value)]
        return all(shape is not None and broadcasts_alike(shape, axis) for shape in shapes)
    if node.op == "CONCATENATION":
        return options.axis % 4 != axis and all(axis in unit_axes(value) for value in node.operands)
    if axis not in unit_axes(node.input(0)):
        return False
    if node.op in CONVOLUTIONS:
        filter = node.input(1)
        is_plain = stored(filter) is not None and dims.is_static(filter.shape)
        return is_plain and axis in unit_axes(filter) and options.padding in ("SAME", "VALID")
    if node.op in POOLINGS:
        size = options.filter_height if axis == 1 else options.filter_width
        return size == 1 and options.padding in ("SAME", "VALID")
    if node.op == "UpSampling2D":
        return bool(options.interpolation == "nearest")
    return node.op in PADS and integers(node.input(1)) is not None


def sequence_nodes(graph: Graph) -> dict[Node, int]:
    """The operators that should work on sequences, each with its `unit_axis`."""
    axes = {node: axis for node in graph.nodes if (axis := unit_axis(node))}
    readers, outputs = graph.consumers(), set(graph.outputs)
    chosen = (region for region in _regions(axes, readers) if _was_sequences(region, readers, outputs))
    return {node: axes[node] for region in chosen for node in region}


def _regions(axes: dict[Node, int], readers: dict[Value, list[Node]]) -> Iterator[set[Node]]:
    """Those that have a convolution or a pooling."""
    unseen = set(axes)
    for start in axes:
        if start not in unseen or (start.op not in CONVOLUTIONS and start.op not in POOLINGS):
            continue
        unseen.remove(start)
        region = [start]
        for node in region:
            for neighbor in (*(value.producer for value in images(node)), *readers.get(node.output, ())):
                if neighbor in unseen:
                    unseen.remove(neighbor)
                    region.append(neighbor)
        yield set(region)


def _was_sequences(region: set[Node], readers: dict[Value, list[Node]], outputs: set[Value]) -> bool:
    """Whether the region needs no more reshapes as sequences, and is more than layers on a pooled [N,1,1,C]."""
    saved = added = 0
    for value in {value for node in region for value in images(node) if value.producer not in region}:
        saved += form_with_shape(value, sequence_shape(value)) is not None
        added += made_by(value, *RESHAPES) is None
    for value in (node.output for node in region):
        # The shape of an image that has become a sequence is hardly ever needed any more.
        outside = [reader for reader in readers.get(value, ()) if reader not in region and reader.op != "SHAPE"]
        reshapes = [reader.output for reader in outside if reader.op in RESHAPES]
        saved += any(same_sizes(result.shape, sequence_shape(value)) for result in reshapes)
        added += value in outputs or len(reshapes) < len(outside)
    has_length = any(sequence_shape(value)[1] != 1 for node in region for value in images(node))
    return added <= saved and (saved > 0 or has_length)
