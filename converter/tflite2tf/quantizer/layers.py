"""A convolution or a matrix product with stored weights, seen as one matrix for each group of its channels."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from tflite2tf.ir import Array, Constant, DType, Node, Value, dims
from tflite2tf.ops import definition_of, traits_of
from tflite2tf.ops.windows import windows
from tflite2tf.quantization.codes import exact_reals
from tflite2tf.quantization.statistics import Slide

_LONGEST_CHAIN = 8


def stored_source(value: Value) -> Value | None:
    """Returns the constant that the value is, unpacked or rearranged; or None if it is computed."""
    for _ in range(_LONGEST_CHAIN):
        node = value.producer
        if node is None or value.constant is not None:
            return value if node else None
        definition = definition_of(node)
        if not definition or not definition.folds_lazily or not all(v.constant for v in node.operands[1:]):
            return None
        value = node.input(0)
    return None


def stored_reals(value: Value) -> Array:
    """Returns the numbers of a value that has a `stored_source`, as float32."""
    node = value.producer
    assert node is not None
    if value.constant is not None:
        data = value.constant.numpy()
        return np.asarray(exact_reals(data, value.quantization) if value.is_quantized else data, np.float32)
    definition = definition_of(node)
    assert definition is not None and definition.fold is not None
    settings = [operand.constant.numpy() for operand in node.operands[1:] if operand.constant]
    return np.asarray(definition.fold(node, stored_reals(node.input(0)), *settings), np.float32)


def stored_identity(value: Value) -> Hashable:
    """Returns what is equal for the uses of one stored weight, in whichever subgraph."""
    source = stored_source(value)
    assert source is not None and value.producer is not None
    if source is value:
        return value.constant, value.quantization and value.quantization.scale.tobytes()
    node = value.producer
    settings = [operand.constant.numpy().tobytes() for operand in node.operands[1:] if operand.constant]
    return node.op, value.shape, stored_identity(node.input(0)), *settings


class Layer(NamedTuple):
    node: Node
    input: Value
    weights: Value
    bias: Value | None
    shape: tuple[int, ...]  # of the weights
    channel_axis: int
    groups: int

    @staticmethod
    def of(node: Node) -> Layer | None:
        """Returns None unless it has float32 data, an integer kernel, and stored weights and bias."""
        traits = traits_of(node)
        product = traits.product
        if product is None or product.bias is None or traits.integer_kernel is None:
            return None
        source, weights = node.input(product.input), node.input(product.weights)
        bias = node.optional_input(product.bias)
        if source.dtype is not DType.FLOAT32 or not dims.is_static(weights.shape) or 0 in weights.shape:
            return None
        if not all(stored_source(value) for value in (weights, bias) if value):
            return None
        groups = 1
        if traits.images:
            channels = source.shape[-1] if source.shape else None
            if not isinstance(channels, int):
                return None
            groups = channels if product.channel_axis_of(node) else channels // weights.shape[-1]
        return Layer(node, source, weights, bias, weights.shape, product.channel_axis_of(node), groups)

    @property
    def outputs(self) -> int:
        return self.shape[self.channel_axis]

    @property
    def depth(self) -> int:
        """How many products make one result."""
        return math.prod(self.shape) // self.outputs

    @property
    def stored_codes(self) -> Value | None:
        """The constant, if the file has the weights quantized already."""
        source = stored_source(self.weights)
        return source if source is not None and source.is_quantized else None

    @property
    def slides(self) -> tuple[Slide, ...] | None:
        """How the weights move over the input: not at all in a matrix product. None for a transposed convolution."""
        traits = traits_of(self.node)
        if traits.shape_operand is not None:
            return None
        if not traits.images:
            return ()
        found = zip(windows(self.node.options, self.shape[1:3]), self.shape[1:3])
        return tuple(Slide(size, each.stride, each.dilation, each.padding == "SAME") for each, size in found)

    def matrix(self) -> Array:
        """Returns the weights as [groups, outputs of a group, depth]."""
        return np.moveaxis(stored_reals(self.weights), self.channel_axis, 0).reshape(self.groups, -1, self.depth)

    def as_stored(self, matrix: Array, dtype: DType) -> Constant:
        """Returns a matrix of codes in the layout of the file."""
        others = [size for axis, size in enumerate(self.shape) if axis != self.channel_axis]
        array = np.moveaxis(matrix.reshape(self.outputs, *others), 0, self.channel_axis)
        return Constant.of(array.astype(dtype.numpy, order="C"), dtype)

    def along_depth(self, by_channel: Array) -> Array:
        """Takes a number for each channel of the input, and returns one for each weight of a row: [groups, depth]."""
        by_group = by_channel.reshape(self.groups, -1)
        return np.tile(by_group, (1, self.depth // by_group.shape[1]))
