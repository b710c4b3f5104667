"""The weights of raised layers: the file's constants, with their elements in another arrangement."""

from collections.abc import Hashable
from functools import cached_property

from tflite2tf.analyses.parameters import parameters
from tflite2tf.ir import Array, Constant, Model, Quantization, Value
from tflite2tf.passes.raising.layer_edits import altered
from tflite2tf.passes.rewiring import NodeList


def stored(weights: Value) -> Value | None:
    """The constant that the weights are, or that they are fake-quantized from."""
    node = weights.producer
    source = node.input(0) if node is not None and node.op == "FakeQuantize" else weights
    return source if source.constant else None


class Weights:
    """One for each pass, so that layers which shared a constant share its rearrangement."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._made: dict[Hashable, Constant] = {}

    @cached_property
    def parameters(self) -> set[Value]:
        return parameters(self._model)

    def rearranged(
        self, nodes: NodeList, weights: Value, shape: tuple[int, ...], *, swaps_last_axes: bool = False
    ) -> Value:
        """`stored` weights in a shape that has other axes of size 1, or is flat."""
        source, rounding = stored(weights), weights.producer
        assert source is not None and source.constant is not None and rounding is not None
        constant = source.constant
        if constant.shape == shape and not swaps_last_axes:
            return weights

        def rearrange(data: Array) -> Array:
            return (data.swapaxes(-1, -2) if swaps_last_axes else data).reshape(shape)

        lazy = Constant.derived(constant.dtype, shape, rearrange, constant)
        value = nodes.constant(self._made.setdefault((constant, shape, swaps_last_axes), lazy), lazy.dtype, source.name)
        value.origin = source.origin
        value.quantization = _moved(source.quantization, constant.shape, shape, swaps_last_axes)
        if source is weights:
            return value
        rounded = altered(weights, shape)
        rounded.quantization = _moved(rounding.options.quantization, constant.shape, shape, swaps_last_axes)
        assert rounded.quantization is not None, "fake quantization has one scale, or one for each channel"
        options = rounding.options._replace(quantization=rounded.quantization)
        return nodes.op("FakeQuantize", value, options=options, into=rounded)


def _moved(
    quantization: Quantization | None, before: tuple[int, ...], after: tuple[int, ...], swaps_last_axes: bool
) -> Quantization | None:
    """The same scales, along the axis where the channels are now. None if no one axis has them."""
    if quantization is None or quantization.block_shape:
        return None
    if quantization.is_per_tensor:
        return quantization._replace(axis=0)
    order = list(range(len(before)))
    if swaps_last_axes:
        order[-2:] = order[-2:][::-1]
    old_axes = [axis for axis in order if before[axis] != 1]
    new_axes = [axis for axis, size in enumerate(after) if size != 1]
    if len(old_axes) != len(new_axes):
        return None
    return quantization._replace(axis=new_axes[old_axes.index(quantization.axis % len(before))])
