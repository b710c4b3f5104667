"""What the passes for convolutions, dense layers and activations share: looking through reshapes, and new nodes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from tflite2tf.ir import DType, Node, Shape, Value
from tflite2tf.ir.dims import Dims
from tflite2tf.ops import DEFINITIONS, traits_of
from tflite2tf.ops.layout import ReshapeOptions
from tflite2tf.ops.traits import Axes
from tflite2tf.passes.raising.matching import Site
from tflite2tf.passes.rewiring import NodeList, uncompared

RESHAPES = ("RESHAPE", "EXPAND_DIMS", "SQUEEZE")
_MOST_RESHAPES = 8  # that are looked through, so that a long run of them takes linear time


def is_float(node: Node) -> bool:
    """Whether it has one float32 result, and no operand that is still quantized."""
    gives_float = len(node.outputs) == 1 and node.output.dtype is DType.FLOAT32
    return gives_float and not any(value.is_quantized for value in node.operands)


def same_sizes(a: Shape, b: Shape) -> bool:
    """Whether two shapes are certain to be equal."""
    return a is not None and a == b and None not in a


def earlier_forms(value: Value) -> Iterator[Value]:
    """The value, and then those that it was reshaped from."""
    for _ in range(_MOST_RESHAPES):
        yield value
        if value.producer is None or value.producer.op not in RESHAPES:
            return
        value = value.producer.input(0)


def form_with_shape(value: Value, shape: Shape) -> Value | None:
    return next((form for form in earlier_forms(value) if same_sizes(form.shape, shape)), None)


def reshape_target(shape: Shape) -> list[int] | None:
    """The constant operand that makes a RESHAPE give this shape, if there is one."""
    target = [size if isinstance(size, int) else -1 for size in shape or ()]
    return target if shape is not None and target.count(-1) <= 1 and 0 not in target else None


def append_reshape(nodes: NodeList, value: Value, into: Value) -> Value:
    """`into` must have a shape that has a `reshape_target`."""
    target = reshape_target(into.shape)
    assert target is not None
    operand = nodes.constant(target, DType.INT32, f"{into.name}/shape")
    return nodes.op("RESHAPE", value, operand, options=ReshapeOptions(tuple(target)), into=into)


def can_reshape(value: Value, shape: Dims) -> bool:
    return form_with_shape(value, shape) is not None or reshape_target(shape) is not None


def reshaped(site: Site, value: Value, shape: Dims) -> Value:
    """The value in a shape that `can_reshape` allows: an earlier form of it, or else a new one."""
    *_, earliest = earlier_forms(value)
    return form_with_shape(value, shape) or append_reshape(site.nodes, earliest, altered(value, shape))


def altered(value: Value, shape: Shape) -> Value:
    """A new value in the place of one whose layout or meaning changes, and which the validator must not compare."""
    return Value(value.name, value.dtype, shape, value.quantization, origin=uncompared(value.origin))


def append_raised(
    site: Site, main: Node, op: str, inputs: Sequence[Value | None], options: Any = None, *, into: Value
) -> Value:
    """An operator that stands for a chain, whose `main` operator gives it its place in the file and its name."""
    options_class = DEFINITIONS[op].options
    options = options_class() if options is None and options_class else options
    hint = main.name_hint or main.output.name
    site.nodes.append(Node(op, list(inputs), [into], options, position=main.position, name_hint=hint))
    return into


def append_copy(site: Site, node: Node, inputs: Sequence[Value | None], into: Value, options: Any = None) -> Value:
    """The same operator on other operands."""
    options, hint = node.options if options is None else options, node.name_hint or node.output.name
    site.nodes.append(replace(node, inputs=list(inputs), outputs=[into], options=options, name_hint=hint))
    return into


def retire(site: Site, inner: Sequence[Node]) -> None:
    """Stops counting the nodes of a replaced chain as readers, so that they do not stand in the next chain's way."""
    for node in inner:
        for value in node.operands:
            site.readers[value].remove(node)


def computed_operand(node: Node) -> Value | None:
    """The only operand that is no constant."""
    computed = [value for value in node.operands if value.constant is None]
    return computed[0] if len(computed) == 1 else None


def is_elementwise(node: Node) -> bool:
    """Whether it computes the same whatever the axes are, which fake quantization by channel does not."""
    is_by_channel = node.op == "FakeQuantize" and not node.options.quantization.is_per_tensor
    return traits_of(node).axes in (Axes.ELEMENTWISE, Axes.BROADCASTING) and not is_by_channel and is_float(node)


def is_pointwise(node: Node, rank: int) -> bool:
    """Whether it treats all positions alike, as an activation or a bias does, in tensors of at least this rank."""
    source = computed_operand(node)
    if source is None or not is_elementwise(node) or not source.shape or source.shape != node.output.shape:
        return False
    shapes = [value.constant.shape for value in node.operands if value.constant]
    return all(len(shape) <= rank and set(shape[:-1]) <= {1} for shape in shapes)


def append_pointwise(site: Site, node: Node, source: Value, into: Value) -> Value:
    """A copy of an operator that `is_pointwise`, which reads `source`."""
    return append_copy(site, node, [value if value.constant else source for value in node.operands], into)
