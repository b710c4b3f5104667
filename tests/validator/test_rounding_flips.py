"""A rounding that flips inside a loop of dynamic-range layers is drift, and a fault in such a loop is not."""

import numpy as np
import pytest

import tflite2tf
from tests.support.model_parts import Subgraph
from tests.support.models import build, feed, given, op, random
from tests.support.recurrent_loops import add, tanh

ROWS, CELLS, TURNS = 64, 64, 8


def loop(bias_factor=1.0, rows=ROWS):
    rng = np.random.default_rng(0)
    weights, bias = random(CELLS, CELLS, dtype="int8", low=-127, scale=0.001, rng=rng), rng.uniform(-1, 1, CELLS)
    (count, state), tested = ((given(0), feed(rows, CELLS, rng=rng)) for _ in range(2))
    dense = op("FULLY_CONNECTED", state, weights, np.float32(bias * bias_factor), table="FullyConnectedOptions")
    body = Subgraph([add(count, 1), tanh(dense)], [count, state])
    condition = Subgraph([op("LESS", tested[0], TURNS)], list(tested))
    x = feed(rows, CELLS, rng=rng)
    _, last = op("WHILE", 0, x, out=["int32", "float32"], cond_subgraph_index=condition, body_subgraph_index=body)
    return build(last).data


def test_it_is_drift(tmp_path):
    tflite2tf.convert(data := loop(), tmp_path / "model")
    results = [tflite2tf.validate(data, tmp_path / "model", seed=seed) for seed in range(12)]
    assert {result.verdict for result in results} == {"match", "drift"}


def test_it_is_drift_where_so_many_rows_flip_in_every_call():
    assert tflite2tf.validate(loop(rows=4096)).verdict == "drift"


@pytest.mark.parametrize("rows", [ROWS, 4096])
def test_a_fault_of_the_same_size_differs(rows, tmp_path):
    tflite2tf.convert(loop(1.001, rows), tmp_path / "wrong")
    result = tflite2tf.validate(loop(rows=rows), tmp_path / "wrong")
    assert (result.verdict, result.first_difference.operator) == ("differs", "WHILE")
