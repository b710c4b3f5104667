import numpy as np

from tests.support.cases import check, refusal, table
from tests.support.models import constant, feed, given, op, random, result

CODES = {"dtype": "int8", "scale": 0.1, "zero_point": 5}


@table(
    [
        op(
            "SPARSE_TO_DENSE",
            given([[2, 1], [0, 3], [2, 1]]),
            [3, 4],
            feed(3),
            0.5,
            out="float32",
            validate_indices=True,
        ),
        op("SPARSE_TO_DENSE", given([4, 1], "int64"), given([6]), feed(dtype="int32"), [-1], out="int32"),
        op("SPARSE_TO_DENSE", given(2), constant([4], "int64"), feed(1, **CODES), random(**CODES), out=result(**CODES)),
        op("SPARSE_TO_DENSE", given(np.zeros((0, 2), np.int32)), [2, 3], feed(0), 1.5, out="float32"),
        *(
            op("SCATTER_ND", given([[[3], [0]], [[3], [1]]]), feed(2, 2, 6, dtype=dtype), [5, 6], out=dtype)
            for dtype in ("float32", "int64", "uint8", "bool")
        ),
        op("SCATTER_ND", given([[1, 2], [0, 0]]), feed(2, **CODES), given([2, 3]), out=result(**CODES)),
        op("SCATTER_ND", given([1]), feed(3), [2, 3], out="float32"),
        op("SCATTER_ND", given(np.zeros((0, 1), np.int32)), feed(0, 3), [2, 3], out="float32"),
        *(op("ONE_HOT", given([[0, 3, -1], [4, 2, 1]]), 4, 2.5, -1.0, out="float32", axis=n) for n in (-1, 0, 1)),
        op("ONE_HOT", given([2**32 + 1, 2], "int64"), given([3]), [True], False, out="bool", axis=-1),
        op("ONE_HOT", given(1), 3, feed(**CODES), random(**CODES), out=result(**CODES), axis=0),
        op("MATRIX_DIAG", feed(2, 3)),
        op("MATRIX_DIAG", feed(4, **CODES)),
        op("MATRIX_SET_DIAG", feed(2, 3, 4), feed(2, 3)),
        op("MATRIX_SET_DIAG", feed(4, 2, dtype="int16"), random(2, dtype="int16")),
        op("SCATTER_ND", np.zeros((2, 0), np.int32), feed(2, 3), [3], out="float32"),
    ]
)
def test_scattering(case):
    check(case)


def test_a_diagonal_that_litert_would_copy_as_float32_is_refused():
    assert "no lowering for float64" in refusal(op("MATRIX_DIAG", feed(3, dtype="float64")))
