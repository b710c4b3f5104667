from tests.support.cases import check, table
from tests.support.models import feed, op


@table(
    [
        op(
            name,
            feed(2, 7, 8, 3),
            padding=padding,
            stride_h=strides[0],
            stride_w=strides[1],
            filter_height=size[0],
            filter_width=size[1],
            fused_activation_function=activation,
        )
        for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D")
        for padding, strides, size, activation in [
            ("SAME", (1, 1), (3, 2), "NONE"),
            ("SAME", (2, 3), (4, 5), "RELU_N1_TO_1"),
            ("SAME", (3, 4), (2, 1), "NONE"),
            ("SAME", (2, 2), (9, 11), "NONE"),
            ("VALID", (2, 1), (3, 2), "RELU"),
            ("VALID", (1, 1), (7, 8), "NONE"),
        ]
    ]
)
def test_pooling(case):
    check(case)
