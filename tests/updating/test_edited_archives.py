"""Each array of an .npz is codes or real numbers by itself."""

import numpy as np
import pytest

import tflite2tf
from tests.support.models import build, constant, feed, op, result
from tflite2tf.errors import UsageError

CODES = np.int8([[100, -50, 25, 127], [-3, 60, -90, 10]])
STEP, INPUT_STEP = 0.002, 0.02


def model(bias):
    x = feed(1, 4, dtype="int8").quantized(INPUT_STEP)
    weights, out = constant(CODES, name="w").quantized(STEP), result("int8", scale=0.01, zero_point=0)
    return build(op("FULLY_CONNECTED", x, weights, bias, out=out, table="FullyConnectedOptions")).data


BIAS = constant([100, -100], name="b")
DATA = model(BIAS.quantized(STEP * INPUT_STEP))


def stored_after(folder, arrays, data=DATA):
    np.savez(folder / "edited.npz", **arrays)
    new = tflite2tf.load(tflite2tf.update(data, folder / "edited.npz", folder / "new.tflite").destination)
    return [tflite2tf.find_tensor(new, name).constant.numpy().tolist() for name in ("w", "b")]


HALVED = np.rint(CODES * 0.52)
KERNELS = {
    "codes": {"w": HALVED.astype("int8")},
    "codes with scales": {"w": HALVED.astype("int8"), "w/scale": [STEP]},
    "codes that have become floats": {"w": CODES * 0.52, "w/scale": [STEP]},
    "a new scale": {"w": CODES, "w/scale": [STEP * 0.52]},
    "real numbers": {"w": np.float32(CODES * 0.52 * STEP)},
    "real numbers beside the old scales": {"w": np.float32(CODES * 0.52 * STEP), "w/scale": [STEP]},
}
BIASES = {"codes": {"b": np.int32([200, 50]), "b/scale": [4e-5]}, "real numbers": {"b": np.float32([0.008, 0.002])}}


@pytest.mark.parametrize("bias", BIASES)
@pytest.mark.parametrize("kernel", KERNELS)
def test_forms_can_be_mixed(kernel, bias, tmp_path):
    assert stored_after(tmp_path, KERNELS[kernel] | BIASES[bias]) == [HALVED.tolist(), [200, 50]]


@pytest.mark.parametrize("form", [np.int32([200, 50]), np.float32([0.008, 0.002])])
def test_a_bias_that_leaves_its_scale_to_the_kernel(form, tmp_path):
    assert stored_after(tmp_path, {"w": CODES, "b": form}, model(BIAS)) == [CODES.tolist(), [200, 50]]


@pytest.mark.parametrize("arrays", [{"w": CODES * 0.52}, {"w": CODES * 0.045, "w/scale": [STEP]}])
def test_floats_that_may_be_either_are_refused(arrays, tmp_path):
    with pytest.raises(UsageError, match='"w" is floats that may be codes or real numbers'):
        stored_after(tmp_path, arrays)
