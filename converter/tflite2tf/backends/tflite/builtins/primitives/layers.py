"""Convolutions, pooling and normalization. A Flex op's lowering has put the channels last, unless it says otherwise."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tflite2tf.backends.tflite.builtins.scope import as_int32, builtin, made_by, translates
from tflite2tf.errors import UnsupportedError
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Primitive, Tensor

_TAKE_A_BIAS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV")


def _window_options(padding: str, strides: Sequence[int], dilations: Sequence[int] = ()) -> dict[str, Any]:
    """Returns the options for TensorFlow's attrs, which have entries for the batch and the channels too."""
    if padding not in ("SAME", "VALID"):
        raise UnsupportedError(f"LiteRT has no padding {padding} for it")
    axes = "dhw"[2 - len(strides) :]
    options: dict[str, Any] = {"padding": padding}
    options |= {f"stride_{axis}": stride for axis, stride in zip(axes, strides[1:])}
    return options | {f"dilation_{axis}_factor": dilation for axis, dilation in zip(axes, dilations[1:])}


def _no_bias(filter: Tensor, axis: int) -> Tensor:
    """Returns zeros, since some kernels insist on a bias."""
    return emit.fill([emit.size(filter, axis)], 0, filter.dtype)


@translates("Conv2D DepthwiseConv2dNative")
def _convolve(
    primitive: Primitive,
    x: Tensor,
    kernel: Tensor,
    *,
    strides: list[int],
    padding: str,
    explicit_paddings: list[int],
    dilations: list[int],
) -> Tensor:
    if padding == "EXPLICIT":
        x = emit.pad(x, list(zip(explicit_paddings[::2], explicit_paddings[1::2])))
        padding = "VALID"
    options = _window_options(padding, strides, dilations)
    if primitive.op == "Conv2D":
        return builtin("CONV_2D", x, emit.transpose(kernel, (3, 0, 1, 2)), _no_bias(kernel, 3), **options)
    height, width, channels, multiplier = emit.sizes(kernel)
    filter = emit.reshape(kernel, [1, height, width, channels * multiplier])
    return builtin("DEPTHWISE_CONV_2D", x, filter, _no_bias(filter, 3), **options)


@translates("Conv3D")
def _convolve_3d(
    primitive: Primitive, x: Tensor, kernel: Tensor, *, strides: list[int], padding: str, dilations: list[int]
) -> Tensor:
    return builtin("CONV_3D", x, kernel, **_window_options(padding, strides, dilations))


@translates("Conv2DBackpropInput")
def _convolve_transposed(
    primitive: Primitive, input_sizes: Tensor, kernel: Tensor, x: Tensor, *, strides: list[int], padding: str
) -> Tensor:
    if input_sizes.shape == (2,):  # only the height and the width
        input_sizes = emit.vector([emit.size(x, 0), *emit.elements(input_sizes, 2), emit.size(kernel, 2)])
    filter = emit.transpose(kernel, (2, 0, 1, 3))
    options = _window_options(padding, strides)
    return builtin("TRANSPOSE_CONV", as_int32(input_sizes), filter, x, _no_bias(filter, 0), **options)


def per_channel(vector: Tensor, x: Tensor, data_format: str) -> Tensor:
    """Returns the vector in a shape that broadcasts along the channels of `x`."""
    return vector if data_format.endswith("C") else emit.reshape(vector, [-1] + [1] * (x.rank - 2))


def axes_beside_channels(x: Tensor, data_format: str) -> list[int]:
    channels = x.rank - 1 if data_format.endswith("C") else 1
    return [axis for axis in range(x.rank) if axis != channels]


@translates("BiasAdd BiasAddV1")
def _add_bias(primitive: Primitive, x: Tensor, bias: Tensor, *, data_format: str = "NHWC") -> Tensor:
    """A convolution whose bias is still zero takes this one instead."""
    convolution = made_by(x, *_TAKE_A_BIAS)
    is_of_this_op = convolution is not None and convolution.node.graph is None  # so nothing else reads its result
    if convolution and is_of_this_op and data_format == "NHWC":
        *operands, old_bias = convolution.operands
        if made_by(old_bias, "FILL"):
            return builtin(convolution.node.op, *operands, bias, **convolution.node.options._asdict())
    return x + per_channel(bias, x, data_format)


@translates("AvgPool MaxPool")
def _pool(primitive: Primitive, x: Tensor, *, ksize: list[int], strides: list[int], padding: str) -> Tensor:
    if ksize[3] != 1:
        raise UnsupportedError("LiteRT does not pool across channels")
    op = "MAX_POOL_2D" if primitive.op == "MaxPool" else "AVERAGE_POOL_2D"
    return builtin(op, x, filter_height=ksize[1], filter_width=ksize[2], **_window_options(padding, strides))


@translates("AvgPool3D MaxPool3D")
def _pool_3d(primitive: Primitive, x: Tensor, *, ksize: list[int], strides: list[int], padding: str) -> Tensor:
    """Pools each plane, and then along the depth."""
    name = primitive.op.removesuffix("3D")
    batch, depth, *plane, channels = emit.sizes(x)
    planes = emit.reshape(x, [batch * depth, *plane, channels])
    planes = emit.op(name, planes, ksize=[1, *ksize[2:]], strides=[1, *strides[2:]], padding=padding)
    _, height, width, _ = emit.sizes(planes)
    columns = emit.reshape(planes, [batch, depth, height * width, channels])
    columns = emit.op(name, columns, ksize=[1, ksize[1], 1, 1], strides=[1, strides[1], 1, 1], padding=padding)
    return emit.reshape(columns, [batch, emit.size(columns, 1), height, width, channels])


@translates("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def _normalize_batch(
    primitive: Primitive,
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: str,
    is_training: bool,
) -> list[Tensor]:
    """Returns the result, the running statistics, those that were used, and a placeholder for the GPU's scratch."""
    running = [mean, variance]
    if is_training:
        axes = axes_beside_channels(x, data_format)
        mean = emit.reduction("Mean", x, axes)
        variance = emit.reduction("Mean", emit.op("SquaredDifference", x, per_channel(mean, x, data_format)), axes)
        count = emit.cast(emit.vector([emit.product([emit.size(x, axis) for axis in axes])]), x.dtype)
        unbiased = [mean, variance * (count / emit.maximum(count - 1, 1))]
        share = exponential_avg_factor
        running = unbiased if share == 1 else [old * (1 - share) + new * share for old, new in zip(running, unbiased)]
    factor = scale * emit.op("Rsqrt", variance + epsilon)
    center, factor, offset = (per_channel(vector, x, data_format) for vector in (mean, factor, offset))
    results = [(x - center) * factor + offset, *running, mean, variance, emit.constant(np.float32(0))]
    return results[: len(primitive.outputs)]
