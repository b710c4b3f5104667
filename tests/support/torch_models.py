"""Small models that are unlike each other, for the tests of the PyTorch back end. Each is made anew by its function."""

import numpy as np

from tests.support.models import feed, given, op, random, result
from tests.support.networks import cnn, integer_cnn
from tests.support.recurrent import floats, lstm, lstm_parameters, lstm_states, sequence
from tests.support.state_models import add


def _weights(*shape):
    return random(*shape, low=-0.4, high=0.4, rng=np.random.default_rng(sum(shape)))


def convolution(x, inputs, outputs, size=3, stride=1, padding="SAME", **options):
    weights = _weights(outputs, size, size, inputs), _weights(outputs)
    return op("CONV_2D", x, *weights, padding=padding, stride_h=stride, stride_w=stride, **options)


def segmenter():
    """Has most of what could leave NCHW: a stride, pooling, padding, a slope, a concatenation and a resizing."""
    x = convolution(feed(1, 12, 10, 3, name="image"), 3, 4, stride=2, fused_activation_function="RELU")
    x = op("PRELU", x, _weights(1, 1, 4))
    low = op("MAX_POOL_2D", x, padding="SAME", stride_h=2, stride_w=2, filter_height=3, filter_width=3)
    low = convolution(op("PAD", low, [[0, 0], [1, 1], [1, 1], [0, 0]]), 4, 4, padding="VALID")
    low = op("MUL", low, op("LOGISTIC", op("MEAN", low, [1, 2], keep_dims=True)), table="MulOptions")
    x = op("CONCATENATION", x, op("RESIZE_BILINEAR", add(low, _weights(4)), [6, 5], half_pixel_centers=True), axis=3)
    return op("SOFTMAX", convolution(x, 8, 2, size=1), beta=1.0, out=result(name="masks"))


def separable_network():
    """Five blocks, which differ in their widths and strides, and in whether they have a shortcut."""
    x = convolution(feed(1, 8, 8, 3, name="image"), 3, 4)
    for inputs, outputs, stride in [(4, 4, 1), (4, 6, 2), (6, 6, 1), (6, 8, 2), (8, 8, 1)]:
        weights = _weights(1, 3, 3, inputs), _weights(inputs)
        window = {"padding": "SAME", "stride_h": stride, "stride_w": stride}
        y = op("DEPTHWISE_CONV_2D", x, *weights, **window, fused_activation_function="RELU6")
        y = convolution(y, inputs, outputs, size=1)
        x = add(x, y) if stride == 1 else y
    return x


def recurrent(**options):
    rng = np.random.default_rng(3)
    parameters = lstm_parameters(lambda *shape: random(*shape, low=-1, high=1, rng=rng), bias=floats)
    states = lstm_states(parameters, batch=1)
    return lstm(parameters, sequence(False, batch=1, name="sound"), states=states, time_major=False, **options)


def text():
    """Has integers that need 64 bits, a cast to floats, and tables that are not trained."""
    ids = given(np.array([[3, 1, 4, 1, 5]]), "int64", name="ids")
    words = op("GATHER", _weights(7, 8), ids, axis=0)
    is_word = op(
        "CAST", op("GREATER", op("MUL", ids, np.int64(2**33), table="MulOptions"), np.int64(2**33)), out="float32"
    )
    words = op("MUL", words, op("EXPAND_DIMS", is_word, 2), table="MulOptions")
    shuffled = op("GATHER", words, [7, 0, 6, 1, 5, 2, 4, 3], axis=2)
    return [op("TANH", op("SUM", shuffled, [1])), op("ARG_MAX", shuffled, 2, out="int64", output_type="int64")]


UNLIKE = {
    "classifier": (cnn, {}),
    "segmenter": (segmenter, {}),
    "blocks": (separable_network, {}),
    "integers": (integer_cnn, {}),
    "fake-quant": (integer_cnn, {"quantization": "fake-quant"}),
    "lstm": (recurrent, {}),
    "clipped lstm": (lambda: recurrent(cell_clip=0.5), {}),
    "lstm in a loop": (lambda: recurrent(fused_activation_function="RELU"), {"state": "reset"}),
    "text": (text, {}),
}
