import numpy as np

from tests.support.cases import check, table
from tests.support.models import constant, feed, given, op

NO_AXES = constant(np.zeros(0, np.int32))
INF, NAN = np.inf, np.nan


@table(
    [
        *(
            op(name, feed(2, 3, 4), axes, keep_dims=keep)
            for name in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD")
            for axes, keep in [([0, 2], False), (-2, True), ([1, -2, 1], False), (NO_AXES, False)]
        ),
        *(
            op(name, feed(3, 4, dtype=dtype, low=-9, high=9), [1], keep_dims=False)
            for name in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_PROD")
            for dtype in ("int32", "int64")
        ),
        op("MEAN", feed(2, 3, 4, 5), [1, 2], keep_dims=True),
        op("SUM", feed(), [0], keep_dims=False),
        *(op(name, feed(5, 2, dtype="bool"), [1], keep_dims=True) for name in ("REDUCE_ANY", "REDUCE_ALL")),
        *(op("CUMSUM", feed(3, 4), -1, exclusive=e, reverse=r) for e in (False, True) for r in (False, True)),
        *(
            op(name, x, axis, out=dtype, output_type=dtype)
            for name in ("ARG_MAX", "ARG_MIN")
            for x, axis, dtype in [
                (feed(2, 3, 4), 1, "int64"),
                (feed(4, 9, dtype="int32", low=0, high=1), [-1], "int32"),  # ties go to the lowest index
                (given([[1, NAN, 3, 0], [NAN, 1, 3, 0]]), [1], "int32"),
            ]
        ),
        op("TOPK_V2", feed(2, 3, 7), 4, out=["float32", "int32"]),
        op("TOPK_V2", feed(3, 9, dtype="int32", low=0, high=2), given([5]), out=["int32", "int32"]),
        op("TOPK_V2", feed(2, 6), constant(2, "int16"), out=["float32", "int16"]),
        *(
            [
                op(name, given([[-INF, -INF], [INF, INF], [NAN, NAN], [NAN, 1], [1, NAN]]), [1], keep_dims=False),
                *(op(name, given(row), [0], keep_dims=False) for row in ([NAN, 1], [1, NAN], [-INF, NAN], [INF, INF])),
                op(name, feed(0), [0], keep_dims=True),
            ]
            for name in ("REDUCE_MAX", "REDUCE_MIN")
        ),
        *(op("MEAN", feed(2, 0, dtype=dtype), [1], keep_dims=False) for dtype in ("float32", "int32")),
        op("MEAN", given([[-7, 0], [7, 0], [2**31 - 1, 2**31 - 1]]), [1], keep_dims=False),  # truncates
        *(
            op("TOPK_V2", given([[NAN, -INF, 3, NAN, 3], [1, NAN, INF, 0, 2]]), k, out=["float32", "int32"])
            for k in (2, 5)
        ),
        op("ARG_MAX", feed(2, 1, 2, 3, 2, 1, 2, 2), [-5], out="int32", output_type="int32"),
    ]
)
def test_reduction(case):
    check(case)
