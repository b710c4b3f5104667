import pytest

from tests.support.cases import refusal
from tests.support.codes import CODES, Draw, check_all
from tests.support.models import op

SIGNED = ("int8", "int16")


@pytest.mark.parametrize("dtype", CODES)
@pytest.mark.parametrize("name", ["LOGISTIC", "TANH"])
def test_sigmoids(name, dtype):
    draw = Draw(dtype)
    fixed = {"scale": 2**-15} if dtype == "int16" else {"scale": 1 / 256} if name == "LOGISTIC" else {}
    inputs = [draw.every_code((1, 80)) for _ in range(6)]
    inputs += [draw.every_code(scale=scale) for scale in (2**-13, 2**-12, 2**-12 * 1.0003, 2**-11, 1.7)]
    check_all(op(name, x, out=draw.result((1, 3), **fixed)) for x in inputs)


@pytest.mark.parametrize(
    ("name", "dtype", "options"),
    [
        ("ELU", "int8", {}),
        *(("GELU", dtype, {"approximate": flag}) for dtype in CODES for flag in (False, True)),
        *((name, dtype, {}) for name in ("EXP", "LOG") for dtype in SIGNED),
    ],
)
def test_tables(name, dtype, options):
    draw = Draw(dtype)
    inputs = [draw.every_code(span) for span in [(0.5, 30)] * 9 + [(50, 400)] * 3]
    check_all(op(name, x, out=draw.result(), **options) for x in inputs)


@pytest.mark.parametrize("dtype", SIGNED)
@pytest.mark.parametrize("name", ["SQRT", "RSQRT"])
def test_roots(name, dtype):
    draw = Draw(dtype)
    inputs = [draw.every_code((0.01, 900)) for _ in range(12)]
    check_all(op(name, x.but(data=x.data.clip(x.zero_point)), out=draw.result((0.1, 90))) for x in inputs)


def test_the_rsqrt_multiplier_is_computed_in_float64():
    draw = Draw("int8")
    x = draw.every_code(scale=0.0429789200425148, zero_point=-128)
    check_all([op("RSQRT", x, out=draw.result(scale=0.006041107699275017, zero_point=-128))])


def test_what_litert_has_no_kernel_for_is_refused():
    assert "--quantization float" in refusal(op("SIN", Draw("int8").feed(3)))
    assert "--quantization float" in refusal(op("EXP", Draw("uint8").feed(3)))
    assert "1/32768" in refusal(op("TANH", Draw("int16").feed(3)))
