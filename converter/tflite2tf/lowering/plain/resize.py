"""Image resizing."""

from collections.abc import Sequence

from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Tensor
from tflite2tf.lowering.plain.conversion import moved
from tflite2tf.lowering.registry import FLOATS, NARROW_INTEGERS, QUANTIZED, lowers


def as_float(size: Size) -> Tensor:
    return emit.constant(size, DType.FLOAT32) if isinstance(size, int) else emit.cast(size, DType.FLOAT32)


def resize_scale(node: Node, source: Size, target: Size) -> Tensor:
    """The step through the input for each output pixel, in float32."""
    trim = emit.where(target > 1, 1, 0) if node.options.align_corners else 0
    return as_float(source - trim) / as_float(target - trim)


def require_one_alignment(node: Node) -> None:
    if all(node.options):
        raise UnsupportedError("align_corners together with half_pixel_centers, which LiteRT rejects")


@lowers("RESIZE_BILINEAR", FLOATS | NARROW_INTEGERS)
def _resize_bilinear(node: Node, x: Tensor, size: Tensor) -> Tensor | Sequence[Tensor]:
    if x.dtype.is_integer:  # the kernel for codes needs no scale
        return QUANTIZED[node.op].function(node, x, size)
    require_one_alignment(node)
    return emit.cast(emit.op("ResizeBilinear", x, size, **node.options._asdict()), x.dtype)


@lowers("RESIZE_NEAREST_NEIGHBOR", moves_codes=True)
def _resize_nearest(node: Node, x: Tensor, size: Tensor) -> Tensor:
    if not all(node.options):
        return moved("ResizeNearestNeighbor", x, size, **node.options._asdict())
    for axis, target in enumerate(emit.elements(size, 2), 1):  # TensorFlow refuses the two flags together
        source = emit.size(x, axis)
        centers = (emit.cast(emit.arange(target), DType.FLOAT32) + 0.5) * resize_scale(node, source, target)
        below = emit.op("Floor", centers)
        nearest = emit.cast(below, DType.INT32) + emit.cast(centers - below >= 0.5, DType.INT32)
        x = emit.gather(x, emit.minimum(nearest, source - 1), axis)
    return x
