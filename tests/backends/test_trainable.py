import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import tflite2tf
from tests.lowering.plain.test_control_flow import add, branch, loop, mul
from tests.lowering.plain.test_convolution import transpose_conv, window
from tests.lowering.plain.test_convolution_3d import options as window_3d
from tests.support.cases import table
from tests.support.models import Subgraph, build, constant, feed, given, op, random, result, variable
from tests.support.recurrent import CELLS, each_gate, floats, lstm, lstm_parameters
from tests.support.runtimes import assert_same, assert_same_results, calls_of, exported, run_litert
from tflite2tf.backends.tensorflow.worker import TENSORFLOW
from tflite2tf.errors import UnsupportedError, UsageError
from tflite2tf_schema.tflite import bindings as fb

ROOT = Path(__file__).parents[2]


def load(case, **options):
    with exported(build(case).data, trainable=True, **options) as conversion:
        return tf.saved_model.load(str(conversion.destination))


def call(loaded, key, feeds):
    return loaded.signatures[key](**{name: tf.constant(data) for name, data in feeds.items()})


def shapes(loaded):
    return sorted(tuple(weight.shape) for weight in loaded.trainable_variables)


def dense(x, weights=None, bias=None, **options):
    return op("FULLY_CONNECTED", x, weights or floats(4, 4), bias, table="FullyConnectedOptions", **options)


def conv(x=None, **options):
    return op("CONV_2D", x or feed(2, 7, 8, 3), floats(4, 3, 2, 3), floats(4), **window(**options))


def sparse_weights():
    """A 4 x 4 matrix with one entry in each row."""

    def vector(values):
        return fb.Int32VectorT(np.int32(values))

    rows = fb.DimensionMetadataT(fb.DimensionType.DENSE, 4)
    columns = fb.DimensionMetadataT(fb.DimensionType.SPARSE_CSR, 0, 1, vector(range(5)), 1, vector([2, 0, 3, 1]))
    stored = floats(4).but(shape=(4, 4), fields={"sparsity": fb.SparsityParametersT([0, 1], [], [rows, columns])})
    return op("DENSIFY", stored)


