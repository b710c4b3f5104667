"""MediaPipe's pooling with indices, and its unpooling, where the windows tile the image."""

from tflite2tf.backends.onnx.graph.build import cast, onnx, onnx_outputs
from tflite2tf.backends.onnx.graph.layout import to_channels_first, to_channels_last
from tflite2tf.backends.onnx.native.registry import writes
from tflite2tf.ir import DType, Node
from tflite2tf.lowering.builder import emit
from tflite2tf.lowering.builder.scope import Tensor, current
from tflite2tf.lowering.plain.activation import fused_activation

_POOLING = "CUSTOM:MaxPoolingWithArgmax2D"


def _window(node: Node) -> list[int]:
    return [node.options.filter_height, node.options.filter_width]


def _strides_by_its_window(node: Node) -> bool:
    return _window(node) == [node.options.stride_h, node.options.stride_w]


def _tiles_the_image(node: Node) -> bool:
    sizes = (node.input(0).shape or ())[1:3]
    fits = all(isinstance(size, int) and size and size % side == 0 for size, side in zip(sizes, _window(node)))
    return _strides_by_its_window(node) and fits


@writes(_POOLING, _tiles_the_image)
def _pool(node: Node, x: Tensor) -> list[Tensor]:
    """ONNX counts through the whole tensor. MediaPipe's index is the place in the window, plus 0.1."""
    rows, columns = window = _window(node)
    pooled, flat = onnx_outputs("MaxPool", 2, to_channels_first(x, 4), kernel_shape=window, strides=window)
    current().shared[node.outputs[1]] = flat
    places = flat // emit.size(x, 2) % rows * columns + flat % columns
    return [fused_activation(node, to_channels_last(pooled, 4)), to_channels_last(cast(places, DType.FLOAT32) + 0.1, 4)]


def _undoes_a_pooling(node: Node) -> bool:
    indices, pooling = node.input(1), node.input(1).producer
    if (
        pooling is None
        or pooling.kind != _POOLING
        or indices is not pooling.outputs[1]
        or pooling.input(0).shape is None
    ):
        return False
    return _tiles_the_image(pooling) and _strides_by_its_window(node) and _window(node) == _window(pooling)


@writes("CUSTOM:MaxUnpooling2D", _undoes_a_pooling)
def _unpool(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    flat, window = current().shared[node.input(1)], _window(node)
    return to_channels_last(onnx("MaxUnpool", to_channels_first(x, 4), flat, kernel_shape=window, strides=window), 4)
