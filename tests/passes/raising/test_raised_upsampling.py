import numpy as np
import pytest

from tests.support.layer_cases import conv, joined, raised_nodes, reshape, size
from tests.support.models import feed, op, random
from tests.support.raising import raised_operators

COPYING = {
    "TILE": lambda x: op("TILE", reshape(x, 2, 5, 1, 4), [1, 1, 3, 1]),
    "CONCATENATION": lambda x: op("CONCATENATION", *[op("EXPAND_DIMS", x, 2)] * 3, axis=2),
    "PACK": lambda x: op("PACK", x, x, x, values_count=3, axis=2),
    "BROADCAST_TO": lambda x: op("BROADCAST_TO", op("EXPAND_DIMS", x, 2), [2, 5, 3, 4]),
    "MUL": lambda x: op("MUL", op("EXPAND_DIMS", x, 2), np.ones((2, 5, 3, 4), np.float32)),
}


@pytest.mark.parametrize("name", COPYING)
def test_repeated_steps(name):
    assert raised_operators(reshape(COPYING[name](feed(2, 5, 4)), 2, 15, 4)) == ["UpSampling1D"]


@pytest.mark.parametrize(("order", "expected"), [("001122", ["UpSampling1D"]), ("012012", ["SPLIT", "CONCATENATION"])])
def test_steps_that_are_split_and_joined(order, expected):
    steps = op("SPLIT", 1, feed(2, 3, 4), out=3, num_splits=3)
    assert raised_operators(op("CONCATENATION", *(steps[int(i)] for i in order), axis=1)) == expected


def test_rows_and_columns_with_one_reshape_between():
    rows = op("TILE", reshape(feed(1, 3, 4, 2), 1, 3, 1, 4, 2), [1, 1, 2, 1, 1])
    case = reshape(op("TILE", reshape(rows, 1, 6, 4, 1, 2), [1, 1, 1, 3, 1]), 1, 6, 12, 2)
    assert raised_operators(case) == ["UpSampling2D"]
    assert raised_nodes(case)[0].options == ((2, 3), "nearest")


@pytest.mark.parametrize(
    "copies",
    [
        op("TILE", reshape(feed(2, 5, 4), 2, 1, 5, 4), [1, 3, 1, 1]),  # the whole sequence, three times
        op("TILE", reshape(feed(2, 5, 4), 2, 5, 4, 1), [1, 1, 1, 3]),  # the channels
        op("PACK", x := feed(2, 5, 4), x, feed(2, 5, 4), values_count=3, axis=2),
        op("MUL", feed(2, 5, 1, 4), random(3, 4)),
    ],
)
def test_other_copies_stay(copies):
    assert "UpSampling1D" not in raised_operators(reshape(copies, 2, 15, 4))


@pytest.mark.parametrize(
    ("name", "target", "options", "is_raised"),
    [
        ("RESIZE_NEAREST_NEIGHBOR", [6, 12], {}, True),
        ("RESIZE_NEAREST_NEIGHBOR", [6, 12], {"half_pixel_centers": True}, True),
        ("RESIZE_NEAREST_NEIGHBOR", [6, 8], {"align_corners": True}, True),
        ("RESIZE_NEAREST_NEIGHBOR", [12, 16], {"align_corners": True}, False),
        ("RESIZE_NEAREST_NEIGHBOR", [123, 4], {}, False),  # in float32, 41 times 1/41 is less than 1
        ("RESIZE_NEAREST_NEIGHBOR", [6, 10], {}, False),
        ("RESIZE_BILINEAR", [6, 12], {"half_pixel_centers": True}, True),
        ("RESIZE_BILINEAR", [6, 12], {"align_corners": True}, False),
        ("RESIZE_BILINEAR", [6, 12], {}, False),
    ],
)
def test_resize(name, target, options, is_raised):
    case = op(name, feed(2, 3, 4, 2), target, **{"align_corners": False} | options)
    assert raised_operators(case) == ["UpSampling2D" if is_raised else name]


@pytest.mark.parametrize(("axes", "is_raised"), [((1, 2), True), ((2, 1), False)])
def test_a_size_that_is_computed(axes, is_raised):
    x = conv(feed(1, 4, 5, 2, dynamic=(1, 2)), 3, 2, 2, 2)
    target = op("MUL", joined(*(size(x, axis) for axis in axes)), [2, 3])
    found = raised_operators(op("RESIZE_BILINEAR", x, target, half_pixel_centers=True))
    assert found == ["CONV_2D", "UpSampling2D"] if is_raised else found[-1] == "RESIZE_BILINEAR"


def test_a_repeat_whose_reshape_was_merged_with_that_of_a_dense_layer():
    rows = reshape(COPYING["TILE"](feed(2, 5, 4)), 30, 4)
    case = reshape(op("FULLY_CONNECTED", rows, random(3, 4), None), 2, 15, 3)
    assert raised_operators(case) == ["UpSampling1D", "FULLY_CONNECTED"]
