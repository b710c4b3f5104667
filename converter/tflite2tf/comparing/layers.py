"""A graph as a list of layers, which is the same whether or not it is quantized, and its activations fused.

A layer is an input or an operator's result, with the conversions and clamps that follow it and that nothing bypasses:

    CONV_2D -> DEQUANTIZE -> RELU -> QUANTIZE    is one layer, as a CONV_2D with a fused RELU is.

So is the MUL with which `quantize` rescales an input, or takes an output's rescaling back.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from tflite2tf.analyses.structure import unpacking
from tflite2tf.comparison.distances import reals_of
from tflite2tf.ir import Array, Graph, Node, Value
from tflite2tf.ops import traits_of

RESCALED = ";rescaled"  # ends the name of a tensor whose channels `quantize` has evened out
INPUT = "input"
_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")
_CLAMPS = ("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1")


@dataclass(eq=False)
class Layer:
    node: Node | None  # None for an input
    values: list[Value]  # the operator's result, and then each form of it that belongs to the layer
    sources: list[Layer] = field(default_factory=list)  # in the order of the operands
    readers: list[Layer] = field(default_factory=list)
    rescaler: Node | None = None

    @property
    def name(self) -> str:
        """That of the operator's result; but a step towards a later tensor, as "conv/unclamped" is, has that one's."""
        first = plain_name(self.values[0])
        return min((name for name in self.names if first.startswith(f"{name}/")), default=first) or (
            self.node.place if self.node else INPUT
        )

    @property
    def names(self) -> set[str]:
        return set(map(plain_name, self.values)) - {""}

    @property
    def operator(self) -> str:
        return (self.node.custom_code or self.node.op) if self.node else INPUT

    @property
    def result(self) -> Value:
        """What its readers get."""
        return self.values[-1]

    @property
    def is_rescaled(self) -> bool:
        """Whether its readers get rescaled numbers."""
        return RESCALED in self.rescaler.output.name if self.rescaler else self.computes_rescaled

    @property
    def computes_rescaled(self) -> bool:
        """Whether its operator gives rescaled numbers."""
        before = self.values[: self.values.index(self.rescaler.output)] if self.rescaler else self.values
        return any(RESCALED in value.name for value in before)

    @property
    def kernel(self) -> Value | None:
        """The stored weights of a convolution or a matrix product."""
        product = traits_of(self.node).product if self.node else None
        return stored(self.node.input(product.weights)) if self.node and product else None

    @property
    def sizes(self) -> tuple[int, ...]:
        """Its known sizes, without the batch and without ones, in which forms of one model differ."""
        shape = self.result.shape or ()
        return tuple(size for size in shape[len(shape) > 1 :] if isinstance(size, int) and size != 1)

    @property
    def kind(self) -> Hashable:
        """What two layers must share to be the same by their structure."""
        kernel = self.kernel
        position = self.node.outputs.index(self.values[0]) if self.node else 0
        return self.operator, position, kernel.shape if kernel else self.sizes


def plain_name(value: Value) -> str:
    return value.name.replace(RESCALED, "")


def stored(value: Value | None) -> Value | None:
    """Returns the constant that the value is, or is unpacked from."""
    source = unpacking(value) if value else []
    return source[0].output if source else None


def real_weights(value: Value) -> Array:
    """Returns the numbers that a constant stands for."""
    assert value.constant is not None
    return reals_of(value, value.constant.numpy())


def layers_of(graph: Graph) -> list[Layer]:
    """Returns them in the order of execution. What is computed from constants alone is no layer."""
    layers = [Layer(None, [value]) for value in graph.inputs]
    holders = {layer.result: layer for layer in layers}
    constants: set[Value] = set()
    for node in graph.nodes:
        if node.op == "Const" or (node.operands and constants.issuperset(node.operands) and not node.graphs):
            constants.update(node.outputs)
            continue
        sources = [holders[value] for value in node.operands if value in holders]
        if sources and _continues(sources[0], node, graph):
            sources[0].values.append(node.output)
            holders[node.output] = sources[0]
            if node.op == "MUL":
                sources[0].rescaler = node
        elif sources and _converts(node) and node.output not in graph.outputs:
            holders[node.output] = sources[0]  # a second form, for some of the readers
        else:
            for value in node.outputs:
                layers.append(holders.setdefault(value, Layer(node, [value], sources)))
                for source in sources:
                    source.readers.append(layers[-1])
    return layers


def _converts(node: Node) -> bool:
    return node.op in _CONVERSIONS or (node.op == "CAST" and node.input(0).holds_reals and node.output.holds_reals)


def bound_of(node: Node) -> Value | None:
    """Returns the one number at which a MINIMUM or a MAXIMUM clamps its first operand, if that is what it does."""
    bound = stored(node.input(1)) if node.op in ("MINIMUM", "MAXIMUM") else None
    return bound if bound and bound.constant and bound.constant.size == 1 else None


def _continues(layer: Layer, node: Node, graph: Graph) -> bool:
    is_alone = layer.result.only_reader is node and layer.result not in graph.outputs
    is_clamp = layer.node is not None and (node.op in _CLAMPS or bound_of(node) is not None)
    is_rescaler = node.op == "MUL" and stored(node.input(1)) is not None and plain_name(node.output) in layer.names
    return is_alone and (_converts(node) or is_clamp or is_rescaler)


def holders_of(layers: Iterable[Layer]) -> dict[Value, Layer]:
    return {value: layer for layer in layers for value in layer.values}
