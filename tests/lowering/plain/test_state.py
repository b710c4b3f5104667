import numpy as np
import pytest
import tensorflow as tf

import tflite2tf
from tests.support.cases import check, refusal, table
from tests.support.models import Subgraph, build, constant, feed, given, op, random, result, variable
from tests.support.runtimes import assert_same_results, calls_of, run_litert, run_saved_model


def add(x, y, **details):
    return op("ADD", x, y, table="AddOptions", **details)


def handle(name="total"):
    return op("VAR_HANDLE", out="resource", shared_name=name, container="")


def read(resource, shape=(3,)):
    return op("READ_VARIABLE", resource, out=result(shape=shape))


def assign(resource, value):
    return op("ASSIGN_VARIABLE", resource, value, out=[])


def initializer(value):
    return Subgraph([], effects=[assign(handle(), value)])


def call_once(graph):
    return op("CALL_ONCE", out=[], init_subgraph_index=graph)


def accumulator(initial=None):
    start = call_once(initializer(random(3) if initial is None else initial))
    resource = handle()
    before = read(resource)
    store = assign(resource, add(before, feed(3, name="x")))
    return Subgraph([op("NEG", before), op("NEG", read(resource), out=result(name="y"))], effects=[start, store])


def delay_line():
    """What it stores does not depend on what it read."""
    start, resource = call_once(initializer(random(3))), handle()
    before = op("NEG", read(resource))
    return Subgraph([before], effects=[start, assign(resource, feed(3))])


def growing():
    start, resource = call_once(initializer(random(1))), handle()
    history = op("CONCATENATION", read(resource, ()), feed(2), axis=0)
    return Subgraph([history], effects=[start, assign(resource, history)])


def accumulated_in_a_loop():
    start, count, test_count, resource = call_once(initializer(random(3))), given(0), given(0), handle()
    body = Subgraph([add(count, 1)], [count], [assign(resource, op("SIN", add(read(resource), random(3))))])
    condition = Subgraph([op("LESS", test_count, 3)], [test_count])
    turns = op("WHILE", given(0), out=[result("int32")], cond_subgraph_index=condition, body_subgraph_index=body)
    return Subgraph([read(handle())], effects=[start, turns[0].producer])


def counted_by_the_condition():
    start, count, test_count, resource = call_once(initializer(random(3))), given(0), given(0), handle()
    condition = Subgraph([op("LESS", test_count, 2)], [test_count], [assign(resource, add(read(resource), 1.0))])
    body = Subgraph([add(count, 1)], [count])
    turns = op("WHILE", given(0), out=[result("int32")], cond_subgraph_index=condition, body_subgraph_index=body)
    return Subgraph([read(handle())], effects=[start, turns[0].producer])


def assigned_in_a_branch():
    start, passed, other = (
        call_once(initializer(random(3))),
        result("resource", role="input"),
        result("resource", role="input"),
    )
    then = Subgraph([], [passed], [assign(passed, add(read(passed), 1.0))])
    choice = op(
        "IF", given([True]), handle(), out=[], then_subgraph_index=then, else_subgraph_index=Subgraph([], [other])
    )
    return Subgraph([read(handle())], effects=[start, choice])


def shared_by_signatures():
    setup = initializer(random(3))
    start, resource = call_once(setup), handle()
    total = add(read(resource), feed(3))
    writer = Subgraph([total], effects=[start, assign(resource, total)])
    again = call_once(setup)
    return {"add": writer, "get": Subgraph([op("MUL", read(handle()), feed(3), table="MulOptions")], effects=[again])}


def overwritten_variable_tensor():
    total = variable(3)
    before = op("NEG", total)
    return Subgraph([op("NEG", before)], effects=[add(before, feed(3), out=total).producer])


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
