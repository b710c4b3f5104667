from tests.support.cases import check, table
from tests.support.models import feed, op, random


@table(
    [
        op("CONCATENATION", feed(2, 3), feed(2, 1), random(2, 4), axis=-1),
        op("CONCATENATION", feed(2, 3, dtype="int64"), feed(0, 3, dtype="int64"), axis=0),
        op("CONCATENATION", feed(2, dtype="bool"), feed(3, dtype="bool"), axis=0),
        op("CONCATENATION", feed(2, 3), axis=1),
        op("NEG", op("CONCATENATION", random(), random(), axis=0)),
        *(op("PACK", feed(2, 4), feed(2, 4), random(2, 4), values_count=3, axis=axis) for axis in (0, 1, -1)),
        op("PACK", feed(dtype="int32"), values_count=1),
        op("UNPACK", feed(2, 3, 4), out=3, num=3, axis=-2),
        op("UNPACK", feed(2, dtype="int32"), out=2, num=2),
        op("SPLIT", -1, feed(2, 6), out=3, num_splits=3),
        op("SPLIT", [0], feed(4, 3, dtype="int32"), out=2, num_splits=2),
        op("SPLIT_V", feed(2, 7), [2, -1, 1], 1, out=3, num_splits=3),
        op("SPLIT_V", feed(5, 2), [5, 0], [-2], out=2, num_splits=2),
    ]
)
def test_joining(case):
    check(case)
