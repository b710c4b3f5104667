"""The gradients of windows, which a signature for on-device training embeds."""

from tflite2tf.backends.onnx.graph import windows
from tflite2tf.backends.onnx.graph.build import onnx, onnx_outputs
from tflite2tf.backends.onnx.graph.layout import to_channels_first, to_channels_last
from tflite2tf.backends.onnx.graph.rearranging import transposed
from tflite2tf.backends.onnx.primitives.images import window_axes
from tflite2tf.backends.onnx.primitives.registry import translates
from tflite2tf.errors import UnsupportedError
from tflite2tf.ir import dims
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Primitive, Tensor
from tflite2tf.lowering.plain.windows import margins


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
