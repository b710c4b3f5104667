"""Models whose batch is not simply the first axis: it is absent, elsewhere, or cannot be followed."""

import numpy as np
import pytest
import tensorflow as tf

import tflite2tf
from tests.lowering.plain.test_control_flow import branch, loop
from tests.lowering.plain.test_detection import detection
from tests.lowering.plain.test_state import assign, call_once, handle, initializer, read
from tests.lowering.recurrent.test_lstm import bidirectional
from tests.passes.test_rebatching import add, dense
from tests.support.batches import assert_rows_match
from tests.support.cases import refusal, table
from tests.support.models import Subgraph, build, feed, given, op, random, result
from tests.support.networks import cnn, integer_cnn
from tests.support.runtimes import calls_of, exported, run_graph_def, run_saved_model

ROW_LOOP = "one at a time"


def says(conversion, words):
    return any(words in note for note in conversion.notes)


def input_shapes(conversion):
    return [info.shape for info in conversion.signatures["serving_default"].inputs.values()]


def counting_up(limit):
    """Doubles a number until it reaches the limit, which takes each row its own number of turns."""
    tested, doubled = given([[1.0]]), given([[1.0]])
    condition = Subgraph([op("LESS", op("RESHAPE", tested, [1]), limit)], [tested])
    body = Subgraph([add(doubled, doubled)], [doubled])
    graphs = {"cond_subgraph_index": condition, "body_subgraph_index": body}
    return op("WHILE", given([[1.0]]), out=result("float32", (1, 1)), **graphs)


def either(flag, x):
    return branch(flag, lambda y: op("NEG", y), lambda y: op("ABS", y), x)


@table(
    [
        op("ABS", feed(4)),
        op("SUM", feed(5), [0], keep_dims=False),
        op("SOFTMAX", feed(6), beta=1.0),
        add(feed(), feed(4)),
        dense(op("GATHER", feed(8), [[0, 1, 2, 3], [2, 3, 4, 5], [4, 5, 6, 7]], axis=0), 4),  # frames of a sound
        op("STRIDED_SLICE", op("PAD", feed(7), [[2, 1]]), [1], [9], [3]),
        op("ARG_MAX", op("CONCATENATION", feed(3), feed(4), axis=0), 0, out="int32", output_type="int32"),
        op("SUM", feed(5, 3), [0, 1], keep_dims=True),
    ]
)
@pytest.mark.parametrize("batch", [3, "dynamic"])
def test_a_model_without_a_batch_axis_gains_one(case, batch):
    conversion = assert_rows_match(case, batch)
    assert says(conversion, "gained one in front")
    assert not says(conversion, ROW_LOOP)


@pytest.mark.parametrize(
    ("case", "rows"),
    [
        (counting_up(20.0), [[[[1.0]]], [[[30.0]]], [[[3.0]]]]),
        (dense(either(given([True]), feed(1, 4)), 4), [[[flag], random(1, 4).data] for flag in (True, False, True)]),
        (op("WHERE", feed(1, 3, dtype="bool"), out="int64"), [[[[1, 0, 1]]], [[[0, 0, 0]]], [[[1, 1, 1]]]]),
        (op("MATRIX_DIAG", op("ADD", feed(1, 3, dtype="int8", scale=0.1), feed(1, 3, dtype="int8", scale=0.2))), None),
        (
            op("DYNAMIC_UPDATE_SLICE", feed(4), feed(2), given([0])),
            [[random(4).data, random(2).data, [start]] for start in (0, 2, 1)],
        ),
    ],
)
@pytest.mark.parametrize("batch", [3, "dynamic"])
def test_rows_that_cannot_be_followed_run_one_at_a_time(case, rows, batch):
    assert says(assert_rows_match(case, batch, rows), ROW_LOOP)


def test_so_do_those_of_a_kernel_that_takes_only_one():
    merged = bidirectional(time_major=False, merge_outputs=True, batch=1)
    assert says(assert_rows_match(merged, "dynamic", state="reset"), ROW_LOOP)


