"""A convolution or a matrix product with stored weights, seen as one matrix for each group of its channels."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tflite2tf.analyses.stored_values import stored_reals, stored_source
from tflite2tf.ir import Array, Constant, DType, Node, Value, dims
from tflite2tf.ops import traits_of
from tflite2tf.ops.windows import windows
from tflite2tf.quantization.statistics import Slide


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
