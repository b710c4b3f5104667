import numpy as np
import pytest

import tflite2tf
from tests.support.cases import check, refusal, table
from tests.support.models import build, feed, given, op, random, result
from tests.support.runtimes import assert_same_results, calls_of, run_graph_def, run_litert

SCALES = [0.1, 0.02, 0.3, 0.004, 0.5]


def embed(rows, out="float32"):
    return op("EMBEDDING_LOOKUP", given([4, 0, 2, 4]), rows, out=out)


def blockwise(dtype, columns, block):
    return random(5, columns, dtype=dtype, blocks=(random(5, columns // block, dtype="float16"), block))


def bags(indices, dense_shape, combiner):
    ids, weights = feed(len(indices), dtype="int32", low=0, high=5), feed(len(indices), low=0.5)
    inputs = ids, given(indices), dense_shape, weights, random(6, 2, 3)
    return op("EMBEDDING_LOOKUP_SPARSE", *inputs, out="float32", combiner=combiner)


@table(
    [
        embed(random(5, 2, 3)),
        embed(feed(5, 3, dtype="int64"), "int64"),
        embed(random(5, 3, dtype="int8", scale=0.1, zero_point=3), result("int8", scale=0.1, zero_point=3)),
        *(embed(random(5, 2, 4, dtype=dtype, scale=0.03)) for dtype in ("int8", "uint8", "int4", "int2")),
        *(embed(random(5, 2, 4, dtype=dtype, scale=SCALES)) for dtype in ("int8", "int4")),
        embed(random(5, 4, dtype="int2", scale=SCALES), "float16"),
        *(bags([[0, 0], [2, 0], [2, 1], [2, 3]], [4, 5], combiner) for combiner in ("SUM", "MEAN", "SQRTN")),
        bags([[0, 1, 0], [0, 1, 1], [1, 2, 0]], given([2, 3, 2]), "MEAN"),
        bags([[0], [2]], [3], "SQRTN"),
        bags([[2, 0], [7, 0], [0, 0], [2, 1]], [3, 2], "SUM"),
        *(
            op("HASHTABLE_LOOKUP", given([12, -7, 0, 99, 5, -8]), keys, rows, out=[rows.dtype, "uint8"])
            for keys, rows in [
                ([-7, 0, 3, 12, 40], random(5, 2, 3)),
                ([-7, 5, 12], random(3, dtype="string")),
                (given([-7, 0, 5, 5, 5, 12, 12]), feed(7, 2, dtype="int8")),
            ]
        ),
    ]
)
def test_lookup(case):
    check(case)


@table([embed(blockwise("int4", 96, 32)), embed(blockwise("int2", 8, 4), "float16")])
def test_blockwise_tables(case):
    check(case, variants=("dynamic", "folded"))  # the scales cannot be fed


def test_float16_rows_come_from_a_table_that_is_already_dequantized():
    built = build(embed(random(5, 4, dtype="int8", scale=SCALES), "float16"))
    assert_same_results(run_litert(built), run_graph_def(built.data, calls_of(built), quantization="float"))


def test_a_quantized_table_is_stored_in_its_own_type():
    graph_def = tflite2tf.to_graph_def(build(embed(random(1000, 64, dtype="int8", scale=np.linspace(1, 2, 1000)))).data)
    assert graph_def.ByteSize() < 1.2 * 1000 * 64


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        (random(5, 3, dtype="int4", scale=0.1), "whole bytes"),
        (random(5, 4, dtype="int8", scale=0.1, zero_point=1), "zero point"),
        (random(5, 5, dtype="int8", scale=SCALES, axis=1), "axis 1"),
        (random(5, 4, dtype="float16"), "unquantized float16"),
        (random(5, 4, dtype="int16", scale=0.1), "int16 table"),
    ],
)
def test_tables_that_litert_misreads_are_refused(rows, reason):
    assert reason in refusal(embed(rows))
