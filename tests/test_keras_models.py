"""Models as users make them, with the installed Keras and TFLiteConverter."""

import pytest

import tflite2tf
from tests.support.runtimes import assert_same, run_graph_def, run_saved_model
from tflite2tf.errors import UnsupportedError
from tflite2tf.passes.rebatching import rebatch
from tflite2tf.runtimes.worker import Worker

FLOAT_ACTIVATIONS = ("float", "float16", "dynamic-range")
MODES = {
    "cnn": (*FLOAT_ACTIVATIONS, "int8", "16x8"),
    "unet": (*FLOAT_ACTIVATIONS, "int8", "16x8"),
    "transformer": (*FLOAT_ACTIVATIONS, "int8"),
    "rms_transformer": ("16x8",),
    "text_transformer": ("dynamic-range", "int8"),  # for 16x8, the converter wants a range for the int32 input
    # The converter crashes when it calibrates these loops, so users unroll them.
    "bidirectional_lstm": FLOAT_ACTIVATIONS,
    "gru": FLOAT_ACTIVATIONS,
    "unrolled_lstm": ("int8", "16x8"),
}


@pytest.fixture(scope="module")
def keras_child(tmp_path_factory):
    worker, scratch = Worker("tests.support.keras_models"), tmp_path_factory.mktemp("keras")
    yield lambda *request: worker.call(*request, scratch)
    worker.stop()


@pytest.mark.parametrize(("name", "mode"), [(name, mode) for name, modes in MODES.items() for mode in modes])
def test_it_converts_and_validates(keras_child, name, mode):
    result = tflite2tf.validate(keras_child("convert", name, mode), per_op=True)
    assert result.passed, result.reason
    assert {operator.status for operator in result.operators} == {"matched"}


@pytest.mark.parametrize(
    "name", ["cnn", "any_length_transformer", "time_distributed", "spectrogram", "gru", "bidirectional_lstm"]
)
def test_it_takes_another_batch(keras_child, name):
    data = keras_child("convert", name, "float")
    result = tflite2tf.validate(data, batch=3)
    assert result.passed, result.reason
    rebatch(tflite2tf.load(data), None)  # it is followed, and needs no loop over the rows


def test_16x8_layer_normalization_which_litert_cannot_run_converts_as_floats(keras_child, tmp_path):
    data = keras_child("convert", "transformer", "16x8")
    with pytest.raises(UnsupportedError, match=r"SQUARED_DIFFERENCE.*--quantization float"):
        tflite2tf.convert(data, tmp_path / "exact")
    result = tflite2tf.validate(data, quantization="float")
    assert result.verdict == "not validated"
    assert "SquaredDifference only supports" in result.reason


@pytest.mark.parametrize("name", ["bidirectional_lstm", "gru"])
def test_flex_loops_compute_what_keras_does(keras_child, name):
    data, x, want = keras_child("convert_with_flex", name)
    key, signature = next(iter(tflite2tf.load(data).signatures.items()))
    for run in (run_saved_model, run_graph_def):
        (results,) = run(data, [(key, dict.fromkeys(signature.inputs, x))])
        assert_same(want, *results.values())
