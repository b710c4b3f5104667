import numpy as np
import pytest
import tensorflow as tf

import tflite2tf
from tests.support.cases import check, refusal, table
from tests.support.models import Subgraph, build, constant, feed, given, op
from tests.support.runtimes import assert_same_results, calls_of, run_litert, run_saved_model
from tests.support.state_models import (
    accumulated_in_a_loop,
    accumulator,
    assign,
    assigned_in_a_branch,
    call_once,
    counted_by_the_condition,
    delay_line,
    growing,
    handle,
    initializer,
    overwritten_variable_tensor,
    read,
    shared_by_signatures,
)


def lookup(keys, values, queries, default):
    def handle_of_table():
        return op("HASHTABLE", out="resource", table_id=7, key_dtype=keys.dtype, value_dtype=values.dtype)

    start = call_once(Subgraph([], effects=[op("HASHTABLE_IMPORT", handle_of_table(), keys, values, out=[])]))
    resource = handle_of_table()
    found = op("HASHTABLE_FIND", resource, queries, default, out=values.dtype)
    return Subgraph([found, op("HASHTABLE_SIZE", resource, out="int64")], effects=[start])


WORDS, NUMBERS = constant([b"a", b"bc", b"a", b"d"]), constant([5, 6, 7, 8], "int64")


@table(
    [
        accumulator(),
        delay_line(),
        growing(),
        accumulated_in_a_loop(),
        counted_by_the_condition(),
        assigned_in_a_branch(),
        shared_by_signatures(),
        overwritten_variable_tensor(),
        lookup(WORDS, NUMBERS, given([[b"bc", b"a"], [b"zz", b"d"]]), constant([-1], "int64")),
        lookup(NUMBERS, WORDS, given([8, 1, 6], "int64"), constant(b"?")),
    ]
)
def test_state_carries_from_call_to_call(case):
    check(case, calls=3, variants=[])


@pytest.fixture
def summing(tmp_path):
    def load(**options):
        tflite2tf.convert(build(accumulator([1.0, 2.0, 3.0])).data, tmp_path / "model", force=True, **options)
        return tf.saved_model.load(str(tmp_path / "model"))

    return load


def total(model, **state):
    return (-model.signatures["serving_default"](x=tf.ones(3), **state)["y"]).numpy().tolist()


def test_reset_state_starts_over_and_copies_share_nothing(summing):
    model, other = summing(), summing()
    assert set(model.signatures) == {"serving_default", "reset_state"}
    assert [total(model), total(model), total(other)] == [[2, 3, 4], [3, 4, 5], [2, 3, 4]]
    model.signatures["reset_state"]()
    assert [total(model), total(other)] == [[2, 3, 4], [3, 4, 5]]


def test_reset_mode_starts_every_call_afresh(summing):
    model = summing(state="reset")
    assert set(model.signatures) == {"serving_default"}
    assert [total(model), total(model)] == [[2, 3, 4], [2, 3, 4]]


def test_explicit_state_goes_through_the_caller(summing):
    model = summing(state="explicit")
    state = model.signatures["initial_state"]()
    assert {name: tensor.numpy().tolist() for name, tensor in state.items()} == {"state_total": [1, 2, 3]}
    outputs = model.signatures["serving_default"](x=tf.ones(3), **state)
    assert total(model, state_total=outputs["state_total"]) == [3, 4, 5]
    assert total(model, **state) == [2, 3, 4]


def test_a_stateful_export_converts_back(tmp_path):
    built = build({"step": accumulator()})
    tflite2tf.convert(built.data, tmp_path / "model")
    again = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "model"), signature_keys=["step"]).convert()
    calls = calls_of(built, 3)
    assert_same_results(run_litert(built, calls), run_saved_model(again, calls))


def test_initialization_after_use_is_refused():
    early = assign(handle(), feed(3))
    late = call_once(initializer(np.zeros(3, np.float32)))
    assert "CALL_ONCE: it runs inside control flow, or after" in refusal(
        Subgraph([read(handle())], effects=[early, late])
    )
