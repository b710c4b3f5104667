import numpy as np
import pytest

from tests.support.cases import check, table
from tests.support.models import build, feed, given, op, result
from tests.support.runtimes import calls_of, run_graph_def, run_saved_model

KEY, NEAR_CARRY = 0x0123456789ABCDEF, 2**32 - 2


def bits(state, algorithm, dtype, shape):
    outputs = [result("uint64", [len(state)]), result(dtype, shape)]
    return op("STABLEHLO_RNG_BIT_GENERATOR", given(state, "uint64"), out=outputs, algorithm=algorithm)


@table(
    [
        bits([KEY, NEAR_CARRY], "THREEFRY", "uint32", [3, 5]),
        bits([2**64 - 5, 2**64 - 1], "THREEFRY", "int64", [3]),
        bits([KEY, NEAR_CARRY], "PHILOX", "int32", [7, 3]),
        bits([KEY, 2**64 - 1, 2**63 + 9], "DEFAULT", "uint64", [5]),
        bits([1, 2], "PHILOX", "uint32", []),
        op("RANDOM_UNIFORM", given([3, 5]), out="float32", seed=7, seed2=-(2**40) - 3),
        op("RANDOM_STANDARD_NORMAL", [2, 3, 4], out="float32", seed=0, seed2=3),
        *(op("MULTINOMIAL", feed(3, 5), 7, out=dtype, seed=4, seed2=9) for dtype in ("int32", "int64")),
        op("MULTINOMIAL", given([[0, -np.inf, 1, np.nan]]), given(9), out="int32", seed=1),
    ]
)
def test_seeded_numbers_are_literts(case):
    check(case)


def test_a_seeded_multinomial_follows_litert_from_call_to_call():
    check(op("MULTINOMIAL", feed(64, 300), 301, out="int32", seed=4), calls=3, variants=())


@pytest.mark.parametrize("run", [run_graph_def, run_saved_model])
@pytest.mark.parametrize("seed", [0, 5])
@pytest.mark.parametrize(
    ("name", "inputs", "dtype", "mean", "variance"),
    [
        ("RANDOM_UNIFORM", [[2, 20000]], "float32", 1 / 2, 1 / 12),
        ("RANDOM_STANDARD_NORMAL", [[2, 20000]], "float32", 0, 1),
        ("MULTINOMIAL", [np.log(np.float32([[1, 3]] * 2)), 20000], "int64", 3 / 4, 3 / 16),
    ],
)
def test_each_call_draws_anew_from_the_distribution(name, inputs, dtype, mean, variance, seed, run):
    built = build(op(name, *inputs, out=dtype, seed=seed))
    first, second = (next(iter(outputs.values())) for outputs in run(built.data, calls_of(built, 2)))
    assert (first.dtype, first.shape) == (dtype, (2, 20000))
    assert not np.array_equal(first, second)
    # Eight standard errors or more, since seed 0 is not repeatable.
    assert first.mean() == pytest.approx(mean, abs=0.04 * variance**0.5)
    assert first.var() == pytest.approx(variance, rel=0.06)
