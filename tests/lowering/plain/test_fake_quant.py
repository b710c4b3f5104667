"""FAKE_QUANT, to the last bit."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from tests.support.models import build, given, op
from tests.support.runtimes import calls_of, exported, run_graph_def, run_litert, run_saved_model

CONVERT_BACK = """
import sys, tensorflow as tf
open(sys.argv[2], "wb").write(tf.lite.TFLiteConverter.from_saved_model(sys.argv[1]).convert())
"""


def near_ties(low, high, bits):
    step = (high - low) / (2**bits - 1)
    ties = np.float32((np.arange(-140, 270) + 0.5) * step)
    x = np.concatenate([ties, np.nextafter(ties, 9), np.nextafter(ties, -9), np.arange(256) / 255], dtype=np.float32)
    return op("FAKE_QUANT", given(x), min=low, max=high, num_bits=bits)


@pytest.mark.parametrize("run", [run_graph_def, run_saved_model])
def test_ties_round_as_in_litert(run):
    ranges = [(-1, 1, 8), (0, 2, 8), (0, 6, 8), (-1.3, 0.9, 5), (0.2, 1.5, 4), (-3, -1, 2), (-7.7, 0.3, 16)]
    built = build([near_ties(*limits) for limits in ranges])
    (want,), (got,) = run_litert(built), run(built.data, calls_of(built))
    for name in want:
        np.testing.assert_array_equal(got[name], want[name], strict=True)


def test_the_gradient_passes_inside_the_range():
    x = tf.constant([-2, -0.9, 0, 0.3, 1.1, 1.5])
    built = build(op("FAKE_QUANT", given(x.numpy(), name="x"), min=-1, max=1, num_bits=3))
    with exported(built.data, trainable=True) as conversion:
        loaded = tf.saved_model.load(str(conversion.destination))
    with tf.GradientTape() as tape:
        tape.watch(x)
        (y,) = loaded.signatures["serving_default"](x=x).values()
    assert tape.gradient(y, x).numpy().tolist() == [0, 0, 1, 1, 1, 0]  # the range moves to -6/7 to 8/7


def test_it_converts_back(tmp_path):
    built, path = build(near_ties(-1, 1, 8)), tmp_path / "back.tflite"
    with exported(built.data) as conversion:
        subprocess.run([sys.executable, "-c", CONVERT_BACK, conversion.destination, path], check=True)
    calls = calls_of(built)
    (want,), (got,) = run_litert(built), run_graph_def(path.read_bytes(), calls)
    np.testing.assert_array_equal(*got.values(), *want.values())
