"""StableHLO's gather and scatter, which read or write one slice of a tensor for each vector of start indices."""

from collections.abc import Sequence
from typing import NamedTuple

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Node, Shape, Value, dims
from tflite2tf.ir.dims import Dims
from tflite2tf.ops.registry import define
from tflite2tf.ops.rules import describe, like, replace_dim
from tflite2tf.ops.traits import (
    Axes,
    Codes,
    computing,
    moving,
)


class StablehloGatherOptions(NamedTuple):
    offset_dims: tuple[int, ...] = ()
    collapsed_slice_dims: tuple[int, ...] = ()
    start_index_map: tuple[int, ...] = ()
    index_vector_dim: int = 0
    slice_sizes: tuple[int, ...] = ()


class StablehloScatterOptions(NamedTuple):
    update_window_dims: tuple[int, ...] = ()
    inserted_window_dims: tuple[int, ...] = ()
    scatter_dims_to_operand_dims: tuple[int, ...] = ()
    index_vector_dim: int = 0


class SliceLayout(NamedTuple):
    """What the two option tables have in common. The slices are gather's result, and scatter's updates."""

    window_axes: tuple[int, ...]  # the axes of the slices that run within one slice; the others count slices
    collapsed_axes: tuple[int, ...]  # the input's axes along which a slice is one element, and has no axis
    indexed_axes: tuple[int, ...]  # the input's axis for each entry of a start vector
    vector_axis: int  # the axis of the indices along which the start vectors lie


def slice_layout(node: Node) -> SliceLayout:
    return SliceLayout(*node.options[:4])


def other_axes(axes: Sequence[int], rank: int) -> list[int]:
    return [axis for axis in range(rank) if axis not in axes]


def _batch_shape(node: Node, rank: int, indices: Dims) -> Dims:
    """How the slices are arranged, once the options are found to fit an input of this rank."""
    window, collapsed, indexed, vector_axis = slice_layout(node)
    if not 0 <= vector_axis <= len(indices):
        raise ShapeError(f"index_vector_dim {vector_axis} is out of range for rank {len(indices)}")
    dims.unify((*indices, 1)[vector_axis], len(indexed), "the length of a start vector and the number of indexed axes")
    batch = replace_dim(indices, vector_axis)
    limits = ((window, len(batch) + len(window)), (collapsed, rank), (indexed, rank))
    are_axes = all(len(set(axes) & set(range(limit))) == len(axes) for axes, limit in limits)
    if not are_axes or len(window) + len(collapsed) != rank or list(window) != sorted(window):
        raise ShapeError(f"{node.options} does not fit an input of rank {rank}")
    return batch


def _gather_shape(node: Node, x: Value, indices: Value) -> Shape:
    lengths, layout = node.options.slice_sizes, slice_layout(node)
    if x.shape is None or indices.shape is None:
        return None
    batch = _batch_shape(node, len(x.shape), indices.shape)
    if len(lengths) != len(x.shape) or any(
        length < 0 or (isinstance(size, int) and length > size) or (axis in layout.collapsed_axes and length != 1)
        for axis, (length, size) in enumerate(zip(lengths, x.shape))
    ):
        raise ShapeError(f"slice_sizes {list(lengths)} do not fit {describe(x, 'input')}")
    shape = list(batch)
    for position, axis in zip(layout.window_axes, other_axes(layout.collapsed_axes, len(lengths))):
        shape.insert(position, lengths[axis])
    return tuple(shape)


def _scatter_shape(node: Node, x: Value, indices: Value, updates: Value) -> Shape:
    if x.shape is not None and indices.shape is not None:
        expected = list(_batch_shape(node, len(x.shape), indices.shape))
        for position in slice_layout(node).window_axes:
            expected.insert(position, None)
        dims.unify_shapes(updates.shape, tuple(expected), "the shapes of updates and of the indexed slices")
    return x.shape


define(
    "STABLEHLO_GATHER",
    "input start_indices",
    options=StablehloGatherOptions,
    dtype=like(0),
    shape=_gather_shape,
    traits=moving(Axes.OPAQUE),
)
define(
    "STABLEHLO_SCATTER",
    "input indices updates",
    options=StablehloScatterOptions,
    dtype=like(0),
    shape=_scatter_shape,
    traits=computing(Axes.OPAQUE, codes=Codes.AS_INTEGERS),
)
