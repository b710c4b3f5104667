import numpy as np
import pytest
import tensorflow as tf
from flatbuffers import flexbuffers

import tflite2tf
from tests.support.cases import check, table
from tests.support.models import Subgraph, build, feed, given, op, random, result
from tests.support.runtimes import op_types


def add(x, y):
    return op("ADD", x, y, table="AddOptions")


def mul(x, y):
    return op("MUL", x, y, table="MulOptions")


def loop(turns, step, x):
    """Applies `step` to `x` as often as `turns` says."""
    count, value = given(0), x.but(role="input", producer=None)
    test_count, test_value = count.but(), value.but()
    condition = Subgraph([op("LESS", test_count, turns)], [test_count, test_value])
    body = Subgraph([add(count, 1), step(value)], [count, value])
    outputs = [result("int32"), result(x.dtype, x.shape)]
    return op("WHILE", 0, x, out=outputs, cond_subgraph_index=condition, body_subgraph_index=body)[1]


def branch(flag, then, otherwise, x):
    a, b = x.but(role="input", producer=None), x.but(role="input", producer=None)
    graphs = {"then_subgraph_index": Subgraph([then(a)], [a]), "else_subgraph_index": Subgraph([otherwise(b)], [b])}
    return op("IF", flag, x, out=result(x.dtype, x.shape), **graphs)


def composite(body, x):
    inner = x.but(role="input", producer=None)
    options = {
        "name": "test.block",
        "composite_attributes": list(flexbuffers.Dumps({})),
        "decomposition_subgraph_index": Subgraph([body(inner)], [inner]),
    }
    return op("STABLEHLO_COMPOSITE", x, out=result(x.dtype, x.shape), table="StableHLOCompositeOptions", **options)


def doubled(x):
    return op("CONCATENATION", x, x, axis=0)


WEIGHTS = random(9, 11)


@table(
    [
        loop(3, lambda x: op("TANH", mul(x, WEIGHTS)), feed(9, 11)),
        loop(0, doubled, feed(2, 3)),
        loop(3, doubled, feed(2, 3)),
        loop(2, lambda x: loop(3, lambda y: add(y, WEIGHTS), x), feed(9, 11)),
        *(branch(given(flag), lambda x: mul(x, WEIGHTS), doubled, feed(9, 11)) for flag in (True, False)),
        loop(
            2,
            lambda x: branch(
                op("LESS", op("SUM", x, [0], keep_dims=True), 0.0), lambda a: op("ABS", a), lambda b: op("NEG", b), x
            ),
            feed(3),
        ),
        composite(lambda x: op("NEG", op("ABS", x)), feed(2, 3)),
        composite(lambda x: add(composite(lambda y: op("SIN", y), x), x), feed(2, 3)),
    ]
)
def test_control_flow(case):
    check(case, variants=["dynamic"])


@pytest.mark.parametrize("index", [0, 1, 2, 5, -1])
def test_case_takes_the_last_branch_when_out_of_range(index):
    inputs = [feed(2, 3) for _ in range(3)]
    branches = [Subgraph([op(name, x)], [x]) for name, x in zip(("NEG", "ABS", "SIN"), inputs)]
    check(
        op("STABLEHLO_CASE", given(index), feed(2, 3), out=result(shape=(2, 3)), branch_subgraph_indices=branches),
        variants=[],
    )


def test_a_composite_leaves_no_trace():
    assert op_types(build(composite(lambda x: op("NEG", op("ABS", x)), feed(2, 3))).data) == ["Abs", "Neg"]


def test_gradients_pass_through_loops_and_branches(tmp_path):
    repeated = loop(
        3, lambda x: branch(True, lambda a: mul(op("SIN", a), 2.0), lambda b: op("NEG", b), x), feed(4, name="x")
    )
    tflite2tf.convert(build(repeated).data, tmp_path / "model")
    function, x = (
        tf.saved_model.load(str(tmp_path / "model")).signatures["serving_default"],
        tf.constant([0.1, 0.2, 0.3, 0.4]),
    )
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        (got,), want = function(x=x).values(), 2 * tf.sin(2 * tf.sin(2 * tf.sin(x)))
    np.testing.assert_allclose(tape.gradient(got, x), tape.gradient(want, x), rtol=1e-4)
