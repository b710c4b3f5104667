"""The generated source as its reader sees it: its layers and names, its style, and text from the model."""

import ast
import re
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from tests.support import metadata, state_models
from tests.support.flex_nodes import flex
from tests.support.keras_runtime import run_keras
from tests.support.layer_cases import conv, depthwise
from tests.support.models import build, feed, op, random, result
from tests.support.networks import cnn, integer_cnn
from tests.support.recurrent import floats, lstm, lstm_parameters
from tests.support.recurrent_loops import layer, simple_cell
from tests.support.runtimes import assert_same_results, calls_of, exported, run_litert
from tests.support.tuning import keras_weights
from tflite2tf.backends.keras.source import HELPERS, template
from tflite2tf.errors import UnsupportedError


def source_of(data, **options):
    with exported(data, ".py", **options) as conversion:
        return conversion.destination.read_text()


def layer_classes(case, **options):
    return re.findall(r"layers\.(\w+)\(", source_of(build(case).data, **options))


def image():
    return feed(1, 6, 8, 4)


def silu(x):
    return op("MUL", x, op("LOGISTIC", x), table="MulOptions")


LAYERS = {
    "Conv2D DepthwiseConv2D Flatten Dense": cnn(),
    "Conv2D": silu(conv(image(), 6, 3, 3, 2)),
    "DepthwiseConv2D": depthwise(image(), 1, 3, 3, 8),
    "ZeroPadding2D Conv2D": conv(op("PAD", image(), [[0, 0], [2, 0], [1, 3], [0, 0]]), 5, 3, 3, 4),
    "Cropping2D": op("SLICE", image(), [0, 1, 2, 0], [-1, 4, 3, -1]),
    "GlobalAveragePooling2D": op("MEAN", image(), [1, 2], keep_dims=False),
    "UpSampling2D": op("RESIZE_NEAREST_NEIGHBOR", image(), [12, 16]),
    "PReLU": op("PRELU", image(), random(1, 1, 4)),
    "Embedding": op("GATHER", random(9, 4), feed(1, 3, dtype="int32", low=0, high=8), axis=0),
    "LSTM": lstm(lstm_parameters(), time_major=False),
    "SimpleRNN": layer(simple_cell),
}
UNLIKE = {
    **{name: (case, {}) for name, case in LAYERS.items()},
    "clamps": (integer_cnn(), {}),
    "rounding": (integer_cnn(), {"quantization": "fake-quant"}),
    "state": (state_models.accumulator(), {}),
    "loop": (state_models.accumulated_in_a_loop(), {}),
    "peepholes": (lstm(lstm_parameters(peephole=floats), time_major=False), {}),
    "many results": (
        op("UNPACK", feed(6, 2), num=6, axis=0, out=[result(name=f"a_result_with_a_long_name_{n}") for n in range(6)]),
        {},
    ),
    "older releases": (op("FLOOR_DIV", op("SIGN", feed(2, 3)), 0.1), {}),
    "sizes from the data": (op("WHERE", feed(4, dtype="bool"), out="int64"), {}),
}


@pytest.mark.parametrize("classes", LAYERS)
def test_operators_come_back_as_layers(classes):
    assert layer_classes(LAYERS[classes], state="reset") == classes.split()


@pytest.mark.parametrize("name", UNLIKE)
def test_the_weights_are_the_parameters_of_a_trainable_export(name):
    case, options = UNLIKE[name]
    data = build(case).data
    with exported(data, trainable=True, **{"quantization": "float"} | options) as conversion:
        wanted = sum(np.size(v) for v in tf.saved_model.load(str(conversion.destination)).trainable_variables)
    assert sum(weight.size for weight in keras_weights(data, **options).values()) == wanted


def test_layers_have_the_names_that_fused_tensors_tell():
    fused = "net/block_1_relu/Relu6;net/block_1_bn/FusedBatchNormV3;net/block_1_conv/Conv2D"
    x = conv(feed(1, 6, 8, 4, name="photo"), 5, 3, 3, 4, out=result(name=fused))
    x = op("MEAN", x, [1, 2], keep_dims=False, out=result(name="net/pool/Mean"))
    assert re.findall(r'name="(\w+)"', source_of(build(x).data)) == ["photo", "block_1_conv", "pool", "net"]


def test_a_layer_leaves_its_name_to_a_later_operation_or_to_a_later_layer_with_weights():
    x = op("TANH", feed(1, 6, 8, 4, name="photo"), out=result(name="net/sin/Tanh"))
    x = op("LOGISTIC", x, out=result(name="net/block/Sigmoid"))
    x = conv(x, 5, 3, 3, 4, out=result(name="net/block/Conv2D"))
    source = source_of(build(op("SIN", x)).data)
    assert re.findall(r'name="(\w+)"', source) == ["photo", "sin0", "block_sigmoid", "block", "net"]


@pytest.mark.parametrize("name", HELPERS)
def test_each_helper_is_listed_with_what_it_needs(name):
    used = {node.id for node in ast.walk(ast.parse(template(name))) if isinstance(node, ast.Name)}
    assert HELPERS[name] == used & {"layers", "ops", *HELPERS}
    assert not HELPERS[name] & set(list(HELPERS)[: list(HELPERS).index(name)])


def test_a_flex_op_without_a_definition_is_refused():
    with pytest.raises(UnsupportedError, match='"FlexSwitch": no lowering'):
        source_of(build(flex("Switch", feed(2), feed(dtype="bool"), out=result("float32", [2]))).data)


def test_it_passes_ruff_and_imports_only_keras_and_numpy(tmp_path):
    for number, (case, options) in enumerate(UNLIKE.values()):
        (tmp_path / f"model_{number}.py").write_text(source := source_of(build(case).data, **options))
        imported = set(re.findall(r"^(?:import|from) (\w+)", source, re.MULTILINE))
        assert imported - sys.stdlib_module_names == {"keras", "numpy"}
    for command in (["check", "--select", "E4,E7,E9,F,W,I,B,UP"], ["format", "--diff"]):
        ruff = subprocess.run([sys.executable, "-m", "ruff", *command, "--isolated", "-n", tmp_path], check=False)
        assert ruff.returncode == 0


@pytest.mark.parametrize("text", ['"""\nraise SystemExit #', "a\\", "class", "keras", "x\r\u2028/\x00{0}", "1/é"])
def test_text_from_the_model_stays_text(text):
    x = conv(feed(1, 4, 4, 2, name=text), 3, 2, 2, 2, out=result(name=f"{text}/{text}/Conv2D"))
    built = build(op("ADD", x, op("NEG", x), table="AddOptions", out=result(name=text + "2")))
    source = source_of(metadata.with_blob(x, metadata.metadata_blob(name=text, description=text)))
    assert not [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name) and node.id == "SystemExit"]
    assert all(line.isprintable() for line in source.split("\n"))
    assert_same_results(run_litert(built), run_keras(built.data, calls_of(built)))


def test_writing_it_imports_no_runtime(tmp_path):
    (tmp_path / "m.tflite").write_bytes(build(cnn()).data)
    code = "import sys, tflite2tf; tflite2tf.convert('m.tflite', 'm.py'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert not {"keras", "tensorflow", "jax", "torch"} & set(modules)
    assert np.load(tmp_path / "m.weights.npz")["stem/kernel"].shape == (3, 3, 3, 4)
