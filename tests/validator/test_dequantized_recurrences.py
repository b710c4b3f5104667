"""A dequantized recurrence is held to a float reference, as tightly as any float operator."""

import pytest

import tflite2tf
from tests.lowering.recurrent.test_integer_lstm import basic, halves, wide
from tests.lowering.recurrent.test_svdf import integer_svdf
from tests.support.models import build, feed, op, random, result, variable
from tests.support.recurrent import hybrid, lstm, lstm_parameters
from tflite2tf.ir import Quantization

CASES = {
    "lstm": wide(),
    "peepholes": wide(parts=dict(peephole=halves)),
    "layer norm": wide(normed=True),
    "projection": wide(parts=dict(projected=5)),
    "basic": basic(1e-4),
    "svdf": integer_svdf(None, 2, state_scale=2e-3),
    "hybrid": lstm(lstm_parameters(hybrid)),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("mode", ["float", "fake-quant"])
def test_a_right_export_passes(name, mode):
    found = tflite2tf.validate(build(CASES[name]).data, quantization=mode)
    assert found.passed, found.reason
    assert found.operators[0].isolated.unit == "of range"


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("suffix", [".pb", ".tflite"])
def test_weights_that_are_off_by_a_hundredth_are_caught(name, suffix, tmp_path, monkeypatch):
    source = build(CASES[name]).data
    with monkeypatch.context() as patch:
        right = Quantization.dequantize
        patch.setattr(Quantization, "dequantize", lambda self, codes: right(self, codes) * 1.01)
        tflite2tf.convert(source, tmp_path / f"wrong{suffix}", quantization="float")
    assert tflite2tf.validate(source, tmp_path / f"wrong{suffix}").verdict == "differs"


def test_sums_far_beyond_the_range_round_as_floats_do(tmp_path):
    """Nearly all results are clamped, and the few others are what is left of terms thousands of times as large."""
    case = op(
        "SVDF",
        feed(1, 96, dtype="int8", scale=0.06, zero_point=-128),
        random(2048, 96, dtype="int8", low=-127, scale=0.009),
        random(2048, 8, dtype="int16", scale=0.004),
        None,
        variable(1, 2048 * 8, dtype="int16", scale=0.004),
        out=result("int8", scale=0.0236, zero_point=-128),
        rank=1,
        fused_activation_function="RELU",
    )
    assert tflite2tf.convert(build(case).data, tmp_path / "model.py", validate=True).validation.passed
