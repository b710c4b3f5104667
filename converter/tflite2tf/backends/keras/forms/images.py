"""Layers over the spatial axes of sequences, images and volumes: pooling, padding, cropping and resizing."""

from collections.abc import Sequence

from tflite2tf.backends.keras.builder import ModelBuilder
from tflite2tf.backends.keras.forms.activations import clamped
from tflite2tf.backends.keras.forms.registry import form_of
from tflite2tf.backends.source.windows import margin_pairs, per_axis
from tflite2tf.codegen.expressions import Code, unless_default
from tflite2tf.ir import Node
from tflite2tf.lowering.plain.windows import checked_windows
from tflite2tf.ops.rules import integers
from tflite2tf.ops.slicing import slice_axes

_IMAGE_RANKS = (3, 4, 5)  # with the batch and the channels


@form_of("AVERAGE_POOL_2D MAX_POOL_2D AveragePool1D MaxPool1D")
def _pooling(builder: ModelBuilder, node: Node) -> Code:
    options = node.options
    if node.op in ("AveragePool1D", "MaxPool1D"):
        windows = [options.window()]
    else:
        windows = checked_windows(node, [options.filter_height, options.filter_width])
    x = builder.read(node.input(0))
    kind = f"{'Max' if node.op in ('MAX_POOL_2D', 'MaxPool1D') else 'Average'}Pooling{len(windows)}D"
    sizes = tuple(window.size for window in windows)
    covers_image = (node.input(0).shape or ())[1:-1] == sizes
    gives_one_pixel = set((node.output.shape or ())[1:-1]) == {1}
    if covers_image and gives_one_pixel:
        layer = builder.layer(node, f"layers.Global{kind}", keepdims=True)
    else:
        strides = per_axis([window.stride for window in windows])
        settings = unless_default(strides=(strides, per_axis(sizes)), padding=(options.padding.lower(), "valid"))
        layer = builder.layer(node, f"layers.{kind}", per_axis(sizes), **settings)
    return clamped(builder, node, builder.apply(layer, x))


@form_of("MEAN REDUCE_MAX")
def _global_pooling(builder: ModelBuilder, node: Node) -> Code | None:
    rank = node.input(0).rank or 0
    axes = integers(node.input(1)) or ()
    if rank not in _IMAGE_RANKS or {axis % rank for axis in axes} != set(range(1, rank - 1)):
        return None
    kind = f"layers.Global{'Average' if node.op == 'MEAN' else 'Max'}Pooling{rank - 2}D"
    layer = builder.layer(node, kind, **unless_default(keepdims=(bool(node.options.keep_dims), False)))
    return builder.apply(layer, builder.read(node.input(0)))


def _with_margins(builder: ModelBuilder, node: Node, kind: str, margins: Sequence[tuple[int, int]]) -> Code | None:
    """Applies a layer that pads or crops, unless the batch or the channels have margins."""
    if len(margins) not in _IMAGE_RANKS or any(margins[0]) or any(margins[-1]):
        return None
    if not builder.is_computed(node.input(0)):
        return None
    spatial = tuple(margins[1:-1])
    argument: object = spatial
    if len({size for pair in spatial for size in pair}) == 1:
        argument = spatial[0][0]
    elif len(spatial) == 1:
        argument = spatial[0]
    layer = builder.layer(node, f"layers.{kind}{len(spatial)}D", argument)
    return builder.apply(layer, builder.read(node.input(0)))


@form_of("PAD")
def _padding(builder: ModelBuilder, node: Node) -> Code | None:
    margins = integers(node.input(1))
    if not margins or node.optional_input(2):
        return None
    return _with_margins(builder, node, "ZeroPadding", margin_pairs(margins))


@form_of("SLICE STRIDED_SLICE")
def _cropping(builder: ModelBuilder, node: Node) -> Code | None:
    before = node.input(0).shape
    after = node.output.shape
    if before is None or after is None or len(before) != len(after) or before == after:
        return None
    starts = _window_starts(node, len(before))
    if starts is None:
        return None
    margins = []
    for start, size, kept in zip(starts, before, after):
        if isinstance(size, int) and isinstance(kept, int) and kept:
            first = range(size)[start:].start  # a start may be negative, or beyond an end
            margins.append((first, size - first - kept))
        elif size is not None and size == kept and kept != 0:
            margins.append((0, 0))
        else:
            return None
    return _with_margins(builder, node, "Cropping", margins)


def _window_starts(node: Node, rank: int) -> Sequence[int] | None:
    """Returns where a slice starts on each axis, if it takes a fixed window without gaps."""
    settings = [integers(value) for value in node.operands[1:]]
    starts = settings[0]
    if starts is None or None in settings:
        return None
    if node.op == "SLICE":
        return starts
    axes = slice_axes(node.options, len(starts), rank)
    if set(settings[2] or ()) != {1} or any(axis.role not in ("range", "whole") for axis in axes):
        return None
    return [0 if axis.role == "whole" or axis.from_start else starts[axis.entry] for axis in axes]


@form_of("UpSampling1D UpSampling2D")
def _upsampling(builder: ModelBuilder, node: Node) -> Code:
    settings = unless_default(interpolation=(node.options.interpolation, "nearest"))
    layer = builder.layer(node, f"layers.{node.op}", per_axis(node.options.factors), **settings)
    return builder.apply(layer, builder.read(node.input(0)))


@form_of("RESIZE_BILINEAR")
def _resizing(builder: ModelBuilder, node: Node) -> Code | None:
    size = integers(node.input(1))
    if size is None or node.options.align_corners or not node.options.half_pixel_centers:  # Keras has only those
        return None
    return builder.apply(builder.layer(node, "layers.Resizing", *size), builder.read(node.input(0)))
