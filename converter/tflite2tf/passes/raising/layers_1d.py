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

from functools import cache

import numpy as np

from tflite2tf.ir import Model, Node, Value
from tflite2tf.ops import traits_of
from tflite2tf.ops.layout import SqueezeOptions
from tflite2tf.ops.raised.layers_1d import Conv1DOptions, Pool1DOptions
from tflite2tf.ops.raised.upsampling import UpSamplingOptions
from tflite2tf.ops.rules import integers, replace_dim
from tflite2tf.ops.traits import Axes
from tflite2tf.ops.windows import windows
from tflite2tf.passes.raising import unit_axis_regions as regions
from tflite2tf.passes.rewriting.declining import present, require
from tflite2tf.passes.rewriting.matching import is_private, made_by, static, transpose_order
from tflite2tf.passes.rewriting.new_nodes import NewNodes, altered
from tflite2tf.passes.rewriting.reshapes import RESHAPES, form_with_shape, same_sizes
from tflite2tf.passes.rewriting.rules import Editor, apply_rule
from tflite2tf.passes.rewriting.weights import Weight, is_stored

_TO_CHANNELS_LAST = [0, 2, 3, 1]
_TO_CHANNELS_FIRST = [0, 3, 1, 2]


def raise_layers_1d(model: Model) -> Model:
    if any(node.op == "TRANSPOSE" for node in model.nodes()):
        apply_rule(model, _transpose_sequences, "TRANSPOSE", *RESHAPES, names_sizes=True)
    return apply_rule(model, _SequenceRule(), names_sizes=True)


def _append_squeeze(new: NewNodes, image: Value) -> Value:
    options = SqueezeOptions((regions.unit_axes(image)[0],))
    return new.op("SQUEEZE", image, options=options, into=altered(image, regions.sequence_shape(image)))


def _append_expansion(new: NewNodes, sequence: Value, image: Value) -> None:
    new.op("EXPAND_DIMS", sequence, new.integers(regions.unit_axes(image)[0], f"{image.name}/axis"), into=image)


def _transpose_sequences(editor: Editor, node: Node) -> None:
    """Puts the reshape of PyTorch's [N,C,T] next to the layer, where it can vanish. The file transposes an image."""
    if node.op == "TRANSPOSE":
        _transpose_before_expanding(editor, node)
    else:
        _squeeze_before_transposing(editor, node)


def _transpose_before_expanding(editor: Editor, transpose: Node) -> None:
    image = transpose.output
    require(transpose_order(transpose) == _TO_CHANNELS_LAST and regions.unit_axes(image))
    batch, length, channels = regions.sequence_shape(image)
    source = present(form_with_shape(transpose.input(0), (batch, channels, length)))
    require(any(traits_of(reader).axes in (Axes.IMAGE, Axes.PADDING) for reader in image.readers))
    with editor.replacing(transpose) as new:
        sequence = altered(image, (batch, length, channels))
        new.again(transpose, [source, new.integers([0, 2, 1], "permutation")], into=sequence)
        _append_expansion(new, sequence, image)


def _squeeze_before_transposing(editor: Editor, reshape: Node) -> None:
    transpose = present(made_by(reshape.input(0), "TRANSPOSE"))
    image = transpose.input(0)
    require(transpose_order(transpose) == _TO_CHANNELS_FIRST and regions.unit_axes(image))
    batch, length, channels = regions.sequence_shape(image)
    require(same_sizes(reshape.output.shape, (batch, channels, length)) and is_private([transpose], reshape))
    with editor.replacing(reshape) as new:
        new.again(transpose, [_append_squeeze(new, image), new.integers([0, 2, 1], "permutation")], into=reshape.output)


class _SequenceRule:
    """Has each operator of a region work on sequences. Its image is made again, in case something outside reads it."""

    def __init__(self) -> None:
        self._unit_axes_in = cache(regions.sequence_nodes)
        self._sequences: dict[Value, Value] = {}  # by the image that each stands for

    def __call__(self, editor: Editor, node: Node) -> None:
        axis = present(self._unit_axes_in(present(node.graph)).get(node))
        result = altered(node.output, regions.sequence_shape(node.output))
        self._sequences[node.output] = result
        with editor.replacing(node) as new:
            if node.op in (*regions.CONVOLUTIONS, *regions.POOLINGS, "UpSampling2D"):
                _append_layer(new, node, self._sequence(new, node.input(0)), axis, result)
            elif node.op in regions.PADS:
                x = self._sequence(new, node.input(0))
                margins = np.delete(np.reshape(present(integers(node.input(1))), (4, 2)), axis, 0)
                new.again(node, [x, new.integers(margins, "paddings"), *node.inputs[2:]], into=result)
            else:
                options = node.options
                if node.op == "CONCATENATION":
                    joined_axis = options.axis % 4
                    options = options._replace(axis=joined_axis - 1 if joined_axis > axis else joined_axis)
                new.again(node, [self._operand(new, value, axis) for value in node.operands], options, into=result)
            _append_expansion(new, result, node.output)

    def _sequence(self, new: NewNodes, image: Value) -> Value:
        if image not in self._sequences:
            earlier = form_with_shape(image, regions.sequence_shape(image))
            self._sequences[image] = earlier or _append_squeeze(new, image)
        return self._sequences[image]

    def _operand(self, new: NewNodes, value: Value, axis: int) -> Value:
        shape = present(value.shape)
        if regions.broadcasts_alike(shape, axis):
            return value
        if is_stored(value):
            return new.weight(Weight.of(value).reshaped(static(regions.operand_shape(shape, axis))))
        return self._sequence(new, value)


def _append_layer(new: NewNodes, node: Node, x: Value, unit_axis: int, result: Value) -> None:
    options = node.options
    along = 2 - unit_axis  # which of height and width is the length
    if node.op == "UpSampling2D":
        new.layer(node, "UpSampling1D", [x], UpSamplingOptions((options.factors[along],)), into=result)
    elif node.op in regions.POOLINGS:
        sizes = (options.filter_height, options.filter_width)
        stride = windows(options, sizes)[along].stride
        pooling = Pool1DOptions(options.padding, stride, sizes[along], options.fused_activation_function)
        new.layer(node, regions.POOLINGS[node.op], [x], pooling, into=result)
    else:
        filter = Weight.of(node.input(1))
        window = windows(options, filter.shape[1:3])[along]
        convolution = Conv1DOptions(options.padding, window.stride, window.dilation, options.fused_activation_function)
        kernel = new.weight(filter.reshaped(static(replace_dim(filter.shape, unit_axis))))
        new.layer(node, regions.CONVOLUTIONS[node.op], [x, kernel, node.optional_input(2)], convolution, into=result)
