"""TensorFlow ops that a signature for on-device training embeds: batch normalization, and gradients."""

from tflite2tf.ir import DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Primitive, Tensor
from tflite2tf.lowering.compounds.arithmetic import aligned_shapes
from tflite2tf.lowering.compounds.registry import rewrites


@rewrites("ReluGrad")
def _relu_gradient(primitive: Primitive, gradient: Tensor, x: Tensor) -> Tensor:
    return gradient * emit.cast(x > 0, x.dtype)


@rewrites("BroadcastGradientArgs")
def _broadcast_axes(primitive: Primitive, a: Tensor, b: Tensor) -> list[Tensor]:
    """For each of two shapes, the axes of size 1; and none if the shapes are equal."""
    shapes = aligned_shapes(a, b)
    differ = emit.reduction("Any", emit.op("NotEqual", *shapes), [0])
    return [emit.cast(emit.flatten(emit.op("Where", emit.op("Equal", x, 1) & differ)), a.dtype) for x in shapes]


def _channel_means(x: Tensor) -> Tensor:
    return emit.reduction("Mean", x, range(x.rank - 1))


def _channel_sums(x: Tensor) -> Tensor:
    return emit.reduction("Sum", x, range(x.rank - 1))


@rewrites("FusedBatchNormV3")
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
    wide = emit.cast(emit.shaped(x, (None,) * 4), DType.FLOAT32)
    running = [mean, variance] = [old_mean, old_variance]
    if is_training:
        mean = _channel_means(wide)
        variance = _channel_means(emit.op("SquaredDifference", wide, mean))
        count = emit.cast(emit.scalar(emit.vector([emit.product(emit.sizes(wide)[:3])])), DType.FLOAT32)
        fresh, share = [mean, variance * (count / emit.maximum(count - 1, 1))], exponential_avg_factor
        running = fresh if share == 1 else [old * (1 - share) + new * share for old, new in zip(running, fresh)]
    y = (wide - mean) * (emit.op("Rsqrt", variance + epsilon) * scale) + offset
    return [emit.cast(y, x.dtype), *running, mean, variance, emit.constant(0.0)]


@rewrites("FusedBatchNormGradV3")
def _batch_normalization_gradient(
    primitive: Primitive, *operands: Tensor, epsilon: float, is_training: bool
) -> list[Tensor]:
    gradient, x = (emit.cast(emit.shaped(image, (None,) * 4), DType.FLOAT32) for image in operands[:2])
    scale, mean, variance = operands[2:5]
    factor = emit.op("Rsqrt", variance + epsilon)
    normalized, through = (x - mean) * factor, gradient
    if is_training:
        through = gradient - _channel_means(gradient) - normalized * _channel_means(gradient * normalized)
    of_parameters, nothing = map(_channel_sums, (gradient * normalized, gradient)), emit.constant([], DType.FLOAT32)
    return [emit.cast(through * (scale * factor), operands[0].dtype), *of_parameters, nothing, nothing]
