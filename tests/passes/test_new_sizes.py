"""A model that is given other input sizes computes what the same network does that was made for them."""

import numpy as np
import pytest

import tflite2tf
from tests.support.keras_runtime import run_keras
from tests.support.layer_cases import joined, reshape, size, windowed
from tests.support.models import build, constant, feed, op, random, result
from tests.support.onnx_runtime import run_onnx
from tests.support.runtimes import assert_same_results, calls_of, exported, run_graph_def, run_litert
from tflite2tf.errors import UsageError
from tflite2tf.runtimes.worker import LITERT

OLD, NEW = (8, 6), (14, 10)


def weights(*shape):
    return random(*shape, rng=np.random.default_rng(shape))


def conv(x, channels=4, width=3, stride=1, window=3, padding="SAME"):
    filter = weights(channels, window, window, width)
    return windowed("CONV_2D", x, filter, weights(channels), padding=padding, strides=(stride, stride))


def pool(name, x, height, width, strides=(2, 2), **options):
    return windowed(name, x, filter_height=height, filter_width=width, strides=strides, **options)


def classifier(x, h, w):
    pooled = pool("AVERAGE_POOL_2D", conv(x, stride=2), h // 2, w // 2)
    return op("FULLY_CONNECTED", reshape(pooled, 1, 4), weights(5, 4), None)


def image_pooling(x, h, w):
    features = conv(x, stride=2)
    pooled = pool("AVERAGE_POOL_2D", features, h // 2, w // 2)
    spread = op("RESIZE_BILINEAR", pooled, [h // 2, w // 2], align_corners=True)
    return op("RESIZE_BILINEAR", op("CONCATENATION", spread, features, axis=3), [h, w], align_corners=True)


def skip_connection(x, h, w):
    features = conv(x, stride=2)
    deeper = conv(features, width=4, stride=2)
    return op("ADD", op("RESIZE_NEAREST_NEIGHBOR", deeper, [h // 2, w // 2]), features)


def detector(x, h, w):
    maps = [conv(x, 6, stride=stride) for stride in (2, 8)]
    cells = [-(-h // stride) * -(-w // stride) for stride in (2, 8)]
    return op("CONCATENATION", *(reshape(each, 1, 3 * count, 2) for each, count in zip(maps, cells)), axis=1)


def tokens(x, h, w):
    return reshape(op("SOFTMAX", reshape(conv(x), 1, h * w, 4), beta=1.0), 1, h, w, 4)


def decoder(x, h, w):
    return op("TRANSPOSE_CONV", [1, 2 * h, 2 * w, 2], weights(2, 3, 3, 3), x, padding="SAME", stride_h=2, stride_w=2)


NETWORKS = {
    "classifier": classifier,
    "greatest": lambda x, h, w: pool("MAX_POOL_2D", conv(x), h, w, (h, w), padding="SAME", activation="RELU6"),
    "one whole axis": lambda x, h, w: pool("AVERAGE_POOL_2D", x, h, 1, (1, 1)),
    "a sliding pool": lambda x, h, w: pool("MAX_POOL_2D", x, 2, 2),
    "image pooling": image_pooling,
    "skip connection": skip_connection,
    "enlargement": lambda x, h, w: op("RESIZE_BILINEAR", conv(x), [3 * h, 3 * w], half_pixel_centers=True),
    "enlargement between corners": lambda x, h, w: op(
        "RESIZE_BILINEAR", conv(x), [2 * h - 1, 2 * w - 1], align_corners=True
    ),
    "preprocessing": lambda x, h, w: conv(op("RESIZE_BILINEAR", op("MUL", x, 0.5), [5, 5])),
    "detector": detector,
    "tokens": tokens,
    "columns": lambda x, h, w: op("RESHAPE", conv(x), joined(size(x, 0), [h, w * 4])),
    "decoder": decoder,
    "channels": lambda x, h, w: op("SLICE", x, [0, 1, 0, 1], [1, h - 1, w, 2]),
    "every second pixel": lambda x, h, w: op("STRIDED_SLICE", x, [0, 1, 0, 0], [1, h, w, 3], [1, 2, 2, 1]),
}
ONLY_FIXED = {
    "sum over a count": lambda x, h, w: op("MUL", op("SUM", x, [1, 2]), 1 / (h * w)),
    "half as large again": lambda x, h, w: op("RESIZE_BILINEAR", conv(x), [h * 3 // 2, w * 3 // 2]),
}


def made_for(network, sizes):
    return build(network(feed(1, *sizes, 3, name="image"), *sizes))


def run_tflite(source, calls, **options):
    with exported(source, ".tflite", **options) as conversion:
        data = conversion.destination.read_bytes()
    [signature] = tflite2tf.load(data).signatures.values()
    [(_, feeds)], outputs = calls, {name: value.tensor_index for name, value in signature.outputs.items()}
    LITERT.call("load", "test", data, "BUILTIN_REF", False)
    tensors = LITERT.call(
        "invoke", "test", 0, {signature.inputs["image"].tensor_index: feeds["image"]}, [*outputs.values()]
    )
    return [{name: tensors[index] for name, index in outputs.items()}]


def check(network, sizes, run):
    wanted = made_for(network, NEW)
    gots = run(made_for(network, OLD).data, calls_of(wanted), input_shape={"image": (1, *sizes, 3)})
    assert_same_results(run_litert(wanted), gots)


@pytest.mark.parametrize("run", [run_graph_def, run_onnx, run_keras, run_tflite])
@pytest.mark.parametrize("sizes", [NEW, (None, None)], ids=["fixed", "free"])
@pytest.mark.parametrize("name", NETWORKS)
def test_it_follows(name, sizes, run):
    check(NETWORKS[name], sizes, run)


@pytest.mark.parametrize("name", ONLY_FIXED)
def test_it_follows_only_a_fixed_size(name):
    check(ONLY_FIXED[name], NEW, run_onnx)
    with pytest.raises(UsageError, match="cannot take"):
        check(ONLY_FIXED[name], (None, None), run_onnx)


def flattened(x, target):
    return op("FULLY_CONNECTED", reshape(x, *target) if target else x, weights(2, 8 * 6 * 3), None)


def row_of_peak(x):
    place = op("ARG_MAX", reshape(conv(x, 1), 1, -1), 1, out="int32", output_type="int32")
    return op("FLOOR_DIV", place, constant(6))


REFUSED = {
    "a flattened image": (lambda x: flattened(x, (1, -1)), "RESHAPE: it flattens"),
    "an image that would become several rows": (lambda x: flattened(x, (-1, 144)), "RESHAPE: it flattens"),
    "a dense layer that flattens": (lambda x: flattened(x, ()), "FULLY_CONNECTED: its weights fit"),
    "windows": (lambda x: reshape(x, 1, 2, 4, 6, 3), "RESHAPE: it reshapes"),
    "a crop": (lambda x: op("SLICE", x, [0, 2, 0, 0], [1, 4, 6, 3]), "SLICE: it takes 2:6 of 8"),
    "the last row": (lambda x: op("SLICE", x, [0, 7, 0, 0], [1, 1, 6, 3]), "SLICE: it takes 7:8 of 8"),
    "picked rows": (lambda x: op("GATHER", x, [0, 2, 4, 6], axis=1), "GATHER: its constant indices"),
    "an odd factor": (lambda x: op("RESIZE_BILINEAR", conv(x), [11, 7]), "RESIZE_BILINEAR: it resizes 6 to 7"),
    "a filter for the whole image": (
        lambda x: conv(x, window=6, stride=4, padding="VALID"),
        "CONV_2D: its filter covers",
    ),
    "coordinates": (row_of_peak, "FLOOR_DIV: it divides a position by 6"),
}


@pytest.mark.parametrize(("network", "message"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_follow_is_refused(network, message, tmp_path):
    source = build(network(feed(1, *OLD, 3, name="image"))).data
    with pytest.raises(UsageError, match=message):
        tflite2tf.convert(source, tmp_path / "model.pb", input_shape={"image": (1, 16, 9, 3)})


@pytest.mark.parametrize("sizes", [NEW, (None, None)], ids=["fixed", "free"])
def test_a_quantized_pool_stays_global(sizes):
    def made(h, w):
        x = feed(1, h, w, 3, dtype="uint8", scale=0.02, zero_point=100, name="image")
        return build(
            pool("AVERAGE_POOL_2D", x, h, w, activation="RELU", out=result("uint8", scale=0.02, zero_point=100))
        )

    wanted = made(*NEW)
    [want], [got] = (
        run_litert(wanted),
        run_graph_def(made(*OLD).data, calls_of(wanted), input_shape={"image": (1, *sizes, 3)}),
    )
    np.testing.assert_allclose(*(x.astype(int) for x in (*got.values(), *want.values())), atol=sizes != NEW)
