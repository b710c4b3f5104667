import pytest

from tests.support.codes import CODES, Draw, check_all
from tests.support.models import op

WINDOWS = [
    # input, filter, strides, padding, activation
    ((2, 13, 11, 5), (2, 2), (2, 1), "VALID", "NONE"),
    ((1, 13, 11, 9), (3, 4), (1, 2), "SAME", "RELU"),
    ((3, 7, 6, 90), (7, 6), (1, 1), "VALID", "RELU6"),
    ((1, 5, 4, 33), (8, 7), (2, 3), "SAME", "RELU_N1_TO_1"),
    ((1, 70, 60, 7), (64, 32), (3, 5), "VALID", "NONE"),
    ((1, 70, 60, 7), (66, 50), (9, 5), "SAME", "NONE"),
]


@pytest.mark.parametrize("dtype", CODES)
@pytest.mark.parametrize("name", ["AVERAGE_POOL_2D", "MAX_POOL_2D"])
def test_pooling(name, dtype):
    draw = Draw(dtype)

    def case(shape, size, strides, padding, activation):
        options = {"filter_height": size[0], "filter_width": size[1], "stride_h": strides[0], "stride_w": strides[1]}
        return op(name, draw.feed(*shape), padding=padding, fused_activation_function=activation, **options)

    check_all(case(*row) for row in WINDOWS)
