"""Resizing and cropping images, and moving their pixels."""

from collections.abc import Sequence

from tflite2tf.backends.tflite.builtins.scope import builtin, fixed, translates
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Primitive, Tensor
from tflite2tf.lowering.plain.windows import margins, span
from tflite2tf.ops.windows import Window


@translates("ResizeBilinear ResizeNearestNeighbor")
def _resize(primitive: Primitive, x: Tensor, size: Tensor, *, align_corners: bool, half_pixel_centers: bool) -> Tensor:
    if align_corners and half_pixel_centers:
        raise UnsupportedError("align_corners with half_pixel_centers, which both runtimes reject")
    op = "RESIZE_BILINEAR" if primitive.op == "ResizeBilinear" else "RESIZE_NEAREST_NEIGHBOR"
    if op == "RESIZE_BILINEAR":
        x = emit.cast(x, DType.FLOAT32)
    return builtin(op, x, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers)


def patches(x: Tensor, windows: Sequence[Window], fill: float | None = None) -> Tensor:
    """Returns [batch, rows, columns, the places of a window, channels]."""
    padding = [margins(window, emit.size(x, axis)) for axis, window in enumerate(windows, 1)]
    x = emit.pad(x, [(0, 0), *padding, (0, 0)], fill)
    batch, height, width, channels = emit.sizes(x)
    starts, offsets = [], []
    for window, size in zip(windows, (height, width)):
        assert isinstance(window.size, int)
        starts.append(emit.arange((size - span(window)) // window.stride + 1) * window.stride)
        offsets.append(emit.arange(window.size) * window.dilation)
    corners, steps = (emit.expand_dims(rows * width, 1) + columns for rows, columns in (starts, offsets))
    places = emit.expand_dims(corners, 2) + emit.flatten(steps)
    return emit.gather(emit.reshape(x, [batch, height * width, channels]), places, 1)


def windows_of(sizes: Sequence[int], strides: Sequence[int], dilations: Sequence[int], padding: str) -> list[Window]:
    """Returns the two windows for a height and a width, and for attrs that have an entry for each of four axes."""
    if padding not in ("SAME", "VALID"):
        raise UnsupportedError(f"LiteRT has no padding {padding} for it")
    return [Window(*axis, padding) for axis in zip(sizes, strides[1:3], dilations[1:3], strict=True)]


@translates("ExtractImagePatches")
def _extract_patches(
    primitive: Primitive, x: Tensor, *, ksizes: list[int], strides: list[int], rates: list[int], padding: str
) -> Tensor:
    found = patches(x, windows_of(ksizes[1:3], strides, rates, padding))
    *image, places, channels = emit.sizes(found)
    return emit.reshape(found, [*image, places * channels])


def _sample_places(boxes: Tensor, axis: int, count: int, size: Size) -> tuple[Tensor, Tensor]:
    """Returns where each box samples along an axis, [boxes, count], and which of those places are in the image."""
    start, stop = (emit.slice_(boxes, [0, column], [-1, 1]) for column in (axis, axis + 2))
    last = emit.cast(emit.vector([size - 1]), DType.FLOAT32)
    if count == 1:
        places = (start + stop) * 0.5 * last
    else:
        places = start * last + emit.cast(emit.arange(count), DType.FLOAT32) * ((stop - start) * last / (count - 1))
    is_inside = (places >= 0) & (places <= last)
    return emit.where(is_inside, places, 0), is_inside


@translates("CropAndResize")
def _crop_and_resize(
    primitive: Primitive,
    image: Tensor,
    boxes: Tensor,
    box_ind: Tensor,
    crop_size: Tensor,
    *,
    method: str,
    extrapolation_value: float,
) -> Tensor:
    _, height, width, channels = emit.sizes(image)
    rows, columns = fixed(crop_size, "crop_size")
    y, is_row_inside = (emit.expand_dims(each, 2) for each in _sample_places(boxes, 0, rows, height))
    x, is_column_inside = (emit.expand_dims(each, 1) for each in _sample_places(boxes, 1, columns, width))
    pixels = emit.reshape(emit.cast(image, DType.FLOAT32), [-1, channels])
    first_row = emit.reshape(box_ind * height, [-1, 1, 1])

    def at(row: Tensor, column: Tensor) -> Tensor:
        return emit.gather(pixels, (first_row + emit.cast(row, DType.INT32)) * width + emit.cast(column, DType.INT32))

    def between(low: Tensor, high: Tensor, share: Tensor) -> Tensor:
        return low + (high - low) * emit.expand_dims(share, 3)

    if method == "nearest":
        sampled = at(y + 0.5, x + 0.5)
    else:
        top, left = emit.op("Floor", y), emit.op("Floor", x)
        right = emit.op("Ceil", x)
        upper, lower = (between(at(row, left), at(row, right), x - left) for row in (top, emit.op("Ceil", y)))
        sampled = between(upper, lower, y - top)
    return emit.op("SelectV2", emit.expand_dims(is_row_inside & is_column_inside, 3), sampled, extrapolation_value)


@translates("DepthToSpace")
def _depth_to_space(primitive: Primitive, x: Tensor, *, block_size: int) -> Tensor:
    batch, height, width, depth = emit.sizes(x)
    blocks = emit.reshape(x, [batch * height, width, block_size, depth // block_size])
    shape = [batch, height * block_size, width * block_size, depth // block_size**2]
    return emit.reshape(emit.transpose(blocks, (0, 2, 1, 3)), shape)


@translates("SpaceToDepth")
def _space_to_depth(primitive: Primitive, x: Tensor, *, block_size: int) -> Tensor:
    batch, height, width, depth = emit.sizes(x)
    rows, columns = height // block_size, width // block_size
    blocks = emit.reshape(x, [batch * rows, block_size, columns, block_size * depth])
    return emit.reshape(emit.transpose(blocks, (0, 2, 1, 3)), [batch, rows, columns, depth * block_size**2])
