import numpy as np
import pytest

from tests.support.cases import check, refusal
from tests.support.codes import CODES, EIGHT_BIT, Draw, check_all
from tests.support.models import constant, op, result

ACTIVATIONS = ["NONE", "RELU", "RELU6", "RELU_N1_TO_1", "TANH"]
SHAPES = [((97, 1), (1, 89)), ((3, 41, 7), (3, 41, 7)), ((2, 5, 3, 17), (17,)), ((), (301,))]
COMPARISONS = ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]


def without_zero(tensor):
    other = tensor.zero_point + (1 if tensor.zero_point < 100 else -1)
    return tensor.but(data=np.where(tensor.data == tensor.zero_point, other, tensor.data).astype(tensor.data.dtype))


@pytest.mark.parametrize("dtype", CODES)
@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL", "DIV"])
def test_arithmetic(name, dtype):
    draw = Draw(dtype)

    def case(row):
        x, y = (draw.feed(*shape) for shape in SHAPES[row % 4])
        y = without_zero(y) if name == "DIV" else y
        x, y = (t.but(role="constant") if row >= 8 and t.data.size < 20 else t for t in (x, y))
        return op(name, x, y, out=draw.result(), fused_activation_function=ACTIVATIONS[row % 5])

    check_all(map(case, range(12)))


@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL"])
def test_ties(name):
    draw = Draw("int8")
    x, y = draw.feed(200, 1, scale=1 / 16), draw.feed(1, 150, scale=1 / 64)
    check_all(op(name, x, y, out=draw.result(scale=scale)) for scale in (1 / 32, 1 / 8, 3 / 16))


@pytest.mark.parametrize("name", ["ADD", "SUB"])
def test_powers_of_two(name):
    draw = Draw("int16")
    check_all(
        op(
            name,
            draw.feed(7, 90, scale=2.0**a),
            draw.feed(7, 90, scale=2.0**b),
            out=draw.result(scale=2.0**-12),
            **options,
        )
        for a, b in [(-12, -12), (-12, -15), (-13, -12), (-12, -13.5)]
        for options in ({"pot_scale_int16": True}, {"pot_scale_int16": False, "fused_activation_function": "RELU6"}, {})
    )


@pytest.mark.parametrize("dtype", EIGHT_BIT)
def test_product_of_int16_as_8_bits(dtype):
    draw = Draw("int16")
    out = result(dtype, scale=1 / 128, zero_point=128 if dtype == "uint8" else 0)
    check(op("MUL", draw.feed(9, 70), draw.feed(9, 70), out=out))


def test_squared_difference():
    draw = Draw("int8")
    check_all(op("SQUARED_DIFFERENCE", draw.feed(*a), draw.feed(*b), out=draw.result((5, 500))) for a, b in SHAPES * 2)


@pytest.mark.parametrize("dtype", EIGHT_BIT)
def test_comparisons(dtype):
    draw = Draw(dtype)
    spans = [(0.1, 0.5), (5, 20), (300, 900)]
    check_all(op(name, draw.feed(99, 1, span=s), draw.feed(80, span=s)) for name in COMPARISONS for s in spans)


def test_comparisons_of_int16():
    draw = Draw("int16")
    x, y = draw.feed(99, 1, low=-300, high=300), draw.feed(80, low=-300, high=300)
    check_all(op(name, x, y) for name in COMPARISONS)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_operators_that_take_codes_for_integers(dtype):
    draw = Draw(dtype)
    x, y = draw.feed(9, 40), draw.feed(40, low=1, high=7)
    cases = [op(name, x, y, out=draw.result()) for name in ("FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR", "RIGHT_SHIFT")]
    check_all([*cases, op("NEG", draw.every_code(), out=draw.result())])


def test_a_single_number_keeps_its_rank():
    draw = Draw("int8")
    check(op("ADD", draw.feed(5), constant([[3]], "int8", scale=0.1), out=draw.result()))


def test_broadcasting_over_six_axes():
    draw = Draw("int8")
    check(op("ADD", draw.feed(2, 1, 3, 1, 2, 1), draw.feed(1, 3, 1, 2, 1, 4), out=draw.result()))


def test_scales_that_litert_aborts_on_are_refused():
    draw = Draw("int8")
    assert "--quantization float" in refusal(op("ADD", draw.feed(3), draw.feed(3), out=draw.result(scale=1e-12)))
    assert "scale 1" in refusal(op("LESS", draw.feed(3, scale=1.0), draw.feed(3)))
    assert "zero point is 5000" in refusal(op("ADD", draw.feed(3, zero_point=5000), draw.feed(3)))
