"""Builds the nodes that take the place of a chain."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from tflite2tf.ir import Array, Constant, DType, Node, Shape, Value
from tflite2tf.ops import DEFINITIONS
from tflite2tf.ops.layout import ReshapeOptions
from tflite2tf.passes.rewriting.matching import activation_of
from tflite2tf.passes.rewriting.nodes import NodeList, detach_output, uncompared
from tflite2tf.passes.rewriting.reshapes import earlier_forms, form_with_shape, reshape_target
from tflite2tf.passes.rewriting.weights import Weight


class NewNodes(NodeList):
    """Each method appends nodes and returns their result. `into` is the value that is to be that result."""

    def __init__(self, rearranged: dict[Hashable, Constant]) -> None:
        """`rearranged` has the weights that the pass has made, so that layers which shared theirs still do."""
        super().__init__()
        self._rearranged = rearranged

    def add(self, op: str, inputs: Sequence[Value | None], options: Any = None, *, into: Value, at: Node) -> Value:
        """Appends an operator that messages and reports place where `at` is in the file."""
        options_class = DEFINITIONS[op].options
        if options is None and options_class:
            options = options_class()
        self.append(Node(op, list(inputs), [into], options, position=at.position))
        return into

    def layer(self, main: Node, op: str, inputs: Sequence[Value | None], options: Any = None, *, into: Value) -> Value:
        """Appends an operator that stands for a chain, and is placed and named after the chain's `main` node."""
        self.add(op, inputs, options, into=into, at=main)
        self[-1].name_hint = _name_of(main)
        return into

    def again(self, node: Node, inputs: Sequence[Value | None], options: Any = None, *, into: Value) -> Value:
        """Appends the node's operator on other operands, and with other options if those are given."""
        options = node.options if options is None else options
        self.append(replace(node, inputs=list(inputs), outputs=[into], options=options, name_hint=_name_of(node)))
        return into

    def pointwise(self, node: Node, source: Value, *, into: Value) -> Value:
        """Appends the node's operator with `source` in place of its `pointwise_operand`."""
        return self.again(node, [value if value.constant else source for value in node.operands], into=into)

    def integers(self, numbers: int | Sequence[Any] | Array, name: str) -> Value:
        return self.constant(numbers, DType.INT32, name)

    def reshape(self, value: Value, target: Sequence[int], name: str = "shape", *, into: Value | None = None) -> Value:
        """Appends a RESHAPE. `name` is that of its second operand."""
        return self.op("RESHAPE", value, self.integers(target, name), options=ReshapeOptions(tuple(target)), into=into)

    def reshape_into(self, value: Value, into: Value) -> Value:
        """Appends a RESHAPE to the shape of `into`, which must have a `reshape_target`."""
        target = reshape_target(into.shape)
        assert target is not None
        return self.reshape(value, target, f"{into.name}/shape", into=into)

    def in_shape(self, value: Value, shape: Shape) -> Value:
        """Returns the value in a shape that `can_reshape` allows: an earlier form of it, or else a new one."""
        *_, earliest = earlier_forms(value)
        return form_with_shape(value, shape) or self.reshape_into(earliest, altered(value, shape))

    def weight(self, weight: Weight) -> Value:
        """Returns a value that holds the weight, and is fake-quantized if the original was."""
        source = weight.source
        rounding = weight.rounding
        if weight.changes_nothing:
            return rounding.output if rounding else source
        constant = self._rearranged.setdefault(weight.identity, weight.constant())
        value = self.constant(constant, constant.dtype, source.name)
        value.origin = uncompared(source.origin)
        value.quantization = weight.moved(source.quantization)
        if rounding is None:
            return value
        rounded = altered(rounding.output, weight.shape)
        rounded.quantization = weight.moved(rounding.options.quantization)
        assert rounded.quantization is not None, "fake quantization has one scale, or one for each channel"
        options = rounding.options._replace(quantization=rounded.quantization)
        return self.op("FakeQuantize", value, options=options, into=rounded)

    def finish(self, result: Value, last: Node) -> None:
        """Has the new nodes define the output of `last`, given their `result` before its fused activation."""
        node = hand_over(result, last.output)
        if activation_of(last) != "NONE":
            output = detach_output(node)
            self.add(activation_of(last), [node.output], into=output, at=last)


def _name_of(node: Node) -> str:
    return node.name_hint or node.output.name


def hand_over(old: Value, new: Value) -> Node:
    """Has the producer of `old` define `new` in its place, and returns that node."""
    node = old.producer
    assert node is not None
    node.outputs[node.outputs.index(old)] = new
    return node


def altered(value: Value, shape: Shape) -> Value:
    """Returns a stand-in for a value whose layout or meaning changes, which the validator must not compare."""
    return Value(value.name, value.dtype, shape, value.quantization, origin=uncompared(value.origin))
