import numpy as np

from tests.support.cases import check, table
from tests.support.models import constant, feed, given, op, random


def stablehlo_pad(x, low, high, gaps):
    return op(
        "STABLEHLO_PAD", x, feed(dtype=x.dtype), edge_padding_low=low, edge_padding_high=high, interior_padding=gaps
    )


@table(
    [
        op("PAD", feed(2, 3, 4), [[0, 1], [2, 0], [1, 3]]),
        op("PAD", feed(2, 3, dtype="int32"), constant([[0, 1], [2, 0]], "int64")),
        op("PADV2", feed(2, 3), [[1, 0], [2, 1]], 1.5),
        op("PADV2", feed(2, 3), [[1, 0], [2, 1]], [-np.inf]),
        *(op("MIRROR_PAD", feed(3, 4), [[2, 1], [0, 3]], mode=mode) for mode in ("REFLECT", "SYMMETRIC")),
        op("MIRROR_PAD", feed(2, 3, dtype="int32"), [[2, 2], [3, 1]], mode="SYMMETRIC"),
        op("DILATE", feed(2, 3, 4), [3, 1, 2], 1.5),
        op("DILATE", feed(3, 1, dtype="int8", scale=0.1), given([2, 5]), feed(dtype="int8", scale=0.1)),
        stablehlo_pad(feed(2, 3), [1, 0], [2, 3], [0, 0]),
        stablehlo_pad(feed(4, 3, 5, dtype="uint16"), [-3, 2, 0], [1, -1, -2], [1, 2, 0]),
        stablehlo_pad(feed(3, dtype="bool"), [-5], [4], [0]),
        stablehlo_pad(feed(0, 2), [1, 0], [1, 1], [3, 1]),
    ]
)
def test_padding(case):
    check(case)


def _conv(x, channels):
    return op("CONV_2D", x, random(5, 1, 1, channels), random(5), padding="VALID", stride_h=1, stride_w=1)


def _padded(batch=0, height=0, channels=0):
    return op("PAD", op("TANH", feed(1, 4, 6, 3)), [[0, batch], [height, 0], [0, 0], [0, channels]])


@table(
    [
        op("RELU", op("ADD", _padded(channels=2), _conv(feed(1, 4, 6, 3), 3), table="AddOptions")),
        op("ADD", _conv(feed(1, 5, 6, 3), 3), _padded(height=1, channels=2), table="AddOptions"),
        _conv(_padded(channels=2), 5),
        _conv(_padded(batch=1, height=1), 3),
        _conv(_padded(height=2), 3),
    ]
)
def test_padding_beside_a_convolution_survives_fusion(case):
    check(case, variants=[])


@table(
    [
        op(name, x, constant([[1, 0], [0, 1]], dtype), *fill)
        for dtype in ("int8", "int16", "bool")
        for name, x, fill in [
            ("PAD", feed(2, 3), []),
            ("PADV2", feed(2, 3), [1.5]),
            ("PAD", feed(2, 3, dtype="int8").quantized(0.1, 5), []),
        ]
    ]
)
def test_narrow_paddings(case):
    check(case)
