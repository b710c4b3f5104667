import numpy as np
import pytest

from tests.support.cases import refusal
from tests.support.codes import EIGHT_BIT, Draw, check_all
from tests.support.models import build, op, result
from tests.support.runtimes import calls_of, run_graph_def
from tflite2tf.ir import DType

SHAPES = [(900, 2), (2, 90, 11), (40, 300), (7,), (5, 1)]
SPANS = [(0.1, 1), (2, 30), (40, 900)]


@pytest.mark.parametrize(
    ("source", "target"),
    [("uint8", "uint8"), ("int8", "int8"), ("uint8", "int16"), ("int8", "int16"), ("int16", "int16")],
)
def test_softmax(source, target):
    draw, codes = Draw(source), DType(target)
    out = result(target, scale=2.0**-codes.bits, zero_point=codes.limits[0])
    out = result(target, scale=2**-15) if source == "int16" else out
    cases = [draw.feed(*shape, span=span) for shape, span in zip(SHAPES * 2, SPANS * 3)]
    check_all(op("SOFTMAX", x, out=out, beta=[1.0, 0.3][row % 2]) for row, x in enumerate(cases))


@pytest.mark.parametrize("dtype", EIGHT_BIT)
def test_log_softmax(dtype):
    draw, out = Draw(dtype), result(dtype, scale=1 / 16, zero_point=DType(dtype).limits[1])
    check_all(
        op("LOG_SOFTMAX", draw.feed(*shape, span=span), out=out)
        for shape, span in zip(SHAPES, [*SPANS[::-1], SPANS[0]])
    )


@pytest.mark.parametrize("dtype", EIGHT_BIT)
def test_l2_normalization(dtype):
    draw, out = Draw(dtype), result(dtype, scale=1 / 128, zero_point=128 if dtype == "uint8" else 0)
    near_zero = draw.feed(200, 3, low=8, high=12, zero_point=10)
    long_row = draw.feed(2, 20000, low=120, high=127, zero_point=0 if dtype == "uint8" else -128)
    assert np.any((near_zero.data == 10).all(1))
    check_all(op("L2_NORMALIZATION", x, out=out) for x in [near_zero, long_row, *(draw.feed(*s) for s in SHAPES[:3])])


def test_a_beta_of_zero_is_refused():
    assert "beta 0" in refusal(op("SOFTMAX", Draw("int8").feed(3), out=result("int8", scale=1 / 256, zero_point=-128)))


def test_the_int16_softmax_multiplier_is_computed_in_float64():
    draw, out = Draw("int16"), result("int16", scale=2**-15)
    check_all((op("SOFTMAX", draw.feed(20000, 2, span=(3, 12)), out=out, beta=0.7) for _ in range(4)), variants=())


def test_a_flat_row_on_which_litert_aborts_rounds_to_zero():
    x = Draw("int8").feed(1, 1001, low=5, high=5)
    built = build(op("SOFTMAX", x, out=result("int8", scale=1 / 256, zero_point=-128), beta=1.0))
    [got] = run_graph_def(built.data, calls_of(built))
    assert (got["t1"] == -128).all()


@pytest.mark.parametrize("name", ["SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION"])
def test_another_output_range_is_refused(name):
    assert "an output other than" in refusal(op(name, Draw("int8").feed(3)))
