"""Kernels multiply their input's and their weights' scales in float64. float32 would show in too few random sums."""

import numpy as np
import pytest

from tests.support.cases import check
from tests.support.layers import block_sparse
from tests.support.models import constant, given, op, result
from tflite2tf.lowering.quantized.fixed_point import Multiplier, rescale, rescale_wide
from tflite2tf_schema.tflite import bindings as fb

POINTWISE = {"padding": "VALID", "stride_w": 1, "stride_h": 1}


def telling(rescaling, divisor, totals):
    """Two scales and a sum that round differently in the two precisions."""
    rng = np.random.default_rng(1)
    a, b = rng.uniform(0.75, 1, (2, 20000, 1)).astype(np.float32)
    narrow, wide = (Multiplier.of(product / divisor) for product in ((a * b).astype(float), a.astype(float) * b))
    candidates = totals(a.astype(float) * b / divisor).astype(np.int64)
    row, column = np.argwhere(rescaling(candidates, narrow) != rescaling(candidates, wide))[0]
    return a[row, 0], b[row, 0], int(candidates[row, column])


def operands(dtype, x_shape, weights_shape, weights_dtype=None, output=None):
    """All of the sum is in the bias."""
    rescaling = rescale_wide if dtype == "int16" else rescale
    a, b, total = telling(rescaling, 2.0**16, lambda factor: np.rint((np.arange(100, 120) + 0.5) / factor))
    zero_point, channels = 128 * (dtype == "uint8"), weights_shape[0]
    x = given(np.full(x_shape, zero_point), dtype).quantized(a, zero_point)
    weights = constant(np.ones(weights_shape), weights_dtype or dtype).quantized(b, zero_point)
    bias = constant([total] * channels, "int64" if dtype == "int16" else "int32").quantized(a * b)
    return x, weights, bias, result(output or dtype).quantized(2.0**16)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
@pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"])
def test_convolutions(name, dtype):
    x, filter, bias, out = operands(dtype, (1, 1, 1, 1), (1, 1, 1, 1), "int8" if dtype == "int16" else None)
    inputs = ([1, 1, 1, 1], filter, x, bias) if name == "TRANSPOSE_CONV" else (x, filter, bias)
    options = {"depth_multiplier": 1} if name == "DEPTHWISE_CONV_2D" else {}
    check(op(name, *inputs, out=out, **POINTWISE, **options), variants=[])


def test_fully_connected_with_int16_weights():
    *inputs, out = operands("int16", (1, 2), (3, 2))
    check(op("FULLY_CONNECTED", *inputs, out=out, quantized_bias_type="int64"), variants=[])


def test_fully_connected_with_sparse_weights():
    x, weights, bias, out = operands("int8", (1, 48), (4, 48))
    check(op("FULLY_CONNECTED", x, block_sparse(weights), bias, out=out, keep_num_dims=False), variants=[])


def test_fully_connected_with_shuffled_weights():
    *inputs, out = operands("uint8", (1, 16), (4, 16), output="int16")
    layout = fb.FullyConnectedOptionsWeightsFormat.SHUFFLED4x16INT8
    check(op("FULLY_CONNECTED", *inputs, out=[out, result("uint8", (1, 16))], weights_format=layout), variants=[])


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_batch_matmul(dtype):
    x, y, bias, out = operands(dtype, (1, 1), (1, 1))
    count, rest = divmod(int(bias.data[0]), 100 * 100)
    left, right = [100] * count + [rest // 100, rest % 100], [100] * (count + 1) + [1]
    x, y = given([left], dtype).quantized(x.scale), constant([right], dtype).quantized(y.scale)
    check(op("BATCH_MATMUL", x, y, out=out, adj_y=True), variants=[])
