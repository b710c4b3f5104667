"""The rules for slices and gathers, whose positions along an axis may have been worked out from its old size."""

from tflite2tf.errors import ShapeError
from tflite2tf.ir import Node
from tflite2tf.ops.rules import integers
from tflite2tf.ops.slicing import slice_axes
from tflite2tf.passes.new_sizes.site import Site


def _runs_to_end(start: int, stop: int, old_size: int) -> bool:
    """Tells whether the range is all but a margin at the start. Raises ShapeError unless it is that or the first entry.

    Whether `2:6` of 8 means four entries, half of them or all but two at each end, the file does not tell.
    """
    if stop >= old_size and start < old_size / 2:
        return True
    if (start, stop) == (0, 1):
        return False
    raise ShapeError(f"it takes {start}:{stop} of {old_size} entries, which does not tell what to take of another size")


def follow_slice(site: Site, node: Node) -> bool:
    x, begin, size = node.operands
    changed = site.changed_axes(x)
    if not changed or begin.constant is None or size.constant is None:
        return False
    starts, lengths = integers(begin) or [], integers(size) or []
    opened = list(lengths)
    for axis, old_size in changed.items():
        stop = old_size if lengths[axis] == -1 else starts[axis] + lengths[axis]
        if _runs_to_end(starts[axis], stop, old_size):
            opened[axis] = -1
    if opened == lengths:
        return False
    node.inputs[2] = site.nodes.constant(opened, size.constant.dtype, size.name)
    return True


def follow_strided_slice(site: Site, node: Node) -> bool:
    x, *settings = node.operands
    changed = site.changed_axes(x)
    if not changed or x.rank is None or any(setting.constant is None for setting in settings):
        return False
    starts, stops, strides = (integers(setting) or [] for setting in settings)
    axes = [axis for axis in slice_axes(node.options, len(starts), x.rank) if axis.role != "new"]
    end_mask = node.options.end_mask
    for index, old_size in changed.items():
        role, entry, from_start, to_end = axes[index]
        if role == "whole":
            continue
        start, stop = 0 if from_start else starts[entry], stops[entry]
        if role == "index":
            if start > 0 and start >= old_size / 2:
                raise ShapeError(
                    f"it takes entry {start} of {old_size}, which does not tell which to take of another size"
                )
        elif strides[entry] < 0 or node.options.offset:
            if not (from_start and to_end):
                raise ShapeError(f"it takes a part of {old_size} entries, in a way that cannot follow another size")
        elif to_end or stop < 0:
            if start > 1:
                _runs_to_end(start, old_size, old_size)
        elif _runs_to_end(max(start, 0) if stop >= old_size else start, stop, old_size):
            end_mask |= 1 << entry
    if end_mask == node.options.end_mask:
        return False
    node.options = node.options._replace(end_mask=end_mask)
    return True


def check_gather(site: Site, node: Node) -> bool:
    """Constant indices along an axis, such as those that cut sound into frames, would leave its new part out."""
    x, indices = node.operands
    if x.rank and indices.constant is not None and indices.constant.numpy().any():
        old_size = site.changed_axes(x).get(node.options.axis % x.rank)
        if old_size is not None:
            raise ShapeError(f"its constant indices were made for an axis of {old_size} entries")
    return False
