from tests.support.cases import check, table
from tests.support.models import constant, feed, op, result


@table(
    [
        op("RESHAPE", feed(2, 3, 4), [4, -1]),
        op("RESHAPE", feed(2, 3, 4), new_shape=[6, 4]),
        op("RESHAPE", feed(2, 3, 4), [8, 3], new_shape=[6, 4]),  # a vector wins over the options
        op("RESHAPE", feed(2, 3, 4), [[8, 3]], new_shape=[6, 4]),  # a matrix does not
        op("RESHAPE", feed(2, 3, 4), constant([8, 3], "int64"), new_shape=[6, 4]),
        op("RESHAPE", feed(1, 1), new_shape=[0]),
        op("RESHAPE", feed(0, 4), [2, -1, 2]),
        op("RESHAPE", feed(2, 3, dtype="string"), [3, 2]),
        op("SQUEEZE", feed(1, 3, 1, 2), table="SqueezeOptions"),
        op("SQUEEZE", feed(1, 3, 1, 2, dtype="int64"), squeeze_dims=[-2]),
        *(op("EXPAND_DIMS", feed(2, 3), axis) for axis in (0, -1, [1])),
        op("TRANSPOSE", feed(2, 3, 4), [2, 0, 1]),
        op("TRANSPOSE", feed(2, 3, 4, 1, 5, 2, dtype="int32"), [-1, 0, 4, -3, 1, 2]),
        op("REVERSE_V2", feed(2, 3, 4), [1]),
        op("REVERSE_V2", feed(2, 3, 4, dtype="int16"), [-1, 1]),
        op("TILE", feed(2, 3), [3, 2]),
        op("TILE", feed(2, 1, dtype="string"), constant([1, 3], "int64")),
        op("BROADCAST_TO", feed(3, 1), [2, 3, 4]),
        op("BROADCAST_TO", feed(2, 1, 3, 1, 2, 1, dtype="int32"), [2, 2, 3, 2, 2, 3]),
        *(
            op("SPACE_TO_DEPTH", feed(2, 4, 6, 3, dtype=t), block_size=2)
            for t in ("float32", "uint8", "int32", "int64")
        ),
        op("SPACE_TO_DEPTH", feed(1, 2, 3, 4), block_size=1),
        op("DEPTH_TO_SPACE", feed(2, 2, 3, 18), block_size=3),
        op("SPACE_TO_BATCH_ND", feed(2, 5, 4, 3), [2, 3], [[1, 0], [0, 2]]),
        op("SPACE_TO_BATCH_ND", feed(2, 5, 3), [2], [[2, 1]]),
        op("BATCH_TO_SPACE_ND", feed(12, 3, 2, 3), [2, 3], [[1, 0], [0, 2]]),
        op("BATCH_TO_SPACE_ND", feed(4, 3, 5), [2], [[0, 1]]),
        op("REVERSE_SEQUENCE", feed(3, 2, 5), [4, 0, 5], seq_dim=2, batch_dim=0),
        op("REVERSE_SEQUENCE", feed(4, 3, 2, dtype="int16"), constant([3, -1, 2], "int64"), seq_dim=0, batch_dim=1),
    ]
)
def test_layout(case):
    check(case)


@table([op("RESHAPE", feed(2, 3), result("int32", shape), new_shape=[3, -1]) for shape in [(), (1, 2)]])
def test_a_shape_operand_without_data_is_not_read(case):
    assert next(iter(check(case)[0].values())).shape == (3, 2)
