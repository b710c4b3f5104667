from tests.support.cases import check, table
from tests.support.models import feed, op


@table(
    [
        *(op("RFFT2D", feed(2, 3, 6), lengths, out="complex64") for lengths in ([4, 8], [2, 4], [1, 16], [8, 2])),
        *(op(name, feed(2, 3, dtype="complex64"), out="float32") for name in ("REAL", "IMAG", "COMPLEX_ABS")),
        op("COMPLEX_ABS", feed(4, dtype="complex128"), out="float64"),
    ]
)
def test_spectral(case):
    check(case)
