import pytest

from tests.support.cases import check, refusal, table
from tests.support.models import Subgraph, constant, feed, op, random


def body(name, dtype="float32"):
    inputs = [feed(dtype=dtype), feed(dtype=dtype)]
    return Subgraph([op(name, *inputs) if name else inputs[1]], inputs)


def reduce_window(function, x, sizes=(2, 3), strides=(2, 1), dilations=(1, 2)):
    window = (constant(entries, "int64") for entries in (sizes, strides, dilations))
    return op("REDUCE_WINDOW", x, random(dtype=x.dtype), *window, reduce_function=function)


def stablehlo(name, x, sizes, **options):
    options["body_subgraph_index"] = body(name, x.dtype)
    return op("STABLEHLO_REDUCE_WINDOW", x, feed(dtype=x.dtype), window_dimensions=sizes, **options)


@table(
    [
        *(
            [reduce_window(function, feed(5, 7, dtype=dtype)) for dtype in ("float32", "float64", "int8", "int64")]
            for function in ("ADD", "MUL", "MINIMUM", "MAXIMUM")
        ),
        *(
            [reduce_window(function, feed(6, 7, dtype=t, low=0, high=1), (2, 1)) for t in ("bool", "int32")]
            for function in ("ALL", "ANY", "MUL", "MAXIMUM")
        ),
        reduce_window("ADD", feed(5, 4)),  # the window does not fit
        reduce_window("MAXIMUM", feed(5, 7, dtype="int8", scale=0.1, zero_point=3)),
        stablehlo("STABLEHLO_MAXIMUM", feed(2, 7, 6, 3), [1, 3, 2, 1], window_strides=[1, 2, 2, 1]),
        stablehlo(
            "STABLEHLO_ADD", feed(4, 5), [3, 2], base_dilations=[2, 3], window_dilations=[2, 1], padding=[1, 2, -2, 1]
        ),
        stablehlo("MUL", feed(2, 3, 2, 3, 2, 3, dtype="int32"), [1, 2, 2, 1, 1, 2]),
        stablehlo("LOGICAL_OR", feed(9, dtype="bool"), [2], padding=[1, -1]),
    ]
)
def test_window_reduction(case):
    check(case)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (reduce_window("UNSUPPORTED", feed(5, 7)), "reducing with UNSUPPORTED"),
        (stablehlo("SUB", feed(5), [2]), "reducing with SUB"),
        (reduce_window("ADD", feed(5, 7, dtype="int8", scale=0.1)), "ADD of quantized values"),
    ],
)
def test_refusals(case, reason):
    assert reason in refusal(case)
