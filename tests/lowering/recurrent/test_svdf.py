import pytest

from tests.support.cases import check, refusal, table
from tests.support.models import feed, op, random, result, variable
from tests.support.recurrent import floats, hybrid, unsigned, with_states
from tflite2tf.errors import ShapeError


def svdf(weights, bias, rank, memory=4, **options):
    state = variable(2, 6 * memory)
    return op("SVDF", feed(2, 5), weights(6, 5), weights(6, memory), bias, state, rank=rank, **options)


def integer_svdf(bias, rank, *, state_scale=2e-4, scale=0.05, wide="int16", activation="RELU"):
    return op(
        "SVDF",
        feed(2, 5, dtype="int8", scale=0.02, zero_point=-7),
        random(6, 5, dtype="int8", scale=0.007),
        random(6, 4, dtype=wide, scale=3e-5),
        bias,
        variable(2, 24, dtype=wide, scale=state_scale),
        out=result("int8", scale=scale, zero_point=11),
        rank=rank,
        fused_activation_function=activation,
    )


@table(
    [
        svdf(floats, floats(6), 1),
        svdf(floats, None, 3, fused_activation_function="TANH"),
        svdf(floats, floats(3), 2, memory=1, fused_activation_function="RELU"),
        svdf(hybrid, floats(3), 2, asymmetric_quantize_inputs=True),
        svdf(unsigned, None, 1, fused_activation_function="RELU6"),
        integer_svdf(random(3, dtype="int32", low=-(10**8), high=10**8, scale=6e-9), 2),
        integer_svdf(None, 3, state_scale=2e-5, scale=0.011),  # the state saturates, and the sums wrap
    ]
)
def test_svdf(case):
    check(with_states(case), calls=6, variants=("dynamic",))


def test_refusals():
    assert "fused_activation_function NONE" in refusal(integer_svdf(None, 1, activation="NONE"))
    assert "as int8, where the kernel takes int16" in refusal(integer_svdf(None, 1, wide="int8"))


@table([svdf(floats, None, 0), svdf(floats, None, 4), svdf(floats, floats(6), 2), svdf(floats, None, 1, memory=0)])
def test_operands_that_do_not_fit(case):
    with pytest.raises(ShapeError):
        refusal(case)
