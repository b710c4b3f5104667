"""The TensorFlow ops that a signature for on-device training embeds: batch normalization, and gradients."""

from tflite2tf.backends.onnx.graph import windows
from tflite2tf.backends.onnx.graph.build import cast, onnx, onnx_outputs
from tflite2tf.backends.onnx.graph.layout import to_channels_first, to_channels_last
from tflite2tf.backends.onnx.graph.rearranging import transposed
from tflite2tf.backends.onnx.primitives.images import window_axes
from tflite2tf.backends.onnx.primitives.registry import translates
from tflite2tf.backends.onnx.primitives.shapes import aligned_shapes
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import DType, dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Primitive, Tensor
from tflite2tf.lowering.plain.windows import margins


@translates("ReluGrad")
def _relu_gradient(primitive: Primitive, gradient: Tensor, x: Tensor) -> Tensor:
    return gradient * cast(x > 0, x.dtype)


@translates("BroadcastGradientArgs")
def _broadcast_axes(primitive: Primitive, a: Tensor, b: Tensor) -> list[Tensor]:
    """For each of two shapes, the axes of size 1; and none if the shapes are equal."""
    shapes = aligned_shapes(a, b)
    differ = emit.reduction("Any", emit.op("NotEqual", *shapes), [0])
    return [cast(emit.flatten(emit.op("Where", emit.op("Equal", x, 1) & differ)), a.dtype) for x in shapes]


def _channel_means(x: Tensor) -> Tensor:
    return emit.reduction("Mean", x, range(x.rank - 1))


def _channel_sums(x: Tensor) -> Tensor:
    return emit.reduction("Sum", x, range(x.rank - 1))


@translates("FusedBatchNormV3")
def _batch_normalization(
    primitive: Primitive,
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    old_mean: Tensor,
    old_variance: Tensor,
    *,
    epsilon: float,
    exponential_avg_factor: float,
    is_training: bool,
) -> list[Tensor]:
    """Gives the result, the running mean and variance, the mean and variance that it used, and a spare scalar."""
    wide = cast(emit.shaped(x, (None,) * 4), DType.FLOAT32)
    running = [mean, variance] = [old_mean, old_variance]
    if is_training:
        mean = _channel_means(wide)
        variance = _channel_means(emit.op("SquaredDifference", wide, mean))
        count = cast(emit.scalar(emit.vector([emit.product(emit.sizes(wide)[:3])])), DType.FLOAT32)
        fresh, share = [mean, variance * (count / emit.maximum(count - 1, 1))], exponential_avg_factor
        running = fresh if share == 1 else [old * (1 - share) + new * share for old, new in zip(running, fresh)]
    y = (wide - mean) * (emit.op("Rsqrt", variance + epsilon) * scale) + offset
    return [cast(y, x.dtype), *running, mean, variance, emit.constant(0.0)]


@translates("FusedBatchNormGradV3")
def _batch_normalization_gradient(
    primitive: Primitive, *operands: Tensor, epsilon: float, is_training: bool
) -> list[Tensor]:
    gradient, x = (cast(emit.shaped(image, (None,) * 4), DType.FLOAT32) for image in operands[:2])
    scale, mean, variance = operands[2:5]
    factor = emit.op("Rsqrt", variance + epsilon)
    normalized, through = (x - mean) * factor, gradient
    if is_training:
        through = gradient - _channel_means(gradient) - normalized * _channel_means(gradient * normalized)
    of_parameters, nothing = map(_channel_sums, (gradient * normalized, gradient)), emit.constant([], DType.FLOAT32)
    return [cast(through * (scale * factor), operands[0].dtype), *of_parameters, nothing, nothing]


@translates("Conv2DBackpropFilter")
def _filter_gradient(
    primitive: Primitive, x: Tensor, shape: Tensor, gradient: Tensor, *, strides: list[int], padding: str
) -> Tensor:
    """A convolution over the batch, whose filter is the gradient, dilated by the strides."""
    x, gradient = (emit.shaped(image, (None,) * 4) for image in (x, gradient))
    height, width, depth = emit.elements(shape, 3)
    if not isinstance(height, int) or not isinstance(width, int):
        raise UnsupportedError("the size of its filter is not static")
    if isinstance(depth, int) and dims.conflict(depth, x.dims[3]):
        raise UnsupportedError("ONNX has no form of TensorFlow's Conv2DBackpropFilter with groups")
    axes = window_axes([height, width], strides, None, padding)
    padded = emit.pad(x, [(0, 0), *(margins(axis, emit.size(x, i)) for i, axis in enumerate(axes, 1)), (0, 0)])
    sums = onnx("Conv", *(transposed(image, (3, 0, 1, 2)) for image in (padded, gradient)), dilations=strides[1:3])
    return transposed(emit.slice_(sums, [0] * 4, [-1, -1, height, width]), (2, 3, 0, 1))


@translates("MaxPoolGrad")
def _max_pool_gradient(
    primitive: Primitive, x: Tensor, y: Tensor, gradient: Tensor, *, ksize: list[int], strides: list[int], padding: str
) -> Tensor:
    image = to_channels_first(x, 4)
    attrs = windows.pooling_attrs(image, window_axes(ksize[1:3], strides, None, padding))
    if attrs is None or (ksize[0], ksize[3]) != (1, 1):
        raise UnsupportedError("ONNX has no form of TensorFlow's MaxPoolGrad with this window")
    _, places = onnx_outputs("MaxPool", 2, image, **attrs)
    zeros, parts = emit.flatten(emit.op("ZerosLike", image)), emit.flatten(to_channels_first(gradient, 4))
    sums = onnx("ScatterElements", zeros, emit.flatten(places), parts, reduction="add")
    return to_channels_last(emit.reshape(sums, emit.sizes(image)), 4)
