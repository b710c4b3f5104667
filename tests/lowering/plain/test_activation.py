import numpy as np

from tests.support.cases import check, refusal, table
from tests.support.models import feed, given, op, random

WIDE = {"low": -8, "high": 8}


@table(
    [
        *(
            op(name, feed(2, 3, 5, **WIDE))
            for name in [
                "RELU",
                "RELU6",
                "RELU_N1_TO_1",
                "RELU_0_TO_1",
                "LOGISTIC",
                "TANH",
                "ELU",
                "HARD_SWISH",
                "LOG_SOFTMAX",
            ]
        ),
        *(op("LEAKY_RELU", feed(2, 5), alpha=alpha) for alpha in (0.2, 1.7, -0.5, 0.0)),
        *(op("GELU", feed(3, 7, low=-4, high=4), approximate=flag) for flag in (False, True)),
        op("PRELU", feed(1, 2, 3, 4), random(1, 1, 4)),
        op("PRELU", feed(2, 3, 4), random(2, 3, 4)),
        *(op("SOFTMAX", feed(2, 3, 5), beta=beta) for beta in (1.0, 0.3, 4.0)),
        op("SOFTMAX", feed(7), beta=1.0),
        op("SOFTMAX", feed(2, 5), table="SoftmaxOptions"),  # beta defaults to 0
        op("L2_NORMALIZATION", feed(2, 3, 5), table="L2NormOptions"),
        op("L2_NORMALIZATION", given(np.float32([[3e-8, -4e-8, 1e-7], [0, 0, 0]])), table="L2NormOptions"),
        *(op("SOFTMAX", feed(2, 3, 1, 2, 2, 3), beta=beta) for beta in (1.0, -2.0)),
        op("SOFTMAX", given([[-np.inf, 0, 1], [-3e38, -3e38, -3e38]]), beta=2.0),
    ]
)
def test_activation(case):
    check(case)


@table(
    [
        op("LOCAL_RESPONSE_NORMALIZATION", feed(1, 2, 3, 7), radius=2, bias=1.5, alpha=0.3, beta=0.75),
        op("LOCAL_RESPONSE_NORMALIZATION", feed(2, 2, 3, 4), radius=9, bias=0.5, alpha=1.0, beta=0.5),
    ]
)
def test_local_response_normalization_has_a_whole_window(case):
    check(case, resolver="BUILTIN_WITHOUT_DEFAULT_DELEGATES")


def test_an_activation_outside_the_schema_is_refused_by_name():
    assert "ADD: fused_activation_function 9" in refusal(op("ADD", feed(2), feed(2), fused_activation_function=9))
