"""With AVX-512, XNNPACK's blockwise dense layer makes rounding noise of a row of zeros. That is no export's fault."""

import numpy as np
import pytest

import tflite2tf
from tests.support.models import build, constant, feed, op, result

DEPTH = 1024
ZEROS = np.zeros((2, DEPTH), np.float32)


def dense(source, width, depth, gain=1.0, bias=0.0):
    rng = np.random.default_rng(depth)
    scales = constant(rng.uniform(0.001, 0.05, (width, depth // 32)) * gain, "float16")
    weights = constant(rng.integers(-8, 8, (width, depth)), "int4", blocks=(scales, 32))
    biases = np.full(width, bias, np.float32)
    out = result(shape=(2, width))  # XNNPACK goes by the recorded shapes
    return op("FULLY_CONNECTED", source, weights, biases, out=out, version=12, table="FullyConnectedOptions")


def layer(**faults):
    return dense(feed(2, DEPTH, name="x"), 64, DEPTH, **faults)


@pytest.mark.parametrize("data", [None, {"x": ZEROS}], ids=["extremes", "zeros"])
@pytest.mark.parametrize("format", ["savedmodel", "onnx"])
@pytest.mark.parametrize("case", [layer(), dense(layer(), 8, 64)], ids=["one layer", "two layers"])
def test_a_right_export_passes(case, format, data):
    found = tflite2tf.validate(build(case).data, format=format, data=data)
    assert found.passed, found.reason


def verdict_with(faults, rows, folder):
    export = tflite2tf.convert(build(layer(**faults)).data, folder / "model.pb", force=True).destination
    return tflite2tf.validate(build(layer()).data, export, data={"x": rows}).verdict


def test_a_wrong_bias_is_caught_on_zeros(tmp_path):
    assert verdict_with({}, ZEROS, tmp_path) == "match"
    assert verdict_with({"bias": 0.05}, ZEROS, tmp_path) == "differs"


def test_a_quiet_row_beside_a_row_of_zeros_keeps_its_own_range(tmp_path):
    rows = ZEROS.copy()
    rows[1] = np.random.default_rng(0).uniform(-1e-3, 1e-3, DEPTH)
    assert verdict_with({}, rows, tmp_path) == "match"
    assert verdict_with({"gain": 1.02}, rows, tmp_path) == "differs"
