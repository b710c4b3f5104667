"""Layers over the spatial axes of sequences, images and volumes: pooling, padding, cropping and resizing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tflite2tf.backends.keras.code import Code, unless_default
from tflite2tf.backends.keras.forms import form_of
from tflite2tf.backends.keras.forms.activations import clamped
from tflite2tf.backends.keras.primitives.windows import per_axis
from tflite2tf.ir import Node
from tflite2tf.lowering.plain.windows import checked_windows
from tflite2tf.ops.rules import integers
from tflite2tf.ops.slicing import slice_axes

if TYPE_CHECKING:
    from tflite2tf.backends.keras.network import Network


@form_of("AVERAGE_POOL_2D MAX_POOL_2D AveragePool1D MaxPool1D")
def _pooling(network: Network, node: Node) -> Code:
    options, kind = node.options, "Max" if node.op.lower().startswith("max") else "Average"
    axes = (
        [options.window()]
        if node.op.endswith("1D")
        else checked_windows(node, [options.filter_height, options.filter_width])
    )
    sizes, strides = per_axis([axis.size for axis in axes]), per_axis([axis.stride for axis in axes])
    x, image = network.read(node.input(0)), (node.input(0).shape or ())[1:-1]
    if image == tuple(axis.size for axis in axes) and set((node.output.shape or [None])[1:-1]) == {1}:
        layer = network.layer(node, f"layers.Global{kind}Pooling{len(axes)}D", keepdims=True)
    else:
        settings = unless_default(strides=(strides, sizes), padding=(options.padding.lower(), "valid"))
        layer = network.layer(node, f"layers.{kind}Pooling{len(axes)}D", sizes, **settings)
    return clamped(network, node, network.apply(layer, x))


@form_of("MEAN REDUCE_MAX")
def _global_pooling(network: Network, node: Node) -> Code | None:
    x, axes = node.input(0), integers(node.input(1))
    if (
        x.rank not in (3, 4, 5)
        or x.rank is None
        or sorted({axis % x.rank for axis in axes or ()}) != [*range(1, x.rank - 1)]
    ):
        return None
    kind = f"layers.Global{'Average' if node.op == 'MEAN' else 'Max'}Pooling{x.rank - 2}D"
    layer = network.layer(node, kind, **unless_default(keepdims=(bool(node.options.keep_dims), False)))
    return network.apply(layer, network.read(x))


def _with_margins(network: Network, node: Node, kind: str, margins: Sequence[tuple[int, int]]) -> Code | None:
    if len(margins) not in (3, 4, 5) or any((*margins[0], *margins[-1])) or not network.is_computed(node.input(0)):
        return None
    spatial = tuple(margins[1:-1])
    is_even = len({size for pair in spatial for size in pair}) == 1
    argument = spatial[0][0] if is_even else spatial[0] if len(spatial) == 1 else spatial
    return network.apply(network.layer(node, f"layers.{kind}{len(spatial)}D", argument), network.read(node.input(0)))


@form_of("PAD")
def _padding(network: Network, node: Node) -> Code | None:
    flat = integers(node.input(1)) if node.optional_input(2) is None else None
    return _with_margins(network, node, "ZeroPadding", list(zip(flat[::2], flat[1::2]))) if flat else None


@form_of("SLICE STRIDED_SLICE")
def _cropping(network: Network, node: Node) -> Code | None:
    before, after = node.input(0).shape, node.output.shape
    starts, _, *steps = settings = [integers(value) for value in node.operands[1:]]
    if before is None or after is None or len(before) != len(after) or starts is None or None in settings:
        return None
    if steps:
        axes = slice_axes(node.options, len(starts), len(before))
        if set(steps[0] or ()) != {1} or any(axis.role not in ("range", "whole") for axis in axes):
            return None
        starts = [0 if axis.role == "whole" or axis.from_start else starts[axis.entry] for axis in axes]
    margins = []
    for start, size, kept in zip(starts, before, after):
        if isinstance(size, int) and isinstance(kept, int) and kept:
            first = range(size)[start:].start
            margins.append((first, size - first - kept))
        elif size is not None and size == kept != 0:
            margins.append((0, 0))
        else:
            return None
    return _with_margins(network, node, "Cropping", margins) if before != after else None


@form_of("UpSampling1D UpSampling2D")
def _upsampling(network: Network, node: Node) -> Code:
    settings = unless_default(interpolation=(node.options.interpolation, "nearest"))
    layer = network.layer(node, f"layers.{node.op}", per_axis(node.options.factors), **settings)
    return network.apply(layer, network.read(node.input(0)))


@form_of("RESIZE_BILINEAR")
def _resizing(network: Network, node: Node) -> Code | None:
    """Keras has half-pixel centres only."""
    size = integers(node.input(1))
    if size is None or node.options.align_corners or not node.options.half_pixel_centers:
        return None
    return network.apply(network.layer(node, "layers.Resizing", *size), network.read(node.input(0)))
