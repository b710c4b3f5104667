"""The gradient ops that a signature for on-device training has."""

import math

import numpy as np

from tflite2tf.backends.tflite.builtins.primitives.images import patches, windows_of
from tflite2tf.backends.tflite.builtins.primitives.layers import axes_beside_channels, per_channel
from tflite2tf.backends.tflite.builtins.scope import as_int32, fixed, translates
from tflite2tf.ir import DType
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Primitive, Tensor


@translates("ReluGrad")
def _relu(primitive: Primitive, gradient: Tensor, x: Tensor) -> Tensor:
    return emit.op("SelectV2", x > 0, gradient, 0)


@translates("Relu6Grad")
def _relu6(primitive: Primitive, gradient: Tensor, x: Tensor) -> Tensor:
    return emit.op("SelectV2", (x > 0) & (x < 6), gradient, 0)


@translates("SigmoidGrad")
def _sigmoid(primitive: Primitive, y: Tensor, gradient: Tensor) -> Tensor:
    return gradient * y * (1 - y)


@translates("TanhGrad")
def _tanh(primitive: Primitive, y: Tensor, gradient: Tensor) -> Tensor:
    return gradient * (1 - y * y)


@translates("BiasAddGrad")
def _bias(primitive: Primitive, gradient: Tensor, *, data_format: str) -> Tensor:
    return emit.reduction("Sum", gradient, axes_beside_channels(gradient, data_format))


@translates("BroadcastGradientArgs")
def _broadcast_axes(primitive: Primitive, *shapes: Tensor) -> list[Tensor]:
    """Returns for each shape the axes along which it has size 1; none, if the two shapes are the same."""
    lengths = [emit.size(shape, 0) for shape in shapes]
    rank = emit.maximum(*lengths)
    first, second = (emit.pad(as_int32(shape), [(rank - length, 0)], 1) for shape, length in zip(shapes, lengths))
    differ = emit.reduction("Any", emit.op("NotEqual", first, second), [0]) | emit.op("NotEqual", *lengths)
    return [emit.flatten(emit.op("Where", emit.op("Equal", shape, 1) & differ)) for shape in (first, second)]


@translates("MaxPoolGrad")
def _max_pool(
    primitive: Primitive, x: Tensor, y: Tensor, gradient: Tensor, *, ksize: list[int], strides: list[int], padding: str
) -> Tensor:
    """Each window's gradient goes to its first greatest element."""
    windows = windows_of(ksize[1:3], strides, [1] * 4, padding)
    sizes = emit.sizes(x)
    count = emit.product(sizes)
    winners = emit.op("ArgMax", patches(x, windows, -math.inf), 3, output_type=DType.INT32)
    positions = patches(emit.reshape(emit.arange(count), sizes), windows)
    is_winner = emit.op("Equal", emit.expand_dims(winners, 3), emit.expand_dims(emit.arange(ksize[1] * ksize[2]), 1))
    targets = emit.reduction("Max", emit.where(is_winner, positions, 0), [3])
    sums = emit.op("ScatterNd", emit.reshape(targets, [-1, 1]), emit.flatten(gradient), emit.vector([count]))
    return emit.reshape(sums, sizes)


@translates("Conv2DBackpropFilter")
def _filter(
    primitive: Primitive, x: Tensor, filter_sizes: Tensor, gradient: Tensor, *, strides: list[int], padding: str
) -> Tensor:
    *sizes, outputs = fixed(filter_sizes, "filter_sizes")
    rows = emit.reshape(patches(x, windows_of(sizes[:2], strides, [1] * 4, padding)), [-1, math.prod(sizes)])
    product = emit.op("MatMul", rows, emit.reshape(gradient, [-1, outputs]), transpose_a=True)
    return emit.reshape(product, [*sizes, outputs])


@translates("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3")
def _batch_normalization(
    primitive: Primitive,
    gradient: Tensor,
    x: Tensor,
    scale: Tensor,
    mean: Tensor,
    variance: Tensor,
    *scratch: Tensor,
    epsilon: float,
    data_format: str,
    is_training: bool,
) -> list[Tensor]:
    """Returns the gradients of the input, the scale and the offset, and two empty placeholders."""
    axes = axes_beside_channels(x, data_format)

    def spread(vector: Tensor) -> Tensor:
        return per_channel(vector, x, data_format)

    inverse = emit.op("Rsqrt", variance + epsilon)
    normalized = (x - spread(mean)) * spread(inverse)
    products = gradient * normalized
    own = gradient
    if is_training:  # the statistics depend on the input too
        own = own - spread(emit.reduction("Mean", gradient, axes))
        own = own - normalized * spread(emit.reduction("Mean", products, axes))
    sums = [emit.reduction("Sum", terms, axes) for terms in (products, gradient)]
    empty = emit.constant(np.zeros(0, np.float32))
    return [own * spread(scale * inverse), *sums, empty, empty]
