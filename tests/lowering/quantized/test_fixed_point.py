from itertools import product

import pytest

from tests.support.codes import CODES, Draw, check_all
from tests.support.models import op, random

WINDOW = {"padding": "SAME", "stride_w": 1, "stride_h": 1}
DILATION = {"dilation_w_factor": 1, "dilation_h_factor": 1}


def weights(draw, *shape):
    return random(*shape, dtype="uint8" if draw.dtype == "uint8" else "int8", rng=draw.rng, scale=0.25)


def weighted(draw, name, shape, out, **options):
    """A layer whose bias has the scale that LiteRT insists on."""
    x = draw.feed(1, 3, 5, 19, scale=0.5)
    filter = weights(draw, *shape)
    bias = random(19, dtype="int32", rng=draw.rng, scale=0.125)
    operands = ([1, 3, 5, 19], filter, x) if name == "TRANSPOSE_CONV" else (x, filter)
    return op(name, *operands, bias, out=out, **WINDOW, **options)


RESCALING = {
    "ABS": lambda draw, out: op("ABS", draw.feed(70), out=out),
    "CONV_2D": lambda draw, out: weighted(draw, "CONV_2D", (19, 2, 1, 19), out, **DILATION),
    "DEPTHWISE_CONV_2D": lambda draw, out: weighted(draw, "DEPTHWISE_CONV_2D", (1, 2, 1, 19), out, **DILATION),
    "TRANSPOSE_CONV": lambda draw, out: weighted(draw, "TRANSPOSE_CONV", (19, 2, 1, 19), out),
    "BATCH_MATMUL": lambda draw, out: op("BATCH_MATMUL", draw.feed(3, 5), draw.feed(5, 19), out=out),
    "LEAKY_RELU": lambda draw, out: op("LEAKY_RELU", draw.feed(70), out=out, alpha=0.3),
    "MUL": lambda draw, out: op("MUL", draw.feed(3, 70), draw.feed(3, 70), out=out),
    "MUL, broadcast": lambda draw, out: op("MUL", draw.feed(3, 70), draw.feed(3, 1), out=out),
    "PRELU": lambda draw, out: op("PRELU", draw.feed(3, 70), weights(draw, 70), out=out),
    "QUANTIZE": lambda draw, out: op("QUANTIZE", draw.feed(70), out=out),
    "RELU": lambda draw, out: op("RELU", draw.feed(70), out=out),
}

OTHER_KERNELS = {("ABS", "uint8"), ("BATCH_MATMUL", "uint8"), ("BATCH_MATMUL", "int16"), ("DEPTHWISE_CONV_2D", "int16")}


@pytest.mark.parametrize(("name", "dtype"), sorted(set(product(RESCALING, CODES)) - OTHER_KERNELS))
def test_the_vanishing_scale_of_a_dead_tensor_shifts_as_on_x86(name, dtype):
    draw = Draw(dtype)
    check_all((RESCALING[name](draw, draw.result(scale=1.3 * 2.0**-bits)) for bits in range(30, 120, 7)), variants=())
