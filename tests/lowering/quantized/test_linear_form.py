import pytest

from tests.support.codes import EIGHT_BIT, Draw, check_all
from tests.support.models import build, given, op
from tests.support.runtimes import op_types


def every_pair(draw, x_details=None, y_details=None):
    x, y = draw.every_code(**x_details or {}), draw.every_code(**y_details or {})
    return given(x.data[:, None], x.dtype, scale=x.scale, zero_point=x.zero_point), y


@pytest.mark.parametrize("dtype", EIGHT_BIT)
@pytest.mark.parametrize("name", ["ADD", "SUB"])
def test_every_pair_of_codes(name, dtype):
    draw = Draw(dtype)
    cases = [
        op(name, *every_pair(draw), out=draw.result(span), fused_activation_function=activation)
        for activation in ("NONE", "RELU", "RELU6")
        for span in [(0.01, 0.1), (1, 30), (1, 30), (100, 1000)]
    ]
    check_all(cases)
    assert sum("RightShift" not in op_types(build(case).data) for case in cases) > len(cases) / 2


def test_ties_that_round_away_from_zero_keep_the_integer_steps():
    draw = Draw("int8")
    details = {"scale": 1 / 16, "zero_point": 3}
    case = op("ADD", *every_pair(draw, details, details), out=draw.result(scale=1 / 8, zero_point=-5))
    check_all([case])
    assert "RightShift" in op_types(build(case).data)
