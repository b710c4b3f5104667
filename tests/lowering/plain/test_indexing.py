from tests.support.cases import check, table
from tests.support.models import feed, given, op, random


@table(
    [
        op("GATHER", random(70, 3), given([[4, 0], [69, 4]]), axis=0),
        op("GATHER", feed(2, 5, 3), 3, axis=-2),
        op("GATHER", feed(4, dtype="string"), given([3, 1, 1], "int64"), axis=0),
        op("GATHER", feed(5, 2, dtype="int32"), given([4, 0], "int16"), axis=0),
        *(op("GATHER", feed(2, 3, 5), given([[4, 0, 1], [2, 2, 3]]), axis=2, batch_dims=n) for n in (1, -1)),
        op("GATHER_ND", feed(3, 4, 5), given([[2, 1], [0, 3], [2, 2]])),
        op("GATHER_ND", feed(3, 4, dtype="string"), given([[[2, 1]], [[0, 3]]], "int64")),
        op("CAST", op("GATHER", random(3, 4, dtype="int4"), given([2, 0]), axis=0), out="float32"),
    ]
)
def test_indexing(case):
    check(case)
