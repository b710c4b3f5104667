import pytest

from tests.support.cases import refusal
from tests.support.codes import CODES, Draw, check_all
from tests.support.models import op

AXES = [([1, 2], True), ([1, 2], False), ([-1], False), ([0, 3, 0], True), ([0, 1, 2, 3], False), ([0], True)]


@pytest.mark.parametrize("dtype", CODES)
@pytest.mark.parametrize("name", ["MEAN", "SUM"])
def test_sums(name, dtype):
    draw = Draw(dtype)
    outs = [None, draw.result((0.2, 3)), draw.result((50, 900))]
    cases = [op(name, draw.feed(2, 7, 4, 33), axes, out=out, keep_dims=keep) for axes, keep in AXES for out in outs]
    check_all(cases, variants=("dynamic", "fed"))


@pytest.mark.parametrize("dtype", CODES)
def test_mean_of_nothing(dtype):
    check_all([op("MEAN", Draw(dtype).feed(3, 0), [1])])


@pytest.mark.parametrize("dtype", CODES)
def test_extremes(dtype):
    check_all(op(name, Draw(dtype).feed(3, 4, 5), [0, 2]) for name in ("REDUCE_MAX", "REDUCE_MIN"))


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_products(dtype):
    draw = Draw(dtype)
    cases = [
        op(
            "REDUCE_PROD",
            draw.feed(40, 2, 3, 1, span=(2, 4), dynamic=(0,)),
            axes,
            out=draw.result((1, 9)),
            keep_dims=keep,
        )
        for axes, keep in [([1], False), ([2, 1], True), ([-1], False), ([2], True)]
    ]
    check_all(cases, variants=())


def test_a_product_of_a_dynamic_number_of_factors_is_refused():
    assert "number of factors" in refusal(op("REDUCE_PROD", Draw("int8").feed(2, 3, dynamic=(1,)), [1]))
