"""Questions about a node, and about who reads what a chain of nodes computes."""

from collections.abc import Callable, Collection, Iterable, Iterator

from tflite2tf.ir import DType, Node, Value, dims
from tflite2tf.ir.dims import Dims, Shape
from tflite2tf.ops import traits_of
from tflite2tf.ops.rules import integers
from tflite2tf.ops.traits import Axes
from tflite2tf.passes.rewriting.declining import Declined, present, require
from tflite2tf.passes.rewriting.walks import nearby

RELUS = ("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1")
RESIZES = ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")


def activation_of(node: Node) -> str:
    """Returns the node's fused activation, which is "NONE" too for an operator that cannot have one."""
    return str(getattr(node.options, "fused_activation_function", "NONE"))


def can_end_chain(node: Node) -> bool:
    """Tells whether its fused activation, if it has one, can become an operator behind what replaces the chain."""
    return activation_of(node) in ("NONE", *RELUS)


def made_by(value: Value, *ops: str) -> Node | None:
    """Returns the value's producer, if that is one of these operators and has no fused activation."""
    node = value.producer
    return node if node is not None and node.op in ops and activation_of(node) == "NONE" else None


def either_order(node: Node) -> Iterator[tuple[Value, Value]]:
    """Yields the two operands of a commutative operator, both ways round."""
    yield node.input(0), node.input(1)
    yield node.input(1), node.input(0)


def computed_operand(node: Node) -> Value | None:
    """Returns the operand that is not a constant, if there is exactly one."""
    computed = [value for value in node.operands if value.constant is None]
    return computed[0] if len(computed) == 1 else None


def axes_in(operand: Value, rank: int) -> list[int] | None:
    """Returns the axes that an integer operand names, counted from the first, if they are known."""
    axes = integers(operand)
    return None if axes is None else [axis % rank for axis in axes]


def transpose_order(node: Node) -> list[int] | None:
    """Returns the order of axes, counted from the first, if the node is a TRANSPOSE and that is known."""
    order = integers(node.input(1)) if node.op == "TRANSPOSE" else None
    return order and [axis % len(order) for axis in order]


def dims_of(value: Value) -> Dims:
    """Returns the value's sizes. Declines if its rank is unknown, or if it is empty."""
    shape = present(value.shape)
    require(0 not in shape)
    return shape


def static(shape: Shape) -> tuple[int, ...]:
    """Returns the shape, or declines unless all of its sizes are numbers."""
    if not dims.is_static(shape):
        raise Declined
    return shape


def fixed_sizes(shape: Dims) -> Dims:
    """Returns the sizes that are numbers, and None for the others, whose symbols may differ."""
    return tuple(size if isinstance(size, int) else None for size in shape)


def is_float(node: Node) -> bool:
    """Tells whether it has one float32 result, and no operand that is still quantized."""
    gives_float = len(node.outputs) == 1 and node.output.dtype is DType.FLOAT32
    return gives_float and not any(value.is_quantized for value in node.operands)


def is_elementwise(node: Node) -> bool:
    """Tells whether it computes the same whatever the axes are, which fake quantization by channel does not."""
    is_by_channel = node.op == "FakeQuantize" and not node.options.quantization.is_per_tensor
    return traits_of(node).axes in (Axes.ELEMENTWISE, Axes.BROADCASTING) and not is_by_channel and is_float(node)


def pointwise_operand(node: Node, rank: int) -> Value | None:
    """Returns the computed operand of a node that treats all positions alike, as an activation or a bias does.

    The node's constants must also fit tensors of this rank.
    """
    source = computed_operand(node)
    if source is None or not is_elementwise(node) or not source.shape or source.shape != node.output.shape:
        return None
    shapes = [value.constant.shape for value in node.operands if value.constant]
    return source if all(len(shape) <= rank and set(shape[:-1]) <= {1} for shape in shapes) else None


def leaves_graph(value: Value) -> bool:
    """Tells whether a node's result is an output of its graph, or is stored as state."""
    graph = value.producer and value.producer.graph
    return value.referent is not None or (graph is not None and value in graph.outputs)


def is_used(value: Value) -> bool:
    return not value.is_read_only_by(set()) or leaves_graph(value)


def is_private(inner: Iterable[Node], last: Node) -> bool:
    """Tells whether only the chain itself uses what its `inner` nodes compute, so that they can go."""
    chain = {*inner, last}
    results = (value for node in chain - {last} for value in node.outputs)
    return all(value.is_read_only_by(chain) and not leaves_graph(value) for value in results)


def private_chain(last: Node, value: Value, operand_of: Callable[[Node], Value | None]) -> Iterator[Node]:
    """Yields the nodes behind `value`, an operand of `last`, for as long as each serves only the one after it.

    `operand_of` gives the operand to go on with, or None for a node that is no part of the chain. Chains that end at
    different nodes have no node in common, so this needs a bound only in a rule that makes the whole chain anew.
    """
    while (node := value.producer) and (operand := operand_of(node)) and is_private([node], last):
        yield node
        last = node
        value = operand


def is_replaceable(inner: Collection[Node], last: Node, still_read: Iterable[Value] = ()) -> bool:
    """Tells whether the chain is private, but for asking the shapes of its own tensors to fill others of that shape.

    `still_read` are values that the replacement reads, which must then come from outside the chain.
    """
    chain = {*inner, last}
    shapes = [reader for node in chain - {last} for reader in readers_of(node) if reader.op == "SHAPE"]
    on_shapes = nearby(shapes, lambda node: set(readers_of(node)) - chain)
    for node in on_shapes:
        gives_floats = any(value.dtype is None or value.dtype.is_float for value in node.outputs)
        if gives_floats and node.op not in ("FILL", "BROADCAST_TO"):
            return False
    chain.update(on_shapes)
    return is_private(chain, last) and chain.isdisjoint(value.producer for value in still_read)


def readers_of(node: Node) -> list[Node]:
    """Returns the nodes that read any of its outputs."""
    return [reader for value in node.outputs for reader in value.readers]
