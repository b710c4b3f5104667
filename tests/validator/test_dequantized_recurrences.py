"""A dequantized recurrence is held to a float reference, as tightly as any float operator."""

import pytest

import tflite2tf
from tests.lowering.recurrent.test_integer_lstm import basic, halves, wide
from tests.lowering.recurrent.test_svdf import integer_svdf
from tests.support.models import build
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
    result = tflite2tf.validate(build(CASES[name]).data, quantization=mode)
    assert result.passed, result.reason
    assert result.operators[0].isolated.unit == "of range"


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("suffix", [".pb", ".tflite"])
def test_weights_that_are_off_by_a_hundredth_are_caught(name, suffix, tmp_path, monkeypatch):
    source = build(CASES[name]).data
    with monkeypatch.context() as patch:
        right = Quantization.dequantize
        patch.setattr(Quantization, "dequantize", lambda self, codes: right(self, codes) * 1.01)
        tflite2tf.convert(source, tmp_path / f"wrong{suffix}", quantization="float")
    assert tflite2tf.validate(source, tmp_path / f"wrong{suffix}").verdict == "differs"
