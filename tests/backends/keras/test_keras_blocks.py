"""Source that defines each block once: what it reads like, what it computes, and its way back through `update`."""

import ast
import re
import runpy
import subprocess
import sys

import keras
import numpy as np
import pytest

import tflite2tf
from tests.support.block_models import bottlenecks, decoder, separable_blocks, with_heads
from tests.support.keras_runtime import run_keras
from tests.support.models import build, feed, op, random
from tests.support.networks import cnn
from tests.support.runtimes import assert_same_results, calls_of, exported, run_litert
from tests.support.tuning import keras_weights

IMAGES = np.random.default_rng(0).uniform(-1, 1, (24, 8, 8, 4)).astype("float32")
MODELS = {
    "separable": build(separable_blocks()),
    "residual": build(bottlenecks()),
    "decoder": build(decoder(12)),
    "long": build(with_heads()),
}


def source_of(data, **options):
    with exported(data, ".py", **options) as conversion:
        return conversion.destination.read_text()


def functions_of(source):
    """The length of each function that is no helper."""
    helpers = ("standard_settings", "load_weights", "keep_record", "constant", "limit", "rounded")
    functions = (node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef))
    return {node.name: node.end_lineno - node.lineno + 1 for node in functions if node.name not in helpers}


def build_model(source, **arguments):
    return runpy.run_path(str(source))["build_model"](**arguments)


