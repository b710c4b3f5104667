import pytest

from tests.support.cases import check, refusal
from tests.support.codes import CODES, Draw, check_all
from tests.support.models import constant, feed, op


@pytest.mark.parametrize("dtype", CODES)
def test_padding(dtype):
    x, margins = Draw(dtype).feed(2, 3, 4, 5), [[0, 1], [2, 0], [1, 3], [0, 0]]
    fill = constant([9], dtype, scale=x.scale, zero_point=x.zero_point)
    check([op("PAD", x, margins), op("PADV2", x, margins, fill)])


@pytest.mark.parametrize("dtype", CODES)
def test_concatenation_at_one_scale(dtype):
    draw = Draw(dtype)
    shared = draw.parameters()
    check(op("CONCATENATION", draw.feed(2, 3, **shared), draw.feed(2, 5, **shared), axis=-1))


@pytest.mark.parametrize("dtype", ["uint8", "int16"])
def test_concatenation_of_several_scales(dtype):
    draw = Draw(dtype)
    parts = [draw.feed(256), *(draw.feed(900, scale=n / 100) for n in range(1, 30))]
    check_all(op("CONCATENATION", *parts, out=out, axis=0) for out in (draw.result(), draw.result(scale=0.2)))


@pytest.mark.parametrize("dtype", CODES)
def test_space_to_batch(dtype):
    check(op("SPACE_TO_BATCH_ND", Draw(dtype).feed(2, 3, 4, 5), [2, 3], [[1, 0], [2, 3]]))


@pytest.mark.parametrize("dtype", CODES)
def test_operators_that_ignore_scales(dtype):
    draw = Draw(dtype)
    x, y = draw.feed(4, 2, 6, 4), draw.feed(4, 2, 6, 4)
    operands = {
        "RESHAPE": [x, [8, 24]],
        "SQUEEZE": [x],
        "TRANSPOSE": [x, [1, 3, 0, 2]],
        "REVERSE_V2": [x, [2]],
        "TILE": [x, [1, 2, 1, 1]],
        "BROADCAST_TO": [x, [2, 4, 2, 6, 4]],
        "SLICE": [x, [1, 0, 2, 0], [2, 1, 3, 4]],
        "STRIDED_SLICE": [x, [0, 0, 1, 0], [4, 2, 6, 3], [2, 1, 2, 1]],
        "GATHER": [x, [3, 0]],
        "GATHER_ND": [x, [[3, 1]]],
        "MAXIMUM": [x, y],
        "MINIMUM": [x, y],
        "SELECT": [feed(4, 2, 6, 4, dtype="bool"), x, y],
        "SELECT_V2": [feed(4, dtype="bool"), x, y],
        "RESIZE_NEAREST_NEIGHBOR": [x, [5, 7]],
    }
    cases = [op(name, *each, out=draw.result()) for name, each in operands.items()]
    cases += op("SPLIT", 2, x, out=[draw.result(), draw.result()], num_splits=2)
    cases += op("TOPK_V2", x, 2, out=[draw.result(), "int32"])
    cases.append(op("CAST", x, out="float32"))
    if dtype != "int16":
        cases += [op(name, x, out=draw.result(), block_size=2) for name in ("SPACE_TO_DEPTH", "DEPTH_TO_SPACE")]
        cases.append(op("ARG_MAX", x, 2, out="int32", output_type="int32"))
    check_all(cases)


def test_operators_that_insist_on_one_scale():
    draw = Draw("int8")
    x = draw.feed(4, 3, 2, 5)
    lone = x.but(shape=(), data=x.data[0, 0, 0, 0])
    cases = [
        ("EXPAND_DIMS", [x, 1], {}),
        ("PACK", [x, x], {"values_count": 2}),
        ("CONCATENATION", [x, x], {"axis": 1}),
        ("FILL", [[2, 3], lone], {}),
        ("PADV2", [x, [[0, 1]] * 4, lone], {}),
        ("MIRROR_PAD", [x, [[0, 1]] * 4], {"mode": "SYMMETRIC"}),
        ("BATCH_TO_SPACE_ND", [x, [2, 2], [[0, 1], [0, 0]]], {}),
        ("SPACE_TO_BATCH_ND", [x, [2, 2], [[0, 1], [0, 0]]], {}),
        ("REDUCE_MAX", [x, [1]], {}),
    ]
    check_all(op(name, *operands, **options) for name, operands, options in cases)
    lines = refusal([op(name, *operands, out=draw.result(), **options) for name, operands, options in cases])
    assert lines.count("scales or zero points differ") == len(cases)
