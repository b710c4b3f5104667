import struct

import numpy as np
import pytest

from tests.support.cases import check, refusal, table
from tests.support.custom import assert_differentiable, check_with_builtins
from tests.support.models import feed, given, op, random, result

SAME, VALID = 1, 2


def window(padding, strides, size, activation=0):
    return struct.pack("<8i", padding, *strides[::-1], *size[::-1], activation, -1, -1)


def transpose_conv(x, filter, bias, padding, strides, shape=()):
    options = struct.pack("<3i", padding, *strides[::-1])
    return op("Convolution2DTransposeBias", x, filter, bias, custom_options=options, out=result(shape=shape))


@table(
    [
        transpose_conv(feed(2, 4, 6, 3), random(5, 3, 2, 3), random(5), SAME, (2, 2), (2, 8, 12, 5)),
        transpose_conv(feed(1, 5, 4, 3), random(2, 3, 4, 3), random(2), SAME, (2, 3), (1, 10, 12, 2)),
        transpose_conv(feed(1, 3, 4, 2), random(4, 3, 2, 2), random(4), VALID, (2, 1), (1, 7, 5, 4)),
    ]
)
def test_transpose_conv_has_the_recorded_size(case):
    check(case, resolver="AUTO", variants=("dynamic",))


@pytest.mark.parametrize("padding", [SAME, VALID])
def test_transpose_conv_without_a_record_has_mediapipes_size(padding):
    x, filter, bias, strides = feed(2, 5, 6, 3), random(4, 3, 2, 3), random(4), (2, 3)
    full = np.zeros((2, 11, 17, 4), np.float32) + bias.data
    for row, column in np.ndindex(5, 6):
        patch = np.einsum("bi,ohwi->bhwo", x.data[:, row, column], filter.data)
        full[:, 2 * row : 2 * row + 3, 3 * column : 3 * column + 2] += patch
    check_with_builtins(transpose_conv(x, filter, bias, padding, strides), full[:, 1:-1] if padding == SAME else full)


def pool_with_argmax(x, *options, shape=()):
    return op("MaxPoolingWithArgmax2D", x, custom_options=window(*options), out=[result(shape=shape)] * 2)


def pool_and_unpool():
    pooled = pool_with_argmax(feed(2, 6, 12, 5), SAME, (2, 3), (2, 3), shape=(2, 3, 4, 5))
    return op("MaxUnpooling2D", *pooled, custom_options=window(VALID, (2, 3), (2, 3)), out=result(shape=(2, 6, 12, 5)))


def test_unpooling_undoes_pooling_as_in_xnnpack():
    check(pool_and_unpool(), resolver="AUTO", variants=("dynamic",))


@pytest.mark.parametrize(
    ("padding", "strides", "size", "margins"),
    [(SAME, (2, 3), (3, 4), [(1, 1), (1, 1)]), (VALID, (1, 2), (2, 3), [(0, 0), (0, 0)])],
)
def test_argmax_is_the_first_in_the_window(padding, strides, size, margins):
    x = given(random(2, 7, 8, 3, dtype="int32", low=-3, high=1).data.astype(np.float32))
    padded = np.pad(x.data, [(0, 0), *margins, (0, 0)], constant_values=-np.inf)
    patches = np.lib.stride_tricks.sliding_window_view(padded, size, (1, 2))[:, :: strides[0], :: strides[1]]
    patches = patches.reshape(*patches.shape[:4], -1)
    places = (patches.argmax(-1) + 0.1).astype(np.float32)
    check_with_builtins(pool_with_argmax(x, padding, strides, size, 1), np.maximum(patches.max(-1), 0), places)


def test_unpooling_counts_row_by_row():
    case = op(
        "MaxUnpooling2D",
        given([[[[5.0], [7.0]]]]),
        given([[[[1.1], [5.1]]]]),
        custom_options=window(VALID, (2, 3), (2, 3)),
    )
    check_with_builtins(case, np.float32([[0, 5, 0, 0, 0, 0], [0, 0, 0, 0, 0, 7]]).reshape(1, 2, 6, 1))


@pytest.mark.parametrize(
    ("name", "padding", "size"), [("LiteRtMaxUnpooling2D", VALID, (4, 11)), ("MaxUnpooling2D", SAME, (4, 12))]
)
def test_flat_indices_let_the_later_value_win(name, padding, size):
    x, indices = feed(2, 2, 4, 3), feed(2, 2, 4, 3, dtype="int32", low=100, high=131)
    want = np.zeros((2, size[0] * size[1] * 3), np.float32)
    for place in np.ndindex(x.shape):
        want[place[0], indices.data[place]] = x.data[place]
    check_with_builtins(op(name, x, indices, custom_options=window(padding, (2, 3), (2, 2))), want.reshape(2, *size, 3))


@table(
    [
        pool_and_unpool(),
        transpose_conv(feed(1, 3, 4, 2), random(4, 3, 2, 2), random(4), SAME, (2, 2)),
        op(
            "LiteRtMaxUnpooling2D",
            feed(1, 2, 3, 2),
            random(1, 2, 3, 2, dtype="int32", low=0, high=47),
            custom_options=window(SAME, (2, 2), (2, 2)),
        ),
    ]
)
def test_gradients(case):
    assert_differentiable(case)


def test_refusals():
    x = feed(1, 2, 3, 1)
    assert "strides differ" in refusal(op("MaxUnpooling2D", x, x, custom_options=window(VALID, (1, 1), (2, 2))))
    assert "padding 0" in refusal(pool_with_argmax(x, 0, (1, 1), (2, 2)))
