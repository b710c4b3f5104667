from tests.support.cases import check, table
from tests.support.models import feed, given, op


@table(
    [
        *(op("SHAPE", feed(2, 3, 5), out=dtype, out_type=dtype) for dtype in ("int32", "int64")),
        op("RANK", feed(2, 3), out="int32"),
        op("ZEROS_LIKE", feed(2, 3, dtype="int64")),
        op("FILL", [2, 3], feed()),
        op("FILL", given([3, 1], "int64"), b"text"),
        op("FILL", op("SHAPE", feed(2, 3), out="int32", out_type="int32"), 7),
        op("RANGE", given(2), given(11), given(4)),
        op("RANGE", given(5), 0, -2),
        op("RANGE", given(0.5), 2.0, 0.4),
        op("BROADCAST_ARGS", given([2, 1, 3]), given([5, 1])),
        *(op("WHERE", feed(3, 4, dtype=dtype, low=0, high=1), out="int64") for dtype in ("bool", "int32", "float32")),
        op("RANGE", given(0.0), 100.0, 0.001),  # the steps' rounding errors add up to 0.04
        op("RANGE", given(3.0), 3.0, 0.5),
    ]
)
def test_generation(case):
    check(case)
