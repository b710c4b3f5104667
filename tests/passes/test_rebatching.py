import pytest

import tflite2tf
from tests.lowering.plain.test_control_flow import branch, loop
from tests.lowering.plain.test_detection import detection
from tests.lowering.plain.test_state import assign, call_once, handle, initializer, read
from tests.support.batches import assert_rows_match
from tests.support.cases import refusal, table
from tests.support.models import Subgraph, build, feed, given, op, random, variable
from tests.support.networks import SAME, cnn, integer_cnn
from tflite2tf.passes.rebatching import rebatch


def add(x, y):
    return op("ADD", x, y, table="AddOptions")


def dense(x, width, **options):
    return op("FULLY_CONNECTED", x, random(4, width), random(4), table="FullyConnectedOptions", **options)


def dilated(x):
    blocks = op("SPACE_TO_BATCH_ND", x, [2, 2], [[0, 0], [0, 0]])
    return op(
        "BATCH_TO_SPACE_ND", op("CONV_2D", blocks, random(2, 2, 2, 3), random(2), **SAME), [2, 2], [[0, 0], [0, 0]]
    )


def attention(x):
    heads = op("RESHAPE", op("TRANSPOSE", op("RESHAPE", x, [1, 5, 2, 3]), [0, 2, 1, 3]), [2, 5, 3])
    weights = op("SOFTMAX", op("BATCH_MATMUL", heads, heads, adj_y=True), beta=1.0)
    return op("RESHAPE", op("BATCH_MATMUL", weights, heads, adj_y=False), [1, 30])


def by_column(x):
    return op("TRANSPOSE", op("RESHAPE", x, [5, 6]), [1, 0])


def flattened_by_its_shape(x):
    rows = op("SLICE", op("SHAPE", x, out="int32", out_type="int32"), [0], [1])
    return op("RESHAPE", x, op("CONCATENATION", rows, [-1], axis=0))


