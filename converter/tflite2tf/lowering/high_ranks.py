"""Primitives on more axes than TensorFlow's kernels take, in terms of those that take any number.

Past its limit a kernel fails, and only once the model runs. Keras on TensorFlow calls the same kernels.
"""

from collections.abc import Callable
from functools import reduce

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.output_shapes import BROADCASTING
from tflite2tf.lowering.builder.scope import Primitive, Tensor
from tflite2tf.lowering.plain.arithmetic import broadcastable, needs_tiling, tiled_to

MOST_SLICED_AXES = 8
_GREATEST_RANKS = {
    **dict.fromkeys(["MirrorPad", "ReverseSequence", "Softmax"], 5),
    **dict.fromkeys(["Pad", "PadV2"], 6),
    **dict.fromkeys(["ArgMax", "ArgMin"], 7),
    **dict.fromkeys(["ReverseV2", "SelectV2", "Slice", "StridedSlice", "Where"], MOST_SLICED_AXES),
    "BatchMatMulV2": 12,
}
_MOST_INDEXED_AXES = 7
# The position of the indices among the inputs.
_INDICES = {"GatherNd": 1, "ScatterNd": 0} | {f"TensorScatter{k}": 1 for k in ("Add", "Max", "Min", "Sub", "Update")}


def _rank(primitive: Primitive) -> int:
    return max((len(tensor.shape or ()) for tensor in primitive.inputs), default=0)


def _indexed_axes(primitive: Primitive) -> int:
    """The length of an index; where that is dynamic, the most that it can be."""
    shape = primitive.inputs[_INDICES[primitive.op]].shape if primitive.op in _INDICES else None
    if not shape or (len(shape) == 1 and primitive.op != "GatherNd"):  # to a scatter, each entry is then an index
        return 0
    if isinstance(shape[-1], int):
        return shape[-1]
    if primitive.op != "ScatterNd":
        return len(primitive.inputs[0].shape or ())
    listed = primitive.inputs[2].shape
    return listed[0] if listed and isinstance(listed[0], int) else 0


def _has_too_many_axes(primitive: Primitive) -> bool:
    return primitive.op in _GREATEST_RANKS and _rank(primitive) > _GREATEST_RANKS[primitive.op]


def require_rank_fits(primitive: Primitive) -> None:
    name = primitive.op
    if _has_too_many_axes(primitive):
        limit = _GREATEST_RANKS[name]
        raise UnsupportedError(f"TensorFlow's {name} takes at most {limit} axes, and not {_rank(primitive)}")
    if (count := _indexed_axes(primitive)) > _MOST_INDEXED_AXES:
        raise UnsupportedError(f"TensorFlow's {name} indexes at most {_MOST_INDEXED_AXES} axes, and not {count}")


def rewrite_for(primitive: Primitive) -> Callable[[Primitive], Tensor] | None:
    if _has_too_many_axes(primitive) or _indexed_axes(primitive) > _MOST_INDEXED_AXES:
        return _REWRITES.get(primitive.op)
    if primitive.op == "BroadcastTo" and needs_tiling(primitive.inputs[0], primitive.outputs[0]):
        return _broadcast_to
    return _tiled_first if primitive.op in BROADCASTING and needs_tiling(*primitive.inputs) else None


def _tiled_first(primitive: Primitive) -> Tensor:
    return emit.op(primitive.op, *broadcastable(*primitive.inputs), **primitive.attrs)


def _broadcast_to(primitive: Primitive) -> Tensor:
    x, shape = primitive.inputs
    return tiled_to(x, emit.elements(shape, primitive.outputs[0].rank))


def _select(primitive: Primitive) -> Tensor:
    shape = reduce(lambda a, b: emit.op("BroadcastArgs", a, b), map(emit.shape_of, primitive.inputs))
    sizes = emit.elements(shape, _rank(primitive))
    flat = [x if x.shape == () else emit.flatten(tiled_to(x, sizes)) for x in primitive.inputs]
    return emit.op("Reshape", emit.op("SelectV2", *flat), shape)


def _pad(primitive: Primitive) -> Tensor:
    """One axis at a time, as the middle one of three."""
    x, paddings, *fill = primitive.inputs
    sizes, margins = emit.sizes(x), emit.elements(paddings, 2 * x.rank)
    for axis, (before, after) in enumerate(zip(margins[::2], margins[1::2])):
        if (before, after) != (0, 0):
            x = emit.reshape(x, [emit.product(sizes[:axis]), sizes[axis], emit.product(sizes[axis + 1 :])])
            x = emit.pad(x, [(0, 0), (before, after), (0, 0)], *fill)
            sizes[axis] = sizes[axis] + before + after
    return emit.reshape(x, sizes)