@pytest.fixture(scope="module")
def quantized(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quantized")
    (folder / "float.tflite").write_bytes(MODELS["residual"].data)
    return tflite2tf.quantize(folder / "float.tflite", folder / "int8.tflite", data=IMAGES).destination


@pytest.mark.parametrize("name", MODELS)
def test_it_computes_what_the_file_does(name):
    built = MODELS[name]
    assert_same_results(run_litert(built), run_keras(built.data, calls_of(built), "tensorflow"))


def test_it_passes_ruff(quantized, tmp_path):
    sources = [source_of(built.data) for built in MODELS.values()]
    sources += [source_of(quantized, quantization=mode) for mode in ("float", "fake-quant")]
    for number, source in enumerate(sources):
        (tmp_path / f"model_{number}.py").write_text(source)
    for command in (["check", "--select", "E4,E7,E9,F,W,I,B,UP"], ["format", "--diff"]):
        subprocess.run([sys.executable, "-m", "ruff", *command, "--isolated", "-n", tmp_path], check=True)


def test_a_block_is_defined_once_and_its_layers_keep_their_names(tmp_path):
    source = tflite2tf.convert(MODELS["separable"].data, tmp_path / "net.py").destination
    text = source.read_text()
    assert "def separable_block(x, filters, strides=1, *, name):" in text
    assert 'x = separable_block(x, 8, strides=2, name="Conv2d_2")' in text
    assert "for i in range(3, 7):" in text and text.count("DepthwiseConv2D(") == 1
    assert build_model(source).get_layer("Conv2d_5_pointwise").filters == 12


def test_a_shortcut_is_optional_and_layers_are_named_for_their_places():
    text = source_of(MODELS["residual"].data)
    assert list(functions_of(text)) == ["inverted_residual", "build_model"]
    assert re.search(r"if residual:\n +y = layers.Add", text)
    assert {"block_2_expand/kernel", "block_2_depthwise/kernel"} < set(keras_weights(MODELS["residual"].data))


def test_a_layer_that_was_named_apart_keeps_its_name():
    names = {name.partition("/")[0] for name in keras_weights(build(bottlenecks(last_name="features")).data)}
    assert {"features", "block_1_project", "block_6_expand"} < names


def test_a_decoder_has_the_originals_classes_and_is_as_long_at_any_depth():
    short, long = (source_of(build(decoder(depth)).data) for depth in (12, 20))
    assert list(functions_of(long)) == ["toy_mlp", "toy_layer", "build_model"]
    assert short.count("\n") == long.count("\n")
    assert "layers_11_mlp_up_proj/kernel" in keras_weights(MODELS["decoder"].data)


def test_a_very_deep_decoder_has_its_waypoints_in_the_loop(tmp_path):
    source = tflite2tf.convert(build(decoder(120)).data, tmp_path / "net.py").destination
    assert "Identity" in source.read_text() and max(functions_of(source.read_text()).values()) < 50
    assert len(build_model(source).outputs) == 121


def test_a_long_model_is_cut_into_sections_only_if_it_repeats():
    lengths = functions_of(source_of(MODELS["long"].data))
    assert "backbone" in "".join(lengths) and max(lengths.values()) <= 60
    assert list(functions_of(source_of(build(cnn()).data))) == ["build_model"]
    assert list(functions_of(source_of(MODELS["long"].data, flat=True))) == ["build_model"]


@pytest.mark.parametrize("kind", ["Range", "Layers", "class", '9"{x}', "BuildModel", "Np"])
def test_a_class_of_any_name_becomes_a_function(kind):
    built = build(decoder(3, kind=kind))
    assert_same_results(run_litert(built), run_keras(built.data, calls_of(built), "tensorflow"))


def test_every_inner_tensor_is_validated(quantized, tmp_path):
    export = tflite2tf.convert(quantized, tmp_path / "net.py").destination
    result = tflite2tf.validate(quantized, export, per_op=True, data=IMAGES[:1])
    assert result.passed and all(operator.isolated for operator in result.operators if "CONV" in operator.operator)


def test_validation_finds_a_fault_inside_one_use(tmp_path):
    source = tflite2tf.convert(MODELS["residual"].data, tmp_path / "net.py").destination
    arrays = dict(np.load(archive := source.with_suffix(".weights.npz")))
    arrays["block_4_depthwise/bias"] += 0.2
    np.savez(archive, **arrays)
    result = tflite2tf.validate(MODELS["residual"].data, source, per_op=True)
    assert not result.passed and "op 12, DEPTHWISE_CONV_2D" in result.reason


@pytest.mark.parametrize("mode", ["float", "fake-quant"])
def test_ranges_are_stored_with_the_weights(quantized, mode, tmp_path):
    source = tflite2tf.convert(quantized, tmp_path / "net.py", quantization=mode).destination
    code = re.sub(r"#.*", "", source.read_text())
    assert not re.search(r"\d\.\d", code) and "def inverted_residual(" in code
    assert re.search(r'(limit|rounded)\(y, (ranges, )?f"{name}_expand"\)', code)
    assert any(name.endswith(".range") for name in np.load(source.with_suffix(".weights.npz")))


def test_a_model_without_ranges_keeps_its_activations_and_goes_back(quantized, tmp_path):
    source = tflite2tf.convert(quantized, tmp_path / "net.py").destination
    clamped, free = build_model(source), build_model(source, ranges=False)
    assert free.get_layer("block_1_expand").activation.__name__ == "relu6"
    assert len(free.operations) == len(free.layers) < len(clamped.operations)
    last = free.get_layer("block_6_project")
    last.kernel.assign(last.kernel * 8)
    free.save(tmp_path / "tuned.keras")
    new = tflite2tf.update(quantized, tmp_path / "tuned.keras", tmp_path / "new.tflite", data=IMAGES)
    assert new.recalibrated
    [got] = tflite2tf.run(new.destination, IMAGES).outputs.values()
    want = keras.ops.convert_to_numpy(free(IMAGES))
    assert np.abs(got.reshape(want.shape) - want).max() < 0.05 * np.ptp(want)


@pytest.mark.parametrize("is_flat", [False, True])
def test_weights_without_a_record_go_back_in_either_form(is_flat, tmp_path):
    """Those of format version 2 have the flat form's names."""
    data = MODELS["residual"].data
    np.savez(tmp_path / "tuned.npz", **{name: 0.5 * x for name, x in keras_weights(data, flat=is_flat).items()})
    new = tflite2tf.update(data, tmp_path / "tuned.npz", tmp_path / "new.tflite")
    np.testing.assert_equal(keras_weights(new.destination), {name: 0.5 * x for name, x in keras_weights(data).items()})


def test_a_lone_weight_has_a_class_in_source_and_a_stock_layer_in_a_saved_model(tmp_path):
    built = build(op("SUB", random(3, 4), op("TANH", feed(1, 3, 4)), table="SubOptions"))
    source = tflite2tf.convert(built.data, tmp_path / "net.py").destination
    assert "Weight((3, 4)" in source.read_text() and "EinsumDense" not in source.read_text()
    build_model(source).save(tmp_path / "saved.keras")
    [x], [want] = calls_of(built)[0][1].values(), run_litert(built)[0].values()
    [got] = tflite2tf.run(tmp_path / "saved.keras", x).outputs.values()
    np.testing.assert_allclose(got, want, atol=1e-6)
    stock = keras.saving.load_model(tflite2tf.convert(built.data, tmp_path / "net.keras").destination)
    assert all(type(layer).__module__.startswith("keras.") for layer in stock.layers)