@table(
    [
        cnn(),
        cnn(dynamic=(0,)),
        integer_cnn(),
        op("RESHAPE", feed(1, 4, 6), [1, -1, 2]),
        op("RESHAPE", dense(op("RESHAPE", feed(1, 5, 6), [5, 6]), 6), [1, 5, 4]),
        op("TRANSPOSE", op("RESHAPE", dense(op("TRANSPOSE", feed(1, 5, 6), [1, 0, 2]), 6), [5, 1, 4]), [1, 0, 2]),
        dense(feed(1, 5, 6), 6, keep_num_dims=True),
        op(
            "TRANSPOSE_CONV", [1, 4, 6, 2], random(2, 3, 3, 4), feed(1, 2, 3, 4), padding="SAME", stride_h=2, stride_w=2
        ),
        dilated(feed(1, 4, 6, 3)),
        attention(feed(1, 5, 6)),
        flattened_by_its_shape(feed(1, 3, 4)),
        flattened_by_its_shape(feed(1, 3, 4, dynamic=(0, 1))),
        flattened_by_its_shape(feed(1, 3, 4, dtype="int8", scale=0.1, dynamic=(1,))),
        op("SLICE", feed(1, 5, 6), [0, 1, 2], [1, 3, -1]),
        op("STRIDED_SLICE", feed(1, 5, 6), [0, 1, 0], [1, 2, 6], [1, 1, 2], shrink_axis_mask=2),
        op("EXPAND_DIMS", op("STRIDED_SLICE", feed(1, 5, 6), [0], [1], [1], shrink_axis_mask=1), 0),
        op("CONCATENATION", random(1, 1, 6), feed(1, 5, 6), axis=1),  # a class token
        op("PACK", *op("UNPACK", feed(1, 2, 6), out=2, num=2, axis=1), random(1, 6), values_count=3, axis=2),
        op("SPLIT", 2, op("PAD", feed(1, 2, 4), [[0, 0], [1, 0], [1, 1]]), out=2, num_splits=2),
        op("SPLIT_V", feed(1, 4), [1], 0, out=1, num_splits=1),
        op("PACK", op("RESHAPE", feed(1, 4, dynamic=(1,)), [-1]), values_count=1, axis=0),
        add(feed(1, 5, 6), random(5, 1)),
        add(feed(1, 6), op("SUM", feed(1, 6), [1], keep_dims=False)),  # [1] against [1,6]
        op("BROADCAST_TO", feed(1, 1, 4), [1, 3, 4]),
        op("ARG_MAX", op("TILE", feed(1, 3, 4), [1, 2, 1]), 2, out="int32", output_type="int32"),
        op("MEAN", op("GATHER", random(9, 4), feed(1, 5, dtype="int32", low=0, high=8), axis=0), [1], keep_dims=False),
        op("GATHER", feed(1, 5, 3), [4, 0], axis=1),
        op("GATHER_ND", feed(1, 5, 3), [[0, 4], [0, 1]]),
        op("GATHER_ND", op("RESHAPE", feed(1, 5, 3), [5, 3]), feed(1, 4, 2, dtype="int64", low=0, high=2)),
        # Rows that share an axis with something else move out of the way.
        op("SUM", op("RESHAPE", feed(1, 30), [5, 6]), [0], keep_dims=True),
        op("TRANSPOSE", op("RESHAPE", feed(1, 30), [5, 6]), [1, 0]),
        op("RESHAPE", by_column(feed(1, 5, 6)), [3, 10]),
        op("BATCH_MATMUL", random(4, 6), by_column(feed(1, 5, 6)), adj_x=False),
        op("BATCH_MATMUL", by_column(feed(1, 5, 6)), op("RESHAPE", feed(1, 20), [5, 4]), adj_x=False),
        dense(by_column(feed(1, 5, 6)), 10),
        op("CONV_2D", op("RESHAPE", by_column(feed(1, 5, 6)), [2, 1, 3, 5]), random(2, 1, 2, 5), random(2), **SAME),
        add(add(random(3, 2, 1), feed(1, 4)), feed(1, 3, 2, 4)),
        add(feed(1, 4), random(3, 4)),
        op("STRIDED_SLICE", op("RESHAPE", feed(1, 12), [3, 1, 4]), [1], [2], [1], shrink_axis_mask=1),
        op("SLICE", op("RESHAPE", feed(1, 12), [3, 4]), [1, 0], [2, 4]),
        op("CONCATENATION", op("RESHAPE", feed(1, 12), [3, 4]), random(2, 4), axis=0),
        # Loops and branches
        loop(3, lambda x: op("TANH", dense(x, 4)), feed(1, 4)),
        loop(2, lambda x: loop(2, lambda y: add(y, random(4)), x), feed(1, 3, 4)),
        branch(given(True).but(role="constant"), lambda x: dense(x, 4), lambda x: op("ABS", x), feed(1, 4)),
        op("DYNAMIC_UPDATE_SLICE", feed(1, 5, 3), feed(1, 2, 3), [7, 2, 0]),
        op("DYNAMIC_UPDATE_SLICE", random(5, 1, 3), op("RESHAPE", feed(1, 3), [1, 1, 3]), [2, 0, 0]),
        op("REVERSE_SEQUENCE", feed(1, 5, 3), [4], seq_dim=1, batch_dim=0),
        # A model made for one example may work along its axis of size 1.
        op("MEAN", feed(1, 4), [0], keep_dims=True),
        op("SOFTMAX", op("RESHAPE", feed(1, 4), [4]), beta=1.0),
        op("CONCATENATION", feed(1, 4), feed(1, 4), axis=0),
        op("PAD", feed(1, 4), [[1, 0], [0, 0]]),
        op("FULLY_CONNECTED", op("RESHAPE", feed(1, 6), [2, 3]), op("RESHAPE", feed(1, 12), [4, 3]), None),
        # Outputs that are the same for every row
        op("FILL", op("SHAPE", feed(1, 4, dynamic=(0,)), out="int32", out_type="int32"), 1.5),
        op("FILL", op("SHAPE", op("TRANSPOSE", feed(1, 4, dynamic=(1,)), [1, 0]), out="int32", out_type="int32"), 1.5),
        [add(feed(1, 5, 4), anchors := random(1, 5, 4)), anchors],
    ]
)
@pytest.mark.parametrize("batch", [3, "dynamic"])
def test_a_batch_equals_its_rows(case, batch):
    assert not any("one at a time" in note for note in assert_rows_match(case, batch).notes)


