import numpy as np

from tests.support.cases import check, table
from tests.support.models import feed, given, op


@table(
    [
        op("UNIQUE", given([2.5, 0.0, 1.0, -0.0, 2.5]), out=["float32", "int32"], idx_out_type="int32"),
        op("UNIQUE", feed(20, dtype="int8", low=-3, high=3), out=["int8", "int64"], idx_out_type="int64"),
        op("BUCKETIZE", given([[-5, 0.5, 1], [np.nan, np.inf, 0]]), out="int32", boundaries=[0, 0.5, 0.5, 2]),
        op("BUCKETIZE", given([2**24 + 3, 7, -1], "int64"), out="int32", boundaries=[6.5, 2**24 + 4]),
        op("BUCKETIZE", given([0.1, 0.2], "float64"), out="int32", boundaries=[0.1]),
        op("SEGMENT_SUM", feed(5, 2, 3), [0, 0, 1, 2, 2]),
        op("SEGMENT_SUM", feed(3, dtype="int32"), given([0, 1, 1])),
        *(
            [
                op(f"UNSORTED_SEGMENT_{name}", feed(5, 2), given([3, 0, -1, 3, 0]), 5),
                op(f"UNSORTED_SEGMENT_{name}", feed(2, 3, 4, dtype="int32"), [[1, 0, 1], [3, 1, 1]], given([4])),
                op(f"UNSORTED_SEGMENT_{name}", given([np.nan, 1, 2, np.nan, np.inf, -np.inf]), [0, 0, 1, 1, 2, 3], 4),
            ]
            for name in ("SUM", "PROD", "MAX", "MIN")
        ),
    ]
)
def test_grouping(case):
    check(case)
