"""Source builds in the user's set-up, whatever the model shares, and however deep it is."""

import json
import os
import runpy
import subprocess
import sys

import keras
import numpy as np
import pytest

import tflite2tf
from tests.support import recurrent_loops as loops
from tests.support.keras_runtime import run_keras
from tests.support.layer_cases import conv, windowed
from tests.support.models import build, feed, given, op, random, result
from tests.support.networks import cnn
from tests.support.recurrent import CELLS, WIDTH
from tests.support.runtimes import assert_same, assert_same_results, calls_of, run_litert, run_saved_model

CNN = build(cnn())


def source_of(data, folder, **options):
    return tflite2tf.convert(data, folder / "net.py", **options).destination


def builder(source):
    return runpy.run_path(str(source))["build_model"]


def only_call(built):
    """Returns the feeds, and LiteRT's results, as lists."""
    return list(calls_of(built)[0][1].values()), list(run_litert(built)[0].values())


def sensitive():
    """Has layers with a data format, and numbers that float16 would round or lose."""
    x = op("PAD", feed(1, 6, 6, 6), [[0, 0], [1, 0], [0, 1], [0, 0]])
    x = windowed("MAX_POOL_2D", conv(x, 6, 2, 2, 6), filter_height=2, filter_width=2)
    x = op("FULLY_CONNECTED", x, random(4, 150), None, keep_num_dims=False)
    clipped = op("MINIMUM", op("MAXIMUM", op("SIN", x), -0.10003), 0.10003)
    return [x, clipped, op("SELECT_V2", op("LESS", x, 1e30), -1e9, x)]


IN_OTHER_SETTINGS = """
import runpy, keras, numpy as np
keras.config.set_dtype_policy("mixed_bfloat16")
models = [runpy.run_path("net.py")["build_model"](), keras.saving.load_model("net.keras")]
settings = keras.config.floatx(), keras.config.image_data_format(), keras.config.dtype_policy().name
assert settings == ("float16", "channels_first", "mixed_bfloat16"), settings
assert {weight.dtype for model in models for weight in model.weights} == {"float32"}
np.savez("y.npz", *(keras.ops.convert_to_numpy(y) for model in models for y in model(np.load("x.npy"))))
"""


def test_the_users_settings_change_nothing_and_stay(tmp_path):
    """On PyTorch, which also reads `floatx` while the model runs."""
    built = build(sensitive())
    [x], wants = only_call(built)
    np.save(tmp_path / "x.npy", x)
    (tmp_path / "m.tflite").write_bytes(built.data)
    (tmp_path / "keras.json").write_text(json.dumps({"floatx": "float16", "image_data_format": "channels_first"}))
    source_of(built.data, tmp_path)
    environment = os.environ | {"KERAS_HOME": str(tmp_path), "KERAS_BACKEND": "torch"}
    convert = ["-m", "tflite2tf", "convert", "m.tflite", "-o", "net.keras", "--validate"]
    for arguments in (convert, ["-c", IN_OTHER_SETTINGS]):
        subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=environment, check=True)
    for want, got in zip(wants * 2, np.load(tmp_path / "y.npz").values(), strict=True):
        assert_same(want, got)


def test_a_model_with_exact_numbers_can_be_saved(tmp_path):
    built = build(sensitive())
    [x], wants = only_call(built)
    builder(source_of(built.data, tmp_path))().save(tmp_path / "saved.keras")
    for want, got in zip(wants, keras.saving.load_model(tmp_path / "saved.keras")(x), strict=True):
        assert_same(want, got)


@pytest.mark.parametrize("first_call", ["predict", "fit"])
def test_it_loads_its_weights_in_a_model_that_is_built_by_its_first_step(first_call, tmp_path):
    build_model, [x] = builder(source_of(CNN.data, tmp_path)), only_call(CNN)[0]

    class Outer(keras.Model):
        def build(self, shape):
            self.net = build_model()

        def call(self, x):
            return self.net(x)

    model = Outer()
    model.compile(keras.optimizers.SGD(0.0), "mse")
    getattr(model, first_call)(*(x, np.zeros((1, 5)))[: 2 if first_call == "fit" else 1], verbose=0)
    np.testing.assert_equal(model.net.get_weights(), build_model().get_weights())


@pytest.mark.parametrize("is_traced", [False, True])
def test_it_loads_its_weights_inside_another_layer(is_traced, tmp_path):
    build_model = builder(source_of(CNN.data, tmp_path))

    class Backbone(keras.Layer):
        def build(self, shape):
            self.net = build_model()

        def call(self, x):
            return self.net(x)

    class Outer(keras.Model):
        def __init__(self):
            super().__init__()
            self.backbone = Backbone(name="stem")  # as one of its layers is called

        def call(self, x):
            return self.backbone(x)

    ([x], [want]), model = only_call(CNN), Outer()
    if is_traced:  # Keras then makes the weights only afterwards
        model(keras.Input(x.shape[1:]))
    assert_same(want, model(x))


def test_weights_must_pair_up_unless_the_load_is_partial(tmp_path):
    source = source_of(CNN.data, tmp_path)
    original = builder(source)()
    source.write_text(source.read_text().replace('name="stem"', 'name="mine"'))
    with pytest.raises(ValueError, match=r"lacks .*mine/kernel.* unused .*stem/kernel.*partial=True"):
        builder(source)()
    changed = builder(source)(partial=True)
    np.testing.assert_array_equal(changed.get_layer("deep").kernel, original.get_layer("deep").kernel)


