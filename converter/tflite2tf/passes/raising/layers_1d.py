"""Makes 1-D layers of the convolutions and poolings that work on images of one row or one column.

The reshapes that are left at the edges cancel, which is for `tidy` to see:

>>> from tflite2tf.passes.raising.tidying import tidy
>>> model = parse('''
... x = input float32[2,8,3]
... row = EXPAND_DIMS(x, 1)
... a = MAX_POOL_2D(row, padding=VALID, stride_w=2, stride_h=1, filter_width=2, filter_height=1)
... b = TANH(a)
... y = RESHAPE(b, [2, 4, 3])
... ''')
>>> operators(tidy(raise_layers_1d(model)))
['MaxPool1D', 'TANH']
"""

from typing import Any

import numpy as np

from tflite2tf.ir import DType, Graph, Model, Node, Value, dims
from tflite2tf.ops import traits_of
from tflite2tf.ops.layout import SqueezeOptions
from tflite2tf.ops.raised.layers_1d import Conv1DOptions, Pool1DOptions
from tflite2tf.ops.raised.upsampling import UpSamplingOptions
from tflite2tf.ops.rules import integers, replace_dim
from tflite2tf.ops.traits import Axes
from tflite2tf.ops.windows import windows
from tflite2tf.passes.raising import unit_axis_regions as regions
from tflite2tf.passes.raising.layer_edits import (
    RESHAPES,
    altered,
    append_copy,
    append_raised,
    form_with_shape,
    same_sizes,
)
from tflite2tf.passes.raising.layer_weights import Weights, stored
from tflite2tf.passes.raising.matching import Site, made_by
from tflite2tf.passes.raising.run_time_sizes import apply_with_named_sizes
from tflite2tf.passes.raising.tidying import transpose_order

_TO_CHANNELS_LAST, _TO_CHANNELS_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]


def raise_layers_1d(model: Model) -> Model:
    if any(node.op == "TRANSPOSE" for node in model.nodes()):
        apply_with_named_sizes(model, _transpose_sequences)
    return apply_with_named_sizes(model, _Rewriter(model).rewrite)


def _append_squeeze(site: Site, image: Value) -> Value:
    options = SqueezeOptions((regions.unit_axes(image)[0],))
    return site.nodes.op("SQUEEZE", image, options=options, into=altered(image, regions.sequence_shape(image)))


def _append_expansion(site: Site, sequence: Value, image: Value) -> None:
    axis = site.nodes.constant(regions.unit_axes(image)[0], DType.INT32, f"{image.name}/axis")
    site.nodes.op("EXPAND_DIMS", sequence, axis, into=image)


def _transpose_sequences(site: Site, node: Node) -> bool:
    """PyTorch's [N,C,T] is transposed as an image. This puts the reshape next to the layer, where it can vanish."""
    if transpose_order(node) == _TO_CHANNELS_LAST and regions.unit_axes(node.output):
        batch, length, channels = regions.sequence_shape(node.output)
        source = form_with_shape(node.input(0), (batch, channels, length))
        kinds = {traits_of(reader).axes for reader in site.readers.get(node.output, ())}
        if source is None or not kinds & {Axes.IMAGE, Axes.PADDING}:
            return False
        sequence = altered(node.output, (batch, length, channels))
        append_copy(site, node, [source, site.nodes.constant([0, 2, 1], DType.INT32, "permutation")], sequence)
        _append_expansion(site, sequence, node.output)
        return True
    transpose = made_by(node.input(0), "TRANSPOSE") if node.op in RESHAPES else None
    if transpose is None or transpose_order(transpose) != _TO_CHANNELS_FIRST or not site.is_private([transpose], node):
        return False
    image = transpose.input(0)
    if not regions.unit_axes(image):
        return False
    batch, length, channels = regions.sequence_shape(image)
    if not same_sizes(node.output.shape, (batch, channels, length)):
        return False
    inputs = [_append_squeeze(site, image), site.nodes.constant([0, 2, 1], DType.INT32, "permutation")]
    append_copy(site, transpose, inputs, node.output)
    return True


class _Rewriter:
    def __init__(self, model: Model) -> None:
        self._weights = Weights(model)
        self._axes: dict[Graph, dict[Node, int]] = {}
        self._sequences: dict[Value, Value] = {}  # by the image that each stands for

    def rewrite(self, site: Site, node: Node) -> bool:
        """The image that the operator gave is made from its new result, in case something outside reads it."""
        if site.graph not in self._axes:
            self._axes[site.graph] = regions.sequence_nodes(site.graph)
        axis = self._axes[site.graph].get(node)
        if axis is None:
            return False
        result = self._sequences[node.output] = altered(node.output, regions.sequence_shape(node.output))
        if node.op in (*regions.CONVOLUTIONS, *regions.POOLINGS, "UpSampling2D"):
            self._append_layer(site, node, axis, result)
        elif node.op in regions.PADS:
            margins = np.delete(np.reshape(integers(node.input(1)) or (), (4, 2)), axis, 0)
            x, table = self._sequence(site, node.input(0)), site.nodes.constant(margins, DType.INT32, "paddings")
            append_copy(site, node, [x, table, *node.inputs[2:]], result)
        else:
            options = _joining_options(node.options, axis) if node.op == "CONCATENATION" else node.options
            append_copy(site, node, [self._operand(site, value, axis) for value in node.operands], result, options)
        _append_expansion(site, result, node.output)
        return True

    def _sequence(self, site: Site, image: Value) -> Value:
        if image not in self._sequences:
            earlier = form_with_shape(image, regions.sequence_shape(image))
            self._sequences[image] = earlier or _append_squeeze(site, image)
        return self._sequences[image]

    def _operand(self, site: Site, value: Value, axis: int) -> Value:
        assert value.shape is not None
        if regions.broadcasts_alike(value.shape, axis):
            return value
        shape = regions.operand_shape(value.shape, axis)
        if stored(value) and dims.is_static(shape):
            return self._weights.rearranged(site.nodes, value, shape)
        return self._sequence(site, value)

    def _append_layer(self, site: Site, node: Node, axis: int, result: Value) -> None:
        x, options = self._sequence(site, node.input(0)), node.options
        along = 2 - axis  # which of height and width is the length
        if node.op == "UpSampling2D":
            append_raised(site, node, "UpSampling1D", [x], UpSamplingOptions((options.factors[along],)), into=result)
            return
        activation = options.fused_activation_function
        if node.op in regions.POOLINGS:
            sizes = options.filter_height, options.filter_width
            pooling = Pool1DOptions(options.padding, windows(options, sizes)[along].stride, sizes[along], activation)
            append_raised(site, node, regions.POOLINGS[node.op], [x], pooling, into=result)
            return
        shape = node.input(1).shape
        assert shape is not None
        window, shape = windows(options, shape[1:3])[along], replace_dim(shape, axis)
        assert dims.is_static(shape)
        inputs = [x, self._weights.rearranged(site.nodes, node.input(1), shape), node.optional_input(2)]
        convolution = Conv1DOptions(options.padding, window.stride, window.dilation, activation)
        append_raised(site, node, regions.CONVOLUTIONS[node.op], inputs, convolution, into=result)


def _joining_options(options: Any, unit_axis: int) -> Any:
    axis = options.axis % 4
    return options._replace(axis=axis - (axis > unit_axis))
