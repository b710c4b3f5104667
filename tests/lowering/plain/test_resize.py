from tests.support.cases import check, refusal, table
from tests.support.models import feed, op

FLAGS = [{"align_corners": a, "half_pixel_centers": h} for a in (False, True) for h in (False, True)]
SIZES = ([9, 7], [2, 3], [1, 10])


@table(
    [
        *(op("RESIZE_BILINEAR", feed(2, 4, 5, 3), size, **flags) for flags in FLAGS[:3] for size in SIZES),
        *(op("RESIZE_NEAREST_NEIGHBOR", feed(2, 4, 5, 3), size, **flags) for flags in FLAGS for size in SIZES),
    ]
)
def test_resize(case):
    check(case)


def test_bilinear_with_both_flags_is_refused():
    assert "align_corners together with" in refusal(op("RESIZE_BILINEAR", feed(1, 2, 2, 1), [3, 3], **FLAGS[3]))