@pytest.mark.parametrize("changes", [{}, {"use_regular_nms": True}, {"max_classes_per_detection": 9}])
def test_each_row_has_its_own_detections(changes):
    source = build(detection(feed(1, 6, 4), feed(1, 6, 8), nms_score_threshold=0.9, **changes)).data
    assert tflite2tf.validate(source, batch="dynamic").verdict == "match"


@pytest.mark.parametrize("suffix", ["", ".tflite"])
def test_only_a_shared_output_with_a_batch_axis_is_repeated(suffix, tmp_path):
    outputs = [op("ABS", feed(1, 4)), op("ABS", random(1, 3)), op("ABS", random(5, 3))]
    result = tflite2tf.convert(build(outputs).data, tmp_path / f"m{suffix}", batch=3, validate=True)
    assert result.validation.verdict == "match"
    assert [info.shape for info in result.signatures["serving_default"].outputs.values()] == [(3, 4), (3, 3), (5, 3)]


def test_prelu_does_not_broadcast_its_input_in_tflite(tmp_path):
    source = build(op("PRELU", random(1, 4), feed(1, 4))).data
    assert tflite2tf.convert(source, tmp_path / "m.tflite", batch=3, validate=True).validation.verdict == "match"


def test_a_model_made_for_a_batch_of_two():
    assert_rows_match(cnn(2), 6)
    assert tflite2tf.validate(build(cnn(2)).data, batch=3).verdict == "match"


def rnn():
    operands = feed(1, 4, 3), random(5, 3), random(5, 5, low=-0.3, high=0.3), random(5), variable(1, 5)
    return op("UNIDIRECTIONAL_SEQUENCE_RNN", *operands, fused_activation_function="TANH")


def streaming():
    start, resource = call_once(initializer(random(1, 3))), handle()
    total = add(read(resource, (1, 3)), feed(1, 3))
    return Subgraph([total], effects=[start, assign(resource, total)])


@table([rnn(), streaming()])
def test_each_row_has_its_own_state(case):
    assert_rows_match(case, 3, calls=3)
    assert "fixed batch size" in refusal(case, batch="dynamic")


@table([rnn(), streaming()])
def test_state_that_is_reset_takes_any_batch(case):
    assert_rows_match(case, "dynamic", calls=2, state="reset")


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (op("MEAN", feed(1, 4, dynamic=(0,)), [0], keep_dims=True), "op 0, MEAN: it mixes the rows"),
        (add(feed(2, 4), random(2, 4)), "ADD: it mixes the rows"),
        (op("SLICE", feed(2, 4), [0, 0], [1, 4]), "SLICE: it mixes the rows"),
        (dense(feed(2, 4), 8), "FULLY_CONNECTED: it mixes the rows"),
        (dense(feed(1, 4, 3, dynamic=(1,)), 6), "FULLY_CONNECTED: it mixes the rows"),
        (branch(feed(1, dtype="bool"), lambda x: x, lambda x: op("ABS", x), feed(1, 4)), "each takes its own branch"),
        (
            op("RESHAPE", op("TRANSPOSE", feed(1, 3, 4, dynamic=(1,)), [1, 0, 2]), [-1, 2, 2]),
            "RESHAPE: the batch axis cannot be followed",
        ),
        (op("ABS", feed(4)), "no input has a batch axis"),
    ],
)
def test_only_following_the_batch_refuses_by_operator(case, message):
    with pytest.raises(tflite2tf.UnsupportedError, match=message):
        rebatch(tflite2tf.load(build(case).data), 3)
