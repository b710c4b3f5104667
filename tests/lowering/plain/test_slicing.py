import numpy as np
import pytest

import tflite2tf
from tests.support.cases import check, refusal, table
from tests.support.models import build, constant, feed, given, op
from tflite2tf.errors import ShapeError


def strided(x, begin, end, strides, **masks):
    return op("STRIDED_SLICE", x, begin, end, strides, table="StridedSliceOptions", **masks)


@table(
    [
        op("SLICE", feed(3, 4, 5), [1, 0, 2], [2, -1, 1]),
        op("SLICE", feed(5, dtype="string"), constant([1], "int64"), constant([3], "int64")),
        strided(feed(4, 5, 6), [1, -4, 0], [3, 9, -1], [1, 2, 3]),
        strided(feed(4, 5), [3, 0], [-9, 2], [-2, -1], begin_mask=2, end_mask=2),
        strided(feed(4, 5, 6), [2], [3], [1], shrink_axis_mask=1),
        strided(feed(4, 5), [2, -1], [3, 0], [1, 1], shrink_axis_mask=3, begin_mask=1),  # the mask wins
        strided(feed(4, 5, 6), [0, 0, 1], [0, 0, 4], [1, 1, 2], ellipsis_mask=1, new_axis_mask=2),
        strided(feed(4, 5), [0, 1, 2], [0, 3, 4], [1, 1, 1], ellipsis_mask=1),  # no axis is left for the ellipsis
        strided(feed(4, 5), [3, 1], [1, 3], [1, 1]),
        strided(feed(6, 7), [1, -5], [3, 4], [1, 2], offset=True),
        strided(feed(6, 7), [4, 2], [-3, 1], [-1, 1], offset=True, shrink_axis_mask=2),
        strided(feed(2, 3, dtype="string"), [0, 1], [2, 3], [1, 1]),
        op("DYNAMIC_UPDATE_SLICE", feed(4, 5), feed(2, 3), given([1, 2])),
        op("DYNAMIC_UPDATE_SLICE", feed(4, 5, dtype="int32"), feed(2, 3, dtype="int32"), given([9, -3])),  # clamped
        op("DYNAMIC_UPDATE_SLICE", feed(3, dtype="bool"), feed(2, dtype="bool"), given([1], "int64")),
        strided(feed(3, 4), [-7, -9], [0, 0], [1, 1], shrink_axis_mask=3),  # picks the first
        strided(feed(3, 4), [0, -9], [0, 0], [1, 1], shrink_axis_mask=2, new_axis_mask=1),
    ]
)
def test_slicing(case):
    check(case)


@pytest.mark.parametrize("seed", range(25))
def test_random_masks(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(1, 4))
    begin_mask, end_mask, shrink, new = rng.integers(0, 1 << count, 4).tolist()
    strides = [1 if shrink >> i & 1 else int(rng.choice([-2, -1, 1, 2, 3])) for i in range(count)]
    begin, end = rng.integers(-4, 4, count).tolist(), rng.integers(-7, 7, count).tolist()
    masks = {"begin_mask": begin_mask, "end_mask": end_mask, "shrink_axis_mask": shrink, "new_axis_mask": new & seed}
    check(strided(feed(4, 5, 6, rng=rng), begin, end, strides, **masks))


def test_an_offset_with_a_masked_end_is_refused():
    assert "offset together with end_mask" in refusal(strided(feed(5), [1], [2], [1], offset=True, end_mask=1))


@table([strided(feed(5), [3], [4], [1], offset=True), strided(feed(5), [1], [-4], [-1], offset=True)])
def test_an_offset_that_reads_past_the_input_is_an_error(case):
    with pytest.raises(ShapeError, match="lie outside"):
        tflite2tf.to_graph_def(build(case).data)
