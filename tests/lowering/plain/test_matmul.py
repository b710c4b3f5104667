from tests.support.cases import check, table
from tests.support.models import feed, op, random


def fully_connected(x, *others, **options):
    return op("FULLY_CONNECTED", x, *others, table="FullyConnectedOptions", **options)


@table(
    [
        *(
            fully_connected(feed(3, 5), random(4, 5), random(4), fused_activation_function=activation)
            for activation in ("NONE", "RELU", "RELU6", "RELU_N1_TO_1")
        ),
        fully_connected(feed(3, 5), random(4, 5), None),
        fully_connected(feed(5), random(4, 5)),
        fully_connected(feed(2, 3, 5), random(4, 5), random(4)),
        fully_connected(feed(4, 3, 2), random(5, 8), random(5)),  # rows that cut across the axes
        fully_connected(feed(2, 3, 5), random(4, 5), random(4), keep_num_dims=True),
        fully_connected(feed(5), random(4, 5), random(1, 4), keep_num_dims=True),
        fully_connected(feed(3, 5), feed(4, 5), feed(4)),
        op("BATCH_MATMUL", feed(2, 3, 4), feed(2, 4, 5), adj_x=False),
        op("BATCH_MATMUL", feed(2, 1, 4, 3), feed(6, 4, 5), adj_x=True),
        op("BATCH_MATMUL", feed(2, 3, 4), random(5, 4), adj_y=True),
        op("BATCH_MATMUL", feed(4, 3), feed(2, 1, 3, 5, 4), adj_x=True, adj_y=True),
    ]
)
def test_matmul(case):
    check(case)
