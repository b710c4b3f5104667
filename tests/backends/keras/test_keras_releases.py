"""What older releases of Keras compute wrongly is avoided, or the source refuses them."""

import runpy

import keras
import pytest
import tensorflow as tf

import tflite2tf
from tests.support.layer_cases import conv, windowed
from tests.support.models import build, feed, op, random
from tests.support.runtimes import assert_same, calls_of, run_litert
from tflite2tf.backends.keras.architecture import first_difference


def pool(height, width):
    x = feed(1, 7, 7, 2)
    return windowed("AVERAGE_POOL_2D", x, padding="SAME", strides=(2, 2), filter_height=height, filter_width=width)


def halving(size):
    return conv(feed(1, 6, 6, 2), 3, size, size, 2, padding="SAME", strides=(2, 2))


def transposed(size):
    operands = [1, 8, 8, 3], random(3, size, size, 2), feed(1, 4, 4, 2)
    return op("TRANSPOSE_CONV", *operands, padding="SAME", stride_h=2, stride_w=2)


def builder(case, folder):
    return runpy.run_path(str(tflite2tf.convert(build(case).data, folder / "net.py").destination))["build_model"]


@pytest.mark.parametrize(
    ("case", "backend", "last_wrong", "first_right"),
    [
        (op("FLOOR_DIV", feed(2, 3), 0.1), "tensorflow", "3.15.1", "3.16.0"),
        (pool(3, 2), "torch", "3.15.1", "3.16.0"),
        (pool(3, 5), "torch", "3.8.0", "3.9.0"),
        (halving(1), "torch", "3.8.0", "3.9.0"),
        (transposed(3), "torch", "3.14.1", "3.15.0"),
    ],
)
def test_the_source_refuses_the_releases_that_get_it_wrong(
    case, backend, last_wrong, first_right, tmp_path, monkeypatch
):
    build_model = builder(case, tmp_path)
    monkeypatch.setattr(keras.backend, "backend", lambda: backend)
    monkeypatch.setattr(keras, "__version__", last_wrong)
    with pytest.raises(RuntimeError, match=f"Keras {last_wrong} on {backend}"):
        build_model()
    monkeypatch.setattr(keras, "__version__", first_right)
    assert build_model().built
    monkeypatch.setattr(keras.backend, "backend", lambda: "jax")
    monkeypatch.setattr(keras, "__version__", last_wrong)
    assert build_model().built


@pytest.mark.parametrize("case", [halving(3), transposed(4)], ids=["convolution", "transposed"])
def test_a_source_that_all_releases_get_right_refuses_none(case, tmp_path):
    assert "require_keras" not in tflite2tf.convert(build(case).data, tmp_path / "net.py").destination.read_text()


def add_as_older_releases_do(a, b):
    """They take any vector for a bias, along the last or the second axis."""
    a, b = tf.convert_to_tensor(a), tf.convert_to_tensor(b)
    lengths = [size for size in b.shape if size > 1]
    if len(lengths) == 1 and a.shape.rank > 1 and lengths[0] in (a.shape[1], a.shape[-1]):
        return tf.nn.bias_add(a, tf.reshape(b, [-1]), "NHWC" if a.shape[-1] == lengths[0] else "NCHW")
    return a + b


@pytest.mark.parametrize(
    "shapes",
    [((1, 3, 3), (1, 3, 1)), ((1, 3, 1), (1, 1, 3)), ((1, 1, 3), (1, 3, 1)), ((3, 3), (3, 1)), ((3, 3), (1, 1, 3))],
    ids=str,
)
@pytest.mark.parametrize("second", [feed, random], ids=["fed", "constant"])
def test_a_column_is_not_taken_for_a_bias(shapes, second, tmp_path, monkeypatch):
    case = op("ADD", feed(*shapes[0]), second(*shapes[1]), table="AddOptions")
    model, built = builder(case, tmp_path)(), build(case)
    monkeypatch.setattr(keras.src.backend.ops.numpy, "add", add_as_older_releases_do)
    feeds = list(calls_of(built)[0][1].values())
    assert_same(*run_litert(built)[0].values(), model(feeds if len(feeds) > 1 else feeds[0]))


def test_update_takes_each_spelling_for_the_same_model():
    def model(function):
        a, b = keras.Input((3, 1)), keras.Input((1, 3))
        return keras.Model([a, b], function(a, b))

    ops = keras.ops
    plain = model(lambda a, b: ops.clip(keras.layers.Add()([a, b]), -0.1, 0.3))
    spelled = model(lambda a, b: ops.minimum(ops.maximum(ops.subtract(b, ops.negative(a)), -0.1), 0.3))
    assert first_difference(plain, spelled) is None
    assert first_difference(plain, model(lambda a, b: ops.clip(b - a, -0.1, 0.3)))
    assert first_difference(plain, model(lambda a, b: ops.clip(-(a + b), -0.1, 0.3)))
    assert first_difference(plain, model(lambda a, b: ops.clip(b + a, -0.1, 0.4)))
