"""The rule for reshapes: an axis of the result that held a whole axis of the input grows with it."""

import math
from itertools import accumulate
from operator import mul

from tflite2tf.errors import ShapeError
from tflite2tf.ir import DType, Node, Shape, Value, dims
from tflite2tf.ir.dims import format_shape
from tflite2tf.ops.layout import ReshapeOptions
from tflite2tf.ops.rules import entries
from tflite2tf.passes.new_sizes.site import Site, Size


def follow_reshape(site: Site, node: Node) -> bool:
    x, target = node.input(0), entries(node.input(1))
    before, after = _with_one_row(site.old_shape(x)), _with_one_row(site.old_shape(node.output))
    changed = site.changed_axes(x)
    if changed.get(0) == 1:
        del changed[0]  # the batch, which --batch changes
    if not changed or before is None or after is None or target is None:
        return False
    is_built_in = [stated == size for stated, size in zip(target, after)]
    sizes: dict[int, Size] = {}  # of the result's axes that change
    held: dict[int, list[int]] = {}  # the changed axes of the input that each of them holds
    for axis in changed:
        holder = _holder(site, node, before, after, axis)
        parts = _parts(before, after, axis)
        if holder is not None:
            held.setdefault(holder, []).append(axis)
        elif before[axis] == 1 or all(is_built_in[part] for part in parts) or parts == [0]:
            sizes |= _split_sizes(site, node, after, parts, before[axis])
    for holder, axes in held.items():
        if holder == len(after) - 1 and _is_read_by(node.output, "FULLY_CONNECTED"):
            raise ShapeError(
                f"it flattens {format_shape(x.shape)} for a dense layer, whose weights fit only the old size"
            )
        merged = _parts(after, before, holder)
        site.merged[tuple(before[axis] for axis in merged)] = x, merged
        if is_built_in[holder]:
            size: Size = after[holder] // math.prod(before[axis] for axis in axes)
            for axis in axes:
                size = site.multiply(size, site.size(x, axis))
            sizes[holder] = size
    if sizes:
        _set_target(site, node, target, sizes)
    return bool(sizes)


def _with_one_row(shape: Shape) -> tuple[int, ...] | None:
    """Returns the shape with a free batch as 1, or None if another size is not known."""
    if shape and not isinstance(shape[0], int):
        shape = (getattr(shape[0], "factor", 1), *shape[1:])
    return shape if dims.is_static(shape) and 0 not in shape else None


def _edges(shape: tuple[int, ...]) -> list[int]:
    """Returns the product of the sizes before each axis, and of all. An axis reaches from its edge to the next."""
    return list(accumulate(shape, mul, initial=1))


def _holder(site: Site, node: Node, before: tuple[int, ...], after: tuple[int, ...], axis: int) -> int | None:
    """Returns the axis of the result that holds all of this axis of the input."""
    start, end = _edges(before)[axis : axis + 2]
    edges = _edges(after)
    holders = [index for index in range(len(after)) if start % edges[index] == 0 and edges[index + 1] % end == 0]
    if before[axis] > 1:
        return holders[0] if holders else None
    # An axis of size 1 could be anywhere. It is taken to stay in its place, or else to count a detector's boxes.
    if before[: axis + 1] == after[: axis + 1] and (len(after) >= len(before) or axis < len(after) - 1):
        return axis
    if not _is_read_by(node.output, "CONCATENATION"):
        return None
    inner = [index for index in holders if index > 0 and edges[index] == start]
    return inner[0] if inner and (inner[0] < len(after) - 1 or after[-1] == 1) else None


def _parts(before: tuple[int, ...], after: tuple[int, ...], axis: int) -> list[int]:
    """Returns the axes of `after`, other than those of size 1, that this axis of `before` overlaps."""
    start, end = _edges(before)[axis : axis + 2]
    edges = _edges(after)
    return [
        index for index in range(len(after)) if edges[index] < end and edges[index + 1] > start and after[index] > 1
    ]


def _split_sizes(site: Site, node: Node, after: tuple[int, ...], parts: list[int], old_size: int) -> dict[int, Size]:
    """Returns the new sizes of the parts that an axis is split into, if an earlier tensor had those axes."""
    split = tuple(after[part] for part in parts)
    earlier = site.merged.get(split)
    if earlier is None and split in site.maps:
        earlier = site.maps[split], [1, 2]
    if earlier is None or math.prod(split) != old_size:
        old, new = format_shape(site.old_shape(node.input(0))), format_shape(node.input(0).shape)
        raise ShapeError(f"it reshapes {old} to {format_shape(after)}, which does not tell what {new} should become")
    source, axes = earlier
    return {part: site.size(source, axis) for part, axis in zip(parts, axes)}


def _is_read_by(value: Value, op: str) -> bool:
    """Tells whether that operator reads the value, as it is or after its type has changed."""
    readers = value.readers
    conversions = [reader for reader in readers if reader.op in ("QUANTIZE", "DEQUANTIZE")]
    return any(reader.op == op for reader in readers) or any(_is_read_by(each.output, op) for each in conversions)


def _set_target(site: Site, node: Node, target: list[dims.Dim], sizes: dict[int, Size]) -> None:
    wanted: list[Size | None] = [stated if isinstance(stated, int) else None for stated in target]
    for axis, size in sizes.items():
        wanted[axis] = size
    free = [axis for axis, size in enumerate(wanted) if size == -1 or not isinstance(size, int)]
    if len(free) == 1:
        wanted[free[0]] = -1  # a constant suits more runtimes
    stated = node.input(1)
    if None in wanted and stated.dtype is not DType.INT32:
        raise ShapeError(f"its shape is computed in {stated.dtype}, and has the old sizes among its numbers")
    filled = [site.entry(stated, axis) if size is None else size for axis, size in enumerate(wanted)]
    node.inputs[1] = site.vector(filled, node.output.name)
    node.options = ReshapeOptions(tuple(size for size in filled if isinstance(size, int)) if len(free) <= 1 else ())


def check_dense(site: Site, node: Node) -> bool:
    """A dense layer cuts its input into rows as wide as its weights, so it would take a larger image for several."""
    x, weights = node.input(0), node.input(1)
    old, changed = site.old_shape(x), site.changed_axes(x)
    width = weights.shape[-1] if weights.shape else None
    if old is None or not isinstance(width, int) or site.changed_axes(weights):
        return False
    for axis in changed:
        behind = dims.product(old[axis + 1 :])
        if isinstance(behind, int) and behind % width:
            raise ShapeError(f"its weights fit an input of {format_shape(old)}, and not one of {format_shape(x.shape)}")
    return False
