import pytest

from tests.support.codes import CODES, EIGHT_BIT, Draw, check_all
from tests.support.models import op

KERNELS = {"RELU": CODES, "RELU6": CODES, "RELU_N1_TO_1": EIGHT_BIT, "RELU_0_TO_1": EIGHT_BIT}
KERNELS |= {"ABS": ("int8", "int16"), "HARD_SWISH": EIGHT_BIT}


@pytest.mark.parametrize("dtype", CODES)
def test_every_code(dtype):
    draw = Draw(dtype)
    names = [name for name, types in KERNELS.items() if dtype in types]
    check_all(op(name, draw.every_code(), out=draw.result() if row else None) for name in names for row in range(8))


@pytest.mark.parametrize("dtype", EIGHT_BIT)
def test_hard_swish_of_narrow_and_wide_ranges(dtype):
    draw = Draw(dtype)
    spans = [(0.01, 0.1), (1, 6), (50, 500)] * 3
    check_all(op("HARD_SWISH", draw.every_code(span), out=draw.result(span)) for span in spans)


def test_the_hard_swish_multipliers_are_computed_in_float32():
    draw = Draw("int8")
    x = draw.every_code(scale=0.020587613806128502, zero_point=0)
    check_all([op("HARD_SWISH", x, out=draw.result(scale=0.016953958198428154, zero_point=-128))])


@pytest.mark.parametrize("dtype", CODES)
def test_leaky_relu(dtype):
    draw = Draw(dtype)
    alphas = [0.0, 0.01, 0.2, 0.5, 1.7, -0.3, -0.5]
    outs = [(alpha, out) for alpha in alphas for out in (None, draw.result())]
    check_all(op("LEAKY_RELU", draw.every_code(), out=out, alpha=alpha) for alpha, out in outs)


@pytest.mark.parametrize("dtype", CODES)
def test_prelu(dtype):
    draw, slopes = Draw(dtype), Draw("uint8" if dtype == "uint8" else "int8")
    shapes = [(1, 1, 17), (2, 30, 20, 17), (1,), (20, 1)] * 2
    alphas = [slopes.feed(*shape, span=(0.2, 3)).but(role="constant") for shape in shapes]
    check_all(op("PRELU", draw.feed(2, 30, 20, 17), alpha, out=draw.result()) for alpha in alphas)