def test_an_unused_weight_alone_raises(tmp_path):
    source = source_of(CNN.data, tmp_path)
    np.savez(tmp_path / "more.npz", **np.load(source.with_suffix(".weights.npz")), **{"gone/kernel": np.ones(2)})
    with pytest.raises(ValueError, match="gone/kernel"):
        builder(source)(tmp_path / "more.npz")


def twice(apply, first, second):
    return [apply(op("TANH", feed(*first))), apply(op("TANH", feed(*second)))]


def mul(a, b):
    return op("MUL", a, b, table="MulOptions")


def with_constants(name, *constants, **options):
    return lambda x: op(name, x, *constants, **options)


def shared_convolution(filter, bias):
    return lambda x: windowed("CONV_2D", x, filter, bias)


def shape_only(x):
    """The convolution gives nothing but its size."""
    return op("RESHAPE", x, op("SHAPE", conv(x, 2, 1, 1, 2), out="int32", out_type="int32"))


def shared_recurrent_layer():
    """Only its second use reads the last state."""
    kernel, recurrent_kernel = random(CELLS, WIDTH), random(CELLS, CELLS)

    def cell(x, state):
        products = [op("FULLY_CONNECTED", *pair, None) for pair in ((x, kernel), (state, recurrent_kernel))]
        return [loops.tanh(loops.add(*products))]

    _, steps, _, state = loops.loop(cell)
    return [loops.layer(cell), loops.swapped(steps), state]


def named_like_operations():
    x = feed(2, 3, name="absolute")
    for name, scope in [("ABS", "absolute_1"), ("SIN", "sin"), ("NEG", "negative"), ("SQUARE", "get_item")]:
        x = op("TANH", op(name, x), out=result(name=f"net/{scope}/Tanh"))
    return x


SMALL, LARGE = (1, 4, 3, 2), (1, 16, 3, 2)
AWKWARD = {
    "scale": twice(with_constants("MUL", random(1, 2), table="MulOptions"), SMALL, LARGE),
    "scale at two ranks": twice(with_constants("MUL", random(2), table="MulOptions"), SMALL, (1, 5, 2)),
    "offset": twice(with_constants("ADD", random(2), table="AddOptions"), SMALL, LARGE),
    "slopes": twice(with_constants("PRELU", random(1, 1, 2)), SMALL, LARGE),
    "slopes that broadcast": twice(with_constants("PRELU", random(1, 3, 1)), SMALL, LARGE),
    "convolution": twice(shared_convolution(random(5, 2, 2, 2), random(5)), SMALL, LARGE),
    "dense": twice(with_constants("FULLY_CONNECTED", random(5, 2), None, keep_num_dims=True), SMALL, LARGE),
    "flattening dense": twice(with_constants("FULLY_CONNECTED", random(5, 24), None), SMALL, LARGE),
    "recurrent layer": shared_recurrent_layer(),
    "a layer that only gives a shape": shape_only(feed(1, 4, 3, 2, dynamic=(1, 2))),
    "one result twice": [y := op("TANH", feed(2, 3)), op("RESHAPE", y, [2, 3])],
    "an input that only gives a shape": op(
        "RESHAPE", feed(1, 6), op("SHAPE", feed(1, 2, 3), out="int32", out_type="int32")
    ),
    "names of operations": named_like_operations(),
    "names of the source": op("TANH", mul(x := feed(2, 3, name="partial"), x), out=result(name="standard_settings")),
}


@pytest.mark.parametrize("suffix", [".py", ".keras"])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_models_build(name, suffix):
    built = build(AWKWARD[name])
    assert_same_results(run_litert(built), run_keras(built.data, calls_of(built), "tensorflow", suffix))


def test_a_shared_kernel_is_rounded_by_one_layer():
    kernel, bias = random(4, 4, dtype="int8", low=-127, scale=0.01), random(4, dtype="int32", scale=0.001)
    x = feed(1, 4, dtype="int8", scale=0.1)
    for _ in range(2):
        x = op("FULLY_CONNECTED", x, kernel, bias, keep_num_dims=False)
    built = build(x)
    calls = [(key, {name: 0.1 * x.astype("float32") for name, x in feeds.items()}) for key, feeds in calls_of(built)]
    options = {"quantization": "fake-quant"}
    assert_same_results(run_saved_model(built.data, calls, **options), run_keras(built.data, calls, **options))


def test_a_deep_model_builds_and_loads_again(tmp_path):
    """Two long chains, of which the second is no output's first."""
    data = np.float32([[0.5, -2.0]])
    chains, wants = [given(data)] * 2, [data] * 2
    for _ in range(1010):
        chains = [op("SIN", chains[0]), op("COS", chains[1])]
        wants = [np.sin(wants[0]), np.cos(wants[1])]
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(10_000)  # for the tests' own model writer
    try:
        model_file = build(chains).data
    finally:
        sys.setrecursionlimit(limit)
    builder(source_of(model_file, tmp_path))().save(tmp_path / "saved.keras")
    for want, got in zip(wants, keras.saving.load_model(tmp_path / "saved.keras")(data), strict=True):
        assert_same(want, got)
