"""Operators on more axes than TensorFlow's kernels take."""

import numpy as np

from tests.support.cases import check, table
from tests.support.models import feed, given, op, random


def many(rank, **details):
    return feed(3, *[2] * (rank - 2), 3, **details)


def alternating(rank, **details):
    return random(*(size if axis % 2 else 1 for axis, size in enumerate(many(rank).shape)), **details)


def corners(rank):
    return given([[2, *[1] * (rank - 1)], [1, *[0] * (rank - 2), 1], [2, *[1] * (rank - 1)]])


def strided(begin, end, strides, **masks):
    return op("STRIDED_SLICE", many(9), begin, end, strides, table="StridedSliceOptions", **masks)


MARGINS = {"edge_padding_low": [1] * 7, "edge_padding_high": [0, 2, 0, 0, 0, 0, 1], "interior_padding": [0] * 7}


@table(
    [
        op("DYNAMIC_UPDATE_SLICE", many(7), feed(2, *[1] * 6), given([5, 1, 0, 1, -1, 1, 2])),
        op("DYNAMIC_UPDATE_SLICE", many(8, dtype="int8"), feed(*[1] * 8, dtype="int8"), [1] * 8),
        op("STABLEHLO_PAD", many(7), 1.5, **MARGINS),
        op("SLICE", many(9), [1, 0, 1, 0, 0, 1, 0, 0, 1], [-1, 2, 1, 1, -1, 1, 2, 1, 2]),
        strided([-1, 0, 1, 0, 0, 0, 0, 0, 0], [0, 2, 2, 2, 1, 2, 2, 2, 3], [-1, *[1] * 7, 2], end_mask=1),
        strided([1, 0, 0, -1, 1], [2, 0, 0, 0, 3], [1] * 5, shrink_axis_mask=9, new_axis_mask=2, ellipsis_mask=4),
        op("SELECT_V2", many(9, dtype="bool"), many(9), many(9)),
        op("CAST", many(9, low=-300, high=300), out="uint8"),
        op("WHERE", many(9, dtype="bool"), out="int64"),
        op("GATHER_ND", many(9), corners(8)),
        op("SCATTER_ND", corners(8), feed(3, 3), list(many(9).shape), out="float32"),
        op("PRELU", many(7), alternating(7)),
        op("POW", np.abs(alternating(7).data), many(7)),
        op("POW", alternating(7, low=0.5).but(role="input"), random(*many(7).shape)),
    ]
)
def test_high_ranks(case):
    check(case, variants=("dynamic", "fed"))