@table(
    [
        conv(strides=(2, 3), fused_activation_function="RELU6"),
        conv(dilations=(2, 3), fused_activation_function="RELU_N1_TO_1"),
        conv(padding="VALID", strides=(2, 1), dilations=(2, 3)),
        *(
            op("CONV_2D", feed(2, 5, 6, 6), floats(9, 2, 3, 2), floats(9), **window("SAME", (2, 1), dilations))
            for dilations in ((1, 1), (3, 2))
        ),
        *(
            op("DEPTHWISE_CONV_2D", feed(2, 7, 8, 3), floats(1, 3, 2, 6), floats(6), **window("SAME", *geometry))
            for geometry in ([(2, 2)], [(2, 3), (3, 2)])
        ),
        transpose_conv((7, 13), (4, 5), floats(4), strides=(2, 3)),
        op("CONV_3D", feed(1, 4, 5, 3, 2), floats(2, 3, 2, 2, 3), floats(3), **window_3d("SAME", (2, 1, 1), (1, 2, 1))),
        op("RESIZE_BILINEAR", conv(), [9, 5], half_pixel_centers=True),
        op("RESIZE_NEAREST_NEIGHBOR", conv(), [9, 5], align_corners=True),
        op("RESIZE_NEAREST_NEIGHBOR", conv(), [9, 5], align_corners=True, half_pixel_centers=True),
        op("PAD", conv(), [[0, 0], [1, 2], [0, 1], [2, 0]]),
        op("MIRROR_PAD", conv(), [[0, 0], [1, 2], [0, 1], [0, 0]], mode="REFLECT"),
        *(op(name, conv(), filter_height=2, filter_width=3, **window()) for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D")),
        op("PRELU", conv(), floats(1, 1, 4)),
        op("GATHER", floats(6, 4), given([4, 1, 4])),
        op("EMBEDDING_LOOKUP", given([4, 1, 4]), floats(6, 4), out="float32"),
        op("BATCH_MATMUL", feed(2, 3, 4), floats(5, 4), adj_y=True),
        op("RELU_0_TO_1", add(mul(feed(6, 4), floats(4)), floats(4))),
        dense(feed(2, 4), op("DEQUANTIZE", random(3, 4, dtype="float16"), out="float32")),
        dense(feed(2, 4), sparse_weights()),
        lstm(lstm_parameters(peephole=floats, projected=4), norms=each_gate(floats, CELLS), time_major=False),
        lstm(lstm_parameters(coupled=True), time_major=True, cell_clip=0.8),
        op("SVDF", feed(2, 3), floats(4, 3), floats(4, 5), floats(2), variable(2, 20), rank=2, table="SVDFOptions"),
        loop(3, lambda x: op("TANH", dense(x, bias=floats(4))), feed(2, 4)),
        loop(2, lambda x: branch(True, dense, lambda y: op("NEG", y), x), feed(2, 4)),
    ]
)
def test_gradients_agree_with_differences(case):
    built, loaded, rng = build(case), load(case, state="reset"), np.random.default_rng(0)
    ((key, feeds),), (want,) = calls_of(built), run_litert(built)
    assert_same_results([want], [call(loaded, key, feeds)])
    weights = loaded.trainable_variables
    assert len(weights) == sum(
        node.op == "Const" and node.output.dtype.is_float for node in tflite2tf.load(built.data).nodes()
    )
    ((name, y),) = want.items()
    direction = rng.normal(size=y.shape)

    def loss():
        return tf.reduce_sum(tf.cast(call(loaded, key, feeds)[name], tf.float64) * direction)

    with tf.GradientTape() as tape:
        start = loss()
    for weight, gradient in zip(weights, tape.gradient(start, weights)):
        gradient, values = tf.convert_to_tensor(gradient).numpy(), weight.numpy()
        norm = np.linalg.norm(gradient)
        weight.assign(values + 1e-3 * gradient / norm)
        above = loss()
        weight.assign(values - 1e-3 * gradient / norm)
        below = loss()
        weight.assign(values)
        assert (above - below).numpy() / 2e-3 == pytest.approx(norm, rel=0.05, abs=2e-3), weight.name


def test_gradients_have_kernels_with_the_other_onednn_setting():
    setting = {"TF_ENABLE_ONEDNN_OPTS": "1" if os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "0" else "0"}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "agree_with_differences and CONV"]
    run = subprocess.run(command, env=os.environ | setting, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


def test_structure_stays_constant():
    causal = np.tril(np.ones((4, 4), np.float32))
    x = add(mul(mul(dense(feed(4, 4), bias=floats(4)), 0.5), causal), (causal - 1) * 1e9)
    x = op("PADV2", op("MAXIMUM", x, floats(4)), [[1, 0], [0, 2]], 1.5)
    assert shapes(load(op("MEAN", op("RESHAPE", x, [3, 10]), [1], keep_dims=False))) == [(4,), (4, 4)]


@pytest.mark.parametrize("size", [4, 12])
def test_one_tensor_is_one_weight_and_one_buffer_is_not(size):
    weights = random(size, size, name="w")
    assert len(shapes(load(dense(dense(feed(2, size), weights), weights)))) == 1
    assert len(shapes(load(dense(dense(feed(2, size), weights), weights.but())))) == 2


def test_a_weight_stays_tied_to_its_transpose():
    embedding = floats(6, 4)
    assert shapes(
        load(
            op("BATCH_MATMUL", op("GATHER", embedding, given([4, 1])), op("TRANSPOSE", embedding, [1, 0]), adj_x=False)
        )
    ) == [(6, 4)]


def test_layers_without_a_bias_do_not_share_their_zeros():
    zeros, first = constant(np.zeros(4, np.float32)), floats(4, 4)
    case = dense(dense(dense(feed(2, 4), first, zeros), bias=zeros), first, zeros)
    assert shapes(load(case)) == [(4,), (4,), (4, 4), (4, 4)]


@pytest.mark.parametrize("size", [4, 12])
def test_signatures_share_a_weight_under_different_names(size):
    weights, x = random(size, size, name="matmul"), feed(2, size, name="x")
    loaded = load({"a": dense(x, weights), "b": op("NEG", dense(x, weights.but(name="matmul1")))})
    (weight,) = loaded.trainable_variables
    weight.assign(np.eye(size))
    for key, sign in (("a", 1), ("b", -1)):
        assert_same(sign * x.data, *call(loaded, key, {"x": x.data}).values())


def quantized_layer():
    x, weights = feed(8, 4, dtype="int8", scale=0.01, name="x"), random(3, 4, dtype="int8", low=-127, scale=0.005)
    return dense(x, weights, random(3, dtype="int32", scale=5e-5), out=result("int8", scale=0.02, zero_point=3))


def fitted(folder, x):
    """A Keras model around the export, after it has learnt to give half of what it did."""
    inputs = keras.Input(batch_shape=x.shape)
    (outputs,) = keras.layers.TFSMLayer(str(folder), call_endpoint="serving_default")(inputs).values()
    model = keras.Model(inputs, outputs)
    model.compile(keras.optimizers.Adam(0.02), "mse")
    losses = model.fit(x, model(x) / 2, batch_size=len(x), epochs=25, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2
    return model


@pytest.mark.parametrize("mode", ["float", "fake-quant"])
def test_a_quantized_model_trains_in_keras(mode):
    with exported(build(quantized_layer()).data, trainable=True, quantization=mode) as conversion:
        assert len(fitted(conversion.destination, floats(8, 4).data).trainable_weights) == 2


def test_a_recurrent_model_trains_in_keras():
    x = feed(2, 4, 3)
    with exported(build(lstm(lstm_parameters(), x, time_major=False)).data, trainable=True, state="reset") as made:
        assert len(fitted(made.destination, x.data).trainable_weights) == 12


def test_exact_integers_do_not_train():
    with pytest.raises(UsageError, match="float or fake-quant"):
        load(quantized_layer())


def test_tuned_weights_are_saved_and_go_back_to_tflite(tmp_path):
    x = feed(2, 4, name="x")
    loaded = load(dense(x, out=result(name="y")))
    loaded.trainable_variables[0].assign(2 * np.eye(4))
    tf.saved_model.save(loaded, str(tmp_path), signatures=dict(loaded.signatures))
    assert shapes(tf.saved_model.load(str(tmp_path))) == [(4, 4)]
    data = TENSORFLOW.call("convert_to_tflite", str(tmp_path), ["serving_default"], False)
    assert_same(2 * x.data, Interpreter(model_content=data).get_signature_runner()(x=x.data)["y"])


@pytest.mark.parametrize("state", ["keep", "reset", "explicit"])
def test_it_validates_with_state(state):
    data = build(lstm(lstm_parameters(), time_major=False)).data
    with exported(data, trainable=True, state=state, validate=True) as conversion:
        assert conversion.validation.verdict == "match"
        assert len(tf.saved_model.load(str(conversion.destination)).trainable_variables) == 12


@pytest.mark.parametrize("names", [("x:0", "xZ"), ("größe", "a/b;c"), ("1st", "_y"), ("x", "X")])
def test_odd_names_survive(names):
    a, b = (feed(2, 4, name=name) for name in names)
    built = build(Subgraph([dense(op("SUB", a, b, table="SubOptions"), out=result(name="y:0"))]))
    with exported(built.data, trainable=True, validate=True) as conversion:
        assert conversion.validation.verdict == "match"
        loaded = tf.saved_model.load(str(conversion.destination))
    assert_same_results(run_litert(built), [call(loaded, *calls_of(built)[0])])


def test_tfsm_layer_takes_the_other_inputs_by_name():
    b, a = feed(2, 4, name="b"), feed(2, 4, name="a")
    built = build(dense(op("SUB", b, a, table="SubOptions")))
    with exported(built.data, trainable=True) as conversion:
        layer = keras.layers.TFSMLayer(str(conversion.destination), call_endpoint="serving_default")
    assert_same_results(run_litert(built), [layer(tf.constant(a.data), b=tf.constant(b.data))])


@pytest.mark.parametrize("trainable", [False, True])
@pytest.mark.parametrize(("names", "reason"), [(("x:0", "x_0"), "are one name"), (("x", "in"), "does not allow")])
def test_names_that_tensorflow_cannot_load_are_refused(names, reason, trainable, tmp_path):
    with pytest.raises(UnsupportedError, match=reason):
        tflite2tf.convert(build(add(*(feed(2, name=n) for n in names))).data, tmp_path / "model", trainable=trainable)


def test_a_model_without_weights_has_an_empty_list():
    assert shapes(load(op("NEG", feed(3)))) == []


def test_the_example_lowers_the_loss_and_writes_a_tflite(tmp_path):
    command = [sys.executable, str(ROOT / "examples" / "fine_tune.py")]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    before, after = (float(line.split()[-1]) for line in printed.splitlines() if line.startswith("Loss"))
    assert after < before / 4
    run = Interpreter(str(tmp_path / "tuned.tflite")).get_signature_runner()
    patterns = np.random.default_rng(0).uniform(-1, 1, (4, 1, 16, 16, 3)).astype(np.float32)
    assert [run(image=pattern)["scores"].argmax() for pattern in patterns] == [0, 1, 2, 3]
