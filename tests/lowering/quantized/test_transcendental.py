"""How near the real functions these are. The operators' tests compare them with LiteRT bit for bit."""

import numpy as np
import pytest

from tflite2tf.ir import DType
from tflite2tf.lowering.quantized import transcendental


@pytest.mark.parametrize(("dtype", "error"), [(DType.INT16, 5e-4), (DType.INT32, 1e-6)])
@pytest.mark.parametrize("integer_bits", [0, 3, 6])
def test_logistic_and_tanh(dtype, error, integer_bits):
    raw = np.arange(-(2**15), 2**15) << dtype.bits - 16
    one = 2.0 ** (dtype.bits - 1)
    real = raw / one * 2**integer_bits
    np.testing.assert_allclose(transcendental.tanh(raw, integer_bits, dtype) / one, np.tanh(real), atol=error)
    np.testing.assert_allclose(
        transcendental.logistic(raw, integer_bits, dtype) / one, 1 / (1 + np.exp(-real)), atol=error
    )


def test_inverse_sqrt():
    x = np.geomspace(1, 2**31 - 1, 999).astype(np.int64)
    fraction, bits = transcendental.inverse_sqrt(x)
    np.testing.assert_allclose(fraction / 2.0 ** (31 + bits), x**-0.5, rtol=1e-5)


def test_log():
    x = np.geomspace(2**19, 2**31 - 1, 999).astype(np.int64)
    np.testing.assert_allclose(transcendental.log(x, 12, 5) / 2**26, np.log(x / 2**19), atol=1e-5)
