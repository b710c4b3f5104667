"""Blockwise quantization, which keeps its scales and zero points in other tensors of the subgraph."""

from collections import Counter
from collections.abc import Mapping
from copy import copy
from typing import Any

from tflite2tf.backends.tflite.tables import Tables
from tflite2tf.ir import Constant, Value


def scale_tensors(tensor: Any) -> list[int]:
    """Returns the indices of the tensors that hold this one's scales and zero points."""
    details = tensor.quantization and tensor.quantization.details
    if not hasattr(details, "scales"):
        return []
    return [index for index in (details.scales, details.zeroPoints) if index >= 0]


def store_new_scales(tensors: list[Any], places: Mapping[Value, int], tables: Tables) -> None:
    """Stores the scales that have been edited. They get a tensor of their own, where equal weights shared one."""
    users = Counter(index for tensor in tensors for index in scale_tensors(tensor))
    stored: dict[int, Constant] = {}  # by the identity of the array, which the tensors of one weight share
    for value, place in places.items():
        edited = value.quantization
        imported = value.origin and value.origin.quantization
        if not edited or not imported or not imported.block_shape or edited.scale is imported.scale:
            continue
        index = scale_tensors(tensors[place])[0]
        holder = copy(tensors[index])
        holder.buffer, holder.sparsity = tables.buffer(stored.setdefault(id(edited.scale), Constant.of(edited.scale)))
        users[index] -= 1
        if users[index]:
            holder.name = (holder.name or b"") + b"_%d" % len(tensors)
            tensors[place] = with_moved_scales(tensors[place], {index: len(tensors)})
            tensors.append(holder)
        else:
            tensors[index] = holder


def with_moved_scales(tensor: Any, new_indices: Mapping[int, int]) -> Any:
    """Returns the tensor, or a copy that finds its scales and zero points at their new indices."""
    if not scale_tensors(tensor):
        return tensor
    tensor = copy(tensor)
    tensor.quantization = copy(tensor.quantization)
    details = tensor.quantization.details = copy(tensor.quantization.details)
    details.scales = new_indices.get(details.scales, details.scales)
    details.zeroPoints = new_indices.get(details.zeroPoints, details.zeroPoints)
    return tensor
