"""Writing a few positions into a cache, as a language model does twice in each layer."""

import numpy as np

from tflite2tf.backends.onnx.graph.build import clip, onnx
from tflite2tf.backends.onnx.native.registry import writes
from tflite2tf.ir import Node, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor, current


def _shorter_axes(node: Node) -> list[int]:
    """Returns the axes along which the update does not fill the cache, or none unless both have fixed sizes."""
    cache, update = node.input(0).shape, node.input(1).shape
    if not (dims.is_static(cache) and dims.is_static(update)) or 0 in update:
        return []
    return [axis for axis, (room, size) in enumerate(zip(cache, update)) if size != room]


def _entry(vector: Tensor, index: int) -> Tensor:
    """Returns an entry as a vector of one. If a Concat has joined such, it is that operand, which all layers share."""
    parts = vector.node.inputs
    if vector.node.op == "Concat" and all(part.shape == (1,) for part in parts):
        return parts[index]
    return onnx("Gather", vector, [index])


@writes("DYNAMIC_UPDATE_SLICE", lambda node: len(_shorter_axes(node)) == 1)
def _update(node: Node, cache: Tensor, update: Tensor, start: Tensor) -> Tensor:
    """The lowering pads and selects, which takes ONNX Runtime three times as long as this copy."""
    (axis,) = _shorter_axes(node)
    room, count = cache.dims[axis], update.dims[axis]
    assert isinstance(room, int) and isinstance(count, int)
    first = _entry(start, axis)
    shared, key = current().shared, ("cache positions", first, room, axis, update.dims)
    if key not in shared:
        positions = clip(first, 0, room - count)
        if count > 1:
            offsets = np.arange(count).reshape(-1, *[1] * (cache.rank - 1 - axis))
            positions = positions + emit.constant(offsets, positions.dtype)
        shared[key] = onnx("Expand", positions, list(update.dims))
    return onnx("ScatterElements", cache, shared[key], update, axis=axis)
