import pytest

from tests.support.cases import check, refusal, table
from tests.support.models import feed, op, variable
from tests.support.recurrent import BATCH, WIDTH, floats, hybrid, sequence, unsigned, with_states
from tflite2tf.errors import ShapeError


def layer(weights, units=5):
    return [weights(units, WIDTH), weights(units, units), floats(units), variable(BATCH, units)]


def rnn(weights, activation, **options):
    if "time_major" in options:
        name, x = "UNIDIRECTIONAL_SEQUENCE_RNN", sequence(options["time_major"])
    else:
        name, x = "RNN", feed(BATCH, WIDTH)
    return op(name, x, *layer(weights), fused_activation_function=activation, **options)


def bidirectional(weights, *, time_major, aux=0, linked=False, merge_outputs=False, **options):
    return op(
        "BIDIRECTIONAL_SEQUENCE_RNN",
        sequence(time_major),
        *layer(weights),
        *layer(weights, 6),
        sequence(time_major, aux or WIDTH) if aux or linked else None,
        *([weights(5, aux), weights(6, aux)] if aux else [None, None]),
        out=1 if merge_outputs else 2,
        fused_activation_function="RELU_N1_TO_1" if weights is floats else "RELU",
        time_major=time_major,
        merge_outputs=merge_outputs,
        **options,
    )


@table(
    [
        *(rnn(floats, activation) for activation in ("NONE", "RELU", "RELU6", "TANH", "SIGN_BIT")),
        rnn(unsigned, "TANH"),
        rnn(hybrid, "RELU", asymmetric_quantize_inputs=True),
        rnn(floats, "TANH", time_major=True),
        rnn(hybrid, "NONE", time_major=False),
        bidirectional(floats, time_major=True, aux=WIDTH, merge_outputs=True),
        bidirectional(floats, time_major=False, aux=2, merge_outputs=True),
        bidirectional(floats, time_major=True, linked=True),
        bidirectional(floats, time_major=False, linked=True),
        bidirectional(hybrid, time_major=False, aux=WIDTH, asymmetric_quantize_inputs=True),
    ]
)
def test_rnn(case):
    check(with_states(case), calls=3, variants=())


@table([rnn(floats, "TANH", time_major=False), bidirectional(hybrid, time_major=True)])
def test_dynamic_sizes(case):
    check(case, calls=2, variants=("dynamic",))


@table([bidirectional(floats, time_major=True, aux=2), bidirectional(hybrid, time_major=False, aux=2)])
def test_an_auxiliary_input_that_litert_misreads(case):
    assert "auxiliary input of another width" in refusal(case)


@pytest.mark.parametrize("index", range(4))
def test_an_operand_of_the_wrong_shape(index):
    operands = layer(floats)
    operands[index] = floats(*operands[index].shape[:-1], 9)
    with pytest.raises(ShapeError):
        refusal(op("RNN", feed(BATCH, WIDTH), *operands))
