"""Convolutions, poolings and the other primitives that work on channels-last images."""

from collections.abc import Sequence

from tflite2tf.backends.onnx.graph import resizing, windows
from tflite2tf.backends.onnx.graph.build import cast, onnx
from tflite2tf.backends.onnx.graph.layout import to_channels_first, to_channels_last
from tflite2tf.backends.onnx.graph.rearranging import transposed
from tflite2tf.backends.onnx.primitives.registry import translates
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import Dim, DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.emit import Size
from tflite2tf.lowering.builder.scope import Primitive, Tensor
from tflite2tf.lowering.compounds.blocks import move_depth_blocks
from tflite2tf.ops.windows import Window


def window_axes(sizes: Sequence[Dim], strides: list[int], dilations: list[int] | None, padding: str) -> list[Window]:
    """From TensorFlow's attrs, which have entries for the batch and the channels too."""
    if padding not in ("SAME", "VALID"):
        raise UnsupportedError(f"no ONNX form for the padding {padding}")
    steps = zip(sizes, strides[1:-1], dilations[1:-1] if dilations else [1] * len(sizes))
    return [Window(size, stride, dilation, padding) for size, stride, dilation in steps]


def _channels_first_kernel(kernel: Tensor) -> Tensor:
    """From [*sizes, a, b] to [b, a, *sizes]."""
    return transposed(kernel, [kernel.rank - 1, kernel.rank - 2, *range(kernel.rank - 2)])


@translates("Conv2D Conv3D")
def _convolve(
    primitive: Primitive, x: Tensor, kernel: Tensor, *, strides: list[int], dilations: list[int], padding: str
) -> Tensor:
    axes = window_axes(kernel.dims[:-2], strides, dilations, padding)
    groups = windows.group_count(x.shape[-1] if x.shape else None, kernel.dims[-2])
    return windows.convolve(x, _channels_first_kernel(kernel), None, axes, groups)


@translates("DepthwiseConv2dNative")
def _convolve_depthwise(
    primitive: Primitive, x: Tensor, kernel: Tensor, *, strides: list[int], dilations: list[int], padding: str
) -> Tensor:
    height, width, channels, multiplier = emit.sizes(kernel)
    filters = emit.reshape(transposed(kernel, (2, 3, 0, 1)), [channels * multiplier, 1, height, width])
    return windows.convolve(x, filters, None, window_axes(kernel.dims[:2], strides, dilations, padding), kernel.dims[2])


@translates("Conv2DBackpropInput Conv3DBackpropInputV2")
def _convolve_transposed(
    primitive: Primitive, shape: Tensor, kernel: Tensor, x: Tensor, *, strides: list[int], padding: str
) -> Tensor:
    axes = window_axes(kernel.dims[:-2], strides, None, padding)
    return windows.convolve_transposed(
        x, _channels_first_kernel(kernel), None, axes, spatial_sizes(shape, primitive.outputs[0].shape, len(axes))
    )


def spatial_sizes(shape: Tensor, known: Sequence[Dim] | None, count: int) -> list[Size]:
    """Those of a shape operand, which may leave out the batch and the channels."""
    first, static = int(shape.shape != (count,)), known[1:-1] if known else [None] * count
    return [size if isinstance(size, int) else emit.element(shape, axis) for axis, size in enumerate(static, first)]


@translates("AvgPool AvgPool3D MaxPool MaxPool3D")
def _pool(primitive: Primitive, x: Tensor, *, ksize: list[int], strides: list[int], padding: str) -> Tensor:
    if (ksize[0], ksize[-1]) != (1, 1):
        raise UnsupportedError("no ONNX form for pooling across the batch or the channels")
    op = "MaxPool" if primitive.op.startswith("Max") else "AveragePool"
    return windows.pool(op, x, window_axes(ksize[1:-1], strides, None, padding))


@translates("ResizeBilinear ResizeNearestNeighbor")
def _resize(primitive: Primitive, x: Tensor, size: Tensor, *, align_corners: bool, half_pixel_centers: bool) -> Tensor:
    resize = resizing.resize_bilinear if primitive.op == "ResizeBilinear" else resizing.resize_nearest
    target = spatial_sizes(size, primitive.outputs[0].shape, 2)
    return resize(cast(x, primitive.outputs[0].dtype), target, align_corners, half_pixel_centers)


@translates("LRN")
def _normalize_locally(
    primitive: Primitive, x: Tensor, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Tensor:
    size = 2 * depth_radius + 1
    if alpha > 0 and beta > 0:  # which ONNX Runtime demands
        attrs = {"size": size, "alpha": float(alpha * size), "beta": float(beta), "bias": float(bias)}
        return to_channels_last(onnx("LRN", to_channels_first(x, 4), **attrs), 4)
    squares = emit.pad(emit.reshape(x * x, [-1, emit.size(x, 3), 1]), [(0, 0), (depth_radius, depth_radius), (0, 0)])
    means = emit.reshape(windows.pool("AveragePool", squares, [Window(size, 1, 1, "VALID")]), emit.sizes(x))
    return x * emit.op("Pow", means * (alpha * size) + bias, -beta)


@translates("DepthToSpace SpaceToDepth")
def _move_blocks(primitive: Primitive, x: Tensor, *, block_size: int) -> Tensor:
    if x.dtype.bits < 64 or x.dtype is DType.FLOAT64:
        return to_channels_last(onnx(primitive.op, to_channels_first(x, 4), blocksize=block_size), 4)
    return move_depth_blocks(primitive, x, block_size=block_size)
