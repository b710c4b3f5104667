import pytest

from tests.support.cases import refusal
from tests.support.codes import CODES, Draw, check_all
from tests.support.models import build, op
from tests.support.runtimes import op_types

SIZES = [
    ((5, 7), (30, 20)),
    ((9, 5), (33, 65)),
    ((4, 6), (16, 12)),
    ((20, 31), (7, 9)),
    ((1, 3), (6, 1)),
    ((6, 11), (36, 51)),
]


@pytest.mark.parametrize("dtype", CODES)
@pytest.mark.parametrize("flags", [{}, {"align_corners": True}, {"half_pixel_centers": True}], ids=str)
def test_bilinear(dtype, flags):
    draw = Draw(dtype)
    cases = [op("RESIZE_BILINEAR", draw.feed(2, *source, 9), list(target), **flags) for source, target in SIZES]
    check_all(cases, variants=("dynamic", "fed"))


def test_doubling_takes_the_stock_kernel():
    case = op("RESIZE_BILINEAR", Draw("uint8").feed(1, 3, 4, 2), [6, 8], half_pixel_centers=True)
    assert op_types(build(case).data) == ["EnsureShape", "ResizeBilinear", "AddV2", "Cast"]


def test_sizes_at_which_litert_reads_out_of_bounds_are_refused():
    assert "reads past" in refusal(op("RESIZE_BILINEAR", Draw("int8").feed(1, 1, 4, 2), [65, 8]))