def _slice(primitive: Primitive) -> Tensor:
    """Slices each axis's positions, and gathers those."""
    x, begin, lengths = primitive.inputs
    for axis, size in enumerate(emit.sizes(x)):
        start, length = (emit.vector([emit.element(operand, axis)]) for operand in (begin, lengths))
        x = emit.gather(x, emit.op("Slice", emit.arange(size), start, length), axis)
    return x


def _strided_slice(primitive: Primitive) -> Tensor:
    """The same. A shrunk axis has a scalar position, and so vanishes."""
    x, *bounds = primitive.inputs
    count, sizes = bounds[0].dims[0], emit.sizes(x)
    if not isinstance(count, int):
        raise UnsupportedError("the length of begin is not static")
    masks = {name: mask for name, mask in primitive.attrs.items() if name.endswith("_mask")}
    new_axes = masks.get("new_axis_mask", 0) & ~masks.get("ellipsis_mask", 0) & ((1 << count) - 1)
    source_axis = axis = 0
    for entry in range(count):
        flags = {name: mask >> entry & 1 for name, mask in masks.items()}
        if flags.get("ellipsis_mask"):
            covered = len(sizes) - (count - 1 - new_axes.bit_count())
            source_axis, axis = source_axis + covered, axis + covered
        elif flags.get("new_axis_mask"):
            x, axis = emit.op("ExpandDims", x, axis), axis + 1
        else:
            own = (emit.vector([emit.element(operand, entry)]) for operand in bounds)
            x = emit.gather(x, emit.op("StridedSlice", emit.arange(sizes[source_axis]), *own, **flags), axis)
            source_axis, axis = source_axis + 1, axis + 1 - flags.get("shrink_axis_mask", 0)
    return x


def _strides(sizes: Tensor) -> Tensor:
    """How many elements lie between neighbors along each axis."""
    if (known := sizes.known()) is not None:
        return emit.constant([known[axis + 1 :].prod() for axis in range(known.size)], sizes.dtype)
    return emit.op("Cumprod", sizes, 0, exclusive=True, reverse=True)


def _where(primitive: Primitive) -> Tensor:
    (mask,) = primitive.inputs
    sizes = emit.maximum(emit.cast(emit.shape_of(mask), DType.INT64), 1)
    return emit.op("Where", emit.flatten(mask)) // _strides(sizes) % sizes


def _merged_axes(indices: Tensor, shape: Tensor) -> tuple[Tensor, Tensor]:
    """The indices and the shape, once the indexed axes are one."""
    count, shape = emit.size(indices, -1), emit.cast(shape, DType.INT64)
    if (known := shape.known()) is not None and isinstance(count, int):
        indexed = emit.constant(known[:count], DType.INT64)
        merged = emit.constant([known[:count].prod(), *known[count:]], DType.INT64)
    else:
        indexed, others = emit.slice_(shape, [0], [count]), emit.slice_(shape, [count], [-1])
        merged = emit.concat([emit.reduction("Prod", indexed, [0], keep_dims=True), others], 0)
    return emit.reduction("Sum", emit.cast(indices, DType.INT64) * _strides(indexed), [-1], keep_dims=True), merged


def _gather_nd(primitive: Primitive) -> Tensor:
    x, indices = primitive.inputs
    flat, merged = _merged_axes(indices, emit.shape_of(x))
    rank = merged.shape and merged.shape[0]
    rows = emit.reshape(x, emit.elements(merged, rank)) if isinstance(rank, int) else emit.op("Reshape", x, merged)
    return emit.op("GatherNd", rows, flat)


def _scatter_nd(primitive: Primitive) -> Tensor:
    indices, updates, shape = primitive.inputs
    flat, merged = _merged_axes(indices, shape)
    return emit.op("Reshape", emit.op("ScatterNd", flat, updates, merged), shape)


_REWRITES = {
    "GatherNd": _gather_nd,
    "Pad": _pad,
    "PadV2": _pad,
    "ScatterNd": _scatter_nd,
    "SelectV2": _select,
    "Slice": _slice,
    "StridedSlice": _strided_slice,
    "Where": _where,
}
