"""Padding."""

from collections.abc import Sequence

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.registry import lowers


@lowers("PAD PADV2")
def pad(node: Node, x: Tensor, paddings: Tensor, fill: Tensor | None) -> Tensor:
    paddings = paddings if paddings.dtype is DType.INT64 else emit.cast(paddings, DType.INT32)
    return emit.op("Pad", x, paddings) if fill is None else emit.op("PadV2", x, paddings, emit.scalar(fill))


@lowers("MIRROR_PAD")
def _mirror_pad(node: Node, x: Tensor, paddings: Tensor) -> Tensor:
    mode, margins = node.options.mode, paddings.known()
    if mode not in ("REFLECT", "SYMMETRIC"):
        raise UnsupportedError(f"mode {mode} is not in the schema")
    if margins is not None and x.shape is not None:
        for size, pair in zip(x.shape, margins.reshape(-1, 2)):
            if isinstance(size, int) and max(pair) > size - (mode == "REFLECT"):
                raise UnsupportedError(f"a {mode} padding of {max(pair)} on an axis of size {size}")
    if x.shape is None or x.rank <= 5:  # as much as TensorFlow's op takes
        return emit.op("MirrorPad", x, paddings, mode=mode)
    for axis in range(x.rank):
        edges = emit.slice_(emit.reshape(paddings, [x.rank, 2]), [axis, 0], [1, 2])
        x = emit.gather(
            x, emit.op("MirrorPad", emit.arange(emit.size(x, axis)), edges, mode=mode, out_shape=(None,)), axis
        )
    return x


def spread(x: Tensor, fill: Tensor, axes: Sequence[tuple[Size, int, int]]) -> Tensor:
    """Sets each axis's elements a step apart, and adds a margin before and after them. A negative margin crops."""
    for axis, (step, low, high) in enumerate(axes):
        if (step, low, high) == (1, 0, 0):
            continue
        sizes = emit.sizes(x)
        size, sizes[axis] = sizes[axis], 1
        filler = emit.op("Fill", emit.vector(sizes), emit.scalar(fill), out_shape=emit.static_dims(sizes))
        extent = emit.maximum((size - 1) * step + 1, 0)
        places = emit.arange(emit.maximum(extent + (low + high), 0)) - low
        is_element = (places >= 0) & (places < extent) & emit.op("Equal", places % step, 0)
        x = emit.gather(emit.concat([x, filler], axis), emit.where(is_element, places // step, size), axis)
    return x


@lowers("DILATE", moves_codes=True)
def _dilate(node: Node, x: Tensor, dilations: Tensor, fill: Tensor) -> Tensor:
    return spread(x, fill, [(step, 0, 0) for step in emit.elements(dilations, x.rank)])


@lowers("STABLEHLO_PAD", moves_codes=True)
def _stablehlo_pad(node: Node, x: Tensor, fill: Tensor) -> Tensor:
    lows, highs, gaps = node.options
    if 0 in (node.output.shape or ()) and any(node.output.shape or ()):
        raise UnsupportedError("an empty result, of which LiteRT makes every size 0")
    if not any(gaps) and min(lows + highs, default=0) >= 0:
        return emit.pad(x, list(zip(lows, highs)), emit.scalar(fill))
    return spread(x, fill, [(gap + 1, low, high) for low, high, gap in zip(lows, highs, gaps)])