def test_a_loop_over_the_rows_validates(tmp_path):
    source = build(dense(either(op("LESS", feed(1), 0.0), feed(1, 4)), 4)).data
    conversion = tflite2tf.convert(source, tmp_path / "m", batch="dynamic", validate=True)
    assert conversion.validation.verdict == "match"
    assert says(conversion, f"{ROW_LOOP} from subgraph 0, op 1, IF")


def test_a_tflite_file_cannot_loop_over_the_rows(tmp_path):
    with pytest.raises(tflite2tf.UnsupportedError, match=r"its TFLite kernel takes no batch\n.*a SavedModel can"):
        tflite2tf.convert(build(detection(feed(1, 6, 4), feed(1, 6, 8))).data, tmp_path / "m.tflite", batch=2)


def test_a_tflite_file_keeps_its_own_loop(tmp_path):
    source = build(loop(3, lambda x: op("TANH", dense(x, 4)), feed(1, 4))).data
    assert tflite2tf.convert(source, tmp_path / "m.tflite", batch=3, validate=True).validation.verdict == "match"


def test_a_free_batch_whose_rows_mix_is_noted():
    x = feed(1, 4, dynamic=(0,))
    assert says(assert_rows_match(add(x, op("MEAN", x, [0], keep_dims=True)), "dynamic"), "mixes its rows")


def test_rows_of_different_shapes_fail_and_are_not_reshaped_to_fit():
    source = build(op("FILL", op("CONCATENATION", [1], given([3, 5], name="sizes"), axis=0), 1.0)).data
    with pytest.raises(tf.errors.InvalidArgumentError, match="ConcatOp"):
        run_graph_def(source, [("serving_default", {"sizes": np.int32([[3, 5], [5, 3]])})], batch="dynamic")


def test_a_time_major_sequence_has_its_batch_second():
    sequence = op("CUMSUM", feed(5, 1, 4), 0)
    conversion = assert_rows_match(add(sequence, op("RESHAPE", feed(1, 5), [5, 1, 1])), "dynamic")
    assert input_shapes(conversion) == [(5, None, 4), (None, 5)]
    assert says(conversion, "second axis")


def test_an_unused_input_does_not_decide_the_batch():
    unused, x = feed(7, 2), feed(1, 4)
    conversion = assert_rows_match(Subgraph([op("ABS", x)], [unused, x]), "dynamic")
    assert input_shapes(conversion) == [(7, 2), (None, 4)]
    assert not conversion.notes


def test_a_model_that_trains_on_a_free_batch_is_left_as_it_is():
    start, resource = call_once(initializer(random(1, 3))), handle()
    total = add(read(resource, (1, 3)), op("SUM", feed(2, 3, dynamic=(0,)), [0], keep_dims=True))
    built = build(Subgraph([total], effects=[start, assign(resource, total)]))
    with exported(built.data, batch="dynamic", validate=True) as conversion:
        assert conversion.validation.verdict == "match"
        assert says(conversion, "The batch was free already")


def test_a_model_that_cannot_be_converted_says_why_and_not_that_the_batch_is_lost():
    lines = refusal(op("Mystery", op("RESHAPE", feed(1, 4), [4])), batch="dynamic")
    assert 'CUSTOM "Mystery": no lowering' in lines
    assert "batch" not in lines


@pytest.mark.parametrize(
    ("case", "options"),
    [
        (cnn(), {}),
        (cnn(), {"channels_first": True}),
        (integer_cnn(), {}),
        (op("MIRROR_PAD", feed(1, 4), [[0, 0], [1, 1]], mode="REFLECT"), {}),
    ],
)
def test_an_empty_batch_gives_an_empty_result(case, options):
    built = build(case)
    ((key, feeds),) = calls_of(built)
    with exported(built.data, batch="dynamic", **options) as conversion:
        inputs, outputs = conversion.signatures[key].inputs, conversion.signatures[key].outputs
    empty = {name: np.zeros((0, *inputs[name].shape[1:]), data.dtype) for name, data in feeds.items()}
    (results,) = run_saved_model(built.data, [(key, empty)], batch="dynamic", **options)
    assert {name: data.shape for name, data in results.items()} == {n: (0, *o.shape[1:]) for n, o in outputs.items()}
