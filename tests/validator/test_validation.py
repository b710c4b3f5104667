import json

import numpy as np
import pytest
import tensorflow as tf

import tflite2tf
from tests.backends.test_tflite import blockwise
from tests.lowering.plain.test_control_flow import loop
from tests.lowering.plain.test_state import accumulator, shared_by_signatures
from tests.support.cases import table
from tests.support.models import build, feed, op, random, result
from tests.support.networks import cnn, integer_cnn
from tests.support.runtimes import read_graph_def
from tflite2tf import UsageError, ValidationError, validate
from tflite2tf.lowering.registry import PLAIN
from tflite2tf.runtimes.worker import RuntimeFailure, RuntimeUnavailable, Worker

CNN = build(cnn()).data


def edited(source, path, edit, **options):
    """An export in which `edit` has had its way with the nodes, by name."""
    graph_def = read_graph_def(tflite2tf.convert(source, path / "model.pb", **options))
    edit({node.name: node for node in graph_def.node})
    (path / "model.pb").write_bytes(graph_def.SerializeToString())
    return path / "model.pb"


def shift(node, by):
    tensor = node.attr["value"].tensor
    tensor.tensor_content = (tf.make_ndarray(tensor) + by).tobytes()


def test_a_right_export_matches_at_every_tensor():
    result = validate(CNN)
    assert (result.verdict, result.exit_status, result.tally) == ("match", 0, "5 matched, 0 differ, 0 not compared")
    assert 0 <= result.outputs[0].difference.error < 1e-5
    assert json.loads(json.dumps(result.to_dict()))["passed"] is True


@pytest.mark.parametrize("per_op", [False, True])
def test_a_bias_that_is_off_by_a_hundredth_is_caught_and_located(tmp_path, per_op):
    result = validate(
        CNN, edited(CNN, tmp_path, lambda nodes: shift(nodes["deep/bias"], np.float32(0.01))), per_op=per_op
    )
    assert (result.verdict, result.exit_status, result.tally) == ("differs", 1, "4 matched, 1 differs, 0 not compared")
    assert result.first_difference.place == "subgraph 0, op 1, DEPTHWISE_CONV_2D"
    assert result.reason.startswith("subgraph 0, op 1, DEPTHWISE_CONV_2D")


def test_a_wrong_bias_in_a_saved_model_of_another_file_is_caught(tmp_path):
    other = cnn()
    other.producer.inputs[0].producer.inputs[2].data[2] += 0.01
    tflite2tf.convert(build(other).data, tmp_path / "model")
    assert validate(CNN, tmp_path / "model").first_difference.operator == "FULLY_CONNECTED"


def test_a_fault_behind_a_constant_output_is_caught(tmp_path):
    hidden = op("ADD", op("TANH", feed(4)), random(4, name="bias"), table="AddOptions")
    source = build(op("GREATER", hidden, 100.0)).data
    right = validate(source)
    assert right.passed and not right.outputs[0].is_informative and "told nothing" in right.notes[0]
    assert (
        validate(source, edited(source, tmp_path, lambda nodes: shift(nodes["bias"], np.float32(0.01)))).verdict
        == "differs"
    )


def test_one_step_is_a_fault_in_an_integer_model(tmp_path):
    source = build(op("ADD", feed(5, dtype="int32"), random(5, dtype="int32", name="term"), table="AddOptions")).data
    result = validate(source, edited(source, tmp_path, lambda nodes: shift(nodes["term"], np.int32(1))))
    assert (result.verdict, result.outputs[0].difference[:3]) == ("differs", (1, 0, "steps"))
    assert validate(build(integer_cnn()).data).outputs[0].difference.error == 0


@pytest.mark.parametrize(("mode", "fault"), [("float", 0.01), ("fake-quant", 0.06)])
def test_a_fault_is_not_mistaken_for_rounding(tmp_path, mode, fault):
    source = build(integer_cnn()).data

    def plant(nodes):
        shift(
            nodes[nodes[next(n for n in nodes if n.startswith("deep") and nodes[n].op == "BiasAdd")].input[1]],
            np.float32(fault),
        )

    assert (
        validate(source, edited(source, tmp_path, plant, quantization=mode)).first_difference.operator
        == "DEPTHWISE_CONV_2D"
    )


def test_crossed_wires_are_not_drift(tmp_path):
    x = feed(4, name="x")
    first, second = op("SIN", x, out=result(name="a")), op("COS", x, out=result(name="b"))
    source = build(op("SUB", first, second, out=result(name="y"), table="SubOptions")).data
    assert (
        validate(
            source,
            edited(source, tmp_path, lambda nodes: next(n for n in nodes.values() if n.op == "Sub").input.reverse()),
        ).verdict
        == "differs"
    )


def test_noise_that_grows_is_drift():
    x = op("FULLY_CONNECTED", feed(8, 300), random(30, 300), table="FullyConnectedOptions")
    for _ in range(3):
        x = op("SIN", op("MUL", x, 40.0, table="MulOptions"))
    result = validate(build(x).data)
    assert (result.verdict, result.passed) == ("drift", True)
    assert result.outputs[0].difference.error > 1e-4
    assert all(operator.isolated.error <= 1e-4 for operator in result.operators)


def test_drift_that_reaches_no_output_is_located():
    x = op("FULLY_CONNECTED", feed(8, 300), random(30, 300), table="FullyConnectedOptions")
    for _ in range(3):
        x = op("SIN", op("MUL", x, 40.0, table="MulOptions"))
    result = validate(build(op("ADD", op("MUL", x, 1e-4, table="MulOptions"), feed(8, 30), table="AddOptions")).data)
    assert (result.verdict, result.passed) == ("drift", True)
    assert "but in no output" in result.reason


def test_an_export_by_another_tool_is_judged_by_its_outputs(tmp_path):
    source = build({"serving_default": op("SIN", feed(4, name="x"), out=result(name="y"))}).data
    for name, function in (("right", tf.sin), ("wrong", tf.cos)):
        signature = tf.function(lambda x, f=function: {"y": f(x)}).get_concrete_function(tf.TensorSpec([4], name="x"))
        tf.saved_model.save(tf.Module(), str(tmp_path / name), signature)
    right = validate(source, tmp_path / "right")
    assert (right.verdict, right.tally) == ("match", "0 matched, 0 differ, 1 not compared")
    assert validate(source, tmp_path / "right", per_op=True).verdict == "not validated"
    assert validate(source, tmp_path / "wrong").verdict == "differs"


def test_dynamic_sizes_are_tried_at_several_values(tmp_path):
    source = build(op("ABS", feed(1, 1, 3, dynamic=(0, 1), name="x"), out=result(name="y"))).data
    assert validate(source).input_shapes == [
        f"serving_default: {shape}" for shape in ("[1,1,3]", "[2,5,3]", "[3,16,3]")
    ]

    def freeze(nodes):
        nodes["x"].attr["shape"].shape.dim[1].size = nodes["x"].attr["_output_shapes"].list.shape[0].dim[1].size = 1

    assert validate(source, edited(source, tmp_path, freeze)).verdict == "differs"


@table([accumulator(), shared_by_signatures()])
@pytest.mark.parametrize("state", ["keep", "reset", "explicit"])
def test_state_is_validated_over_several_calls(case, state):
    result = validate(build(case).data, state=state, per_op=True)
    assert result.verdict == "match" and result.calls >= 3


def test_state_that_is_not_stored_is_caught(tmp_path):
    source = build(accumulator()).data

    def forget(nodes):
        for node in (node for node in nodes.values() if node.op == "Identity"):
            del node.input[1:]

    assert validate(source, edited(source, tmp_path, forget)).verdict == "differs"


@table(
    [
        op("DIV", feed(4, dtype="int32"), feed(4, dtype="int32"), table="DivOptions"),
        op("GATHER", random(50, 3), feed(9, dtype="int32", low=0, high=1), axis=0),
        op("RSQRT", feed(9, dtype="int8").quantized(0.1, -20), out=result("int8", scale=0.02, zero_point=-128)),
        op("EQUAL", feed(6, dtype="string"), feed(6, dtype="string")),
        blockwise(),
        loop(2, lambda x: op("SIN", x), feed(3)),
        op("ADD", feed(400), op("RANDOM_UNIFORM", [400], out="float32", seed=0), table="AddOptions"),
        op("LOCAL_RESPONSE_NORMALIZATION", feed(1, 2, 3, 7), radius=2, bias=1.0, alpha=0.5, beta=0.75),
    ]
)
def test_it_finds_inputs_and_kernels_that_suit_the_model(case):
    result = validate(build(case).data)
    assert result.passed, result.reason


def test_without_a_reference_there_is_no_pass():
    tflite2tf.register_custom_op(
        "Unrunnable",
        dtype=lambda n: n.input(0).dtype,
        shape=lambda n: n.input(0).shape,
        lowering=lambda emit, n, x: emit("Neg", x),
    )
    result = validate(build(op("Unrunnable", feed(2))).data)
    assert (result.verdict, result.exit_status, result.passed) == ("not validated", 3, False)
    assert "there is no reference" in result.reason


def test_the_users_data_is_what_gets_fed(tmp_path):
    source = build(op("MINIMUM", op("ABS", feed(3, name="x")), random(3, low=50, high=60, name="cap"))).data
    wrong = edited(source, tmp_path, lambda nodes: shift(nodes["cap"], np.float32(1)))
    np.savez(tmp_path / "data.npz", x=np.float64([[1, 2, 3], [100, 100, 100]]))
    result = validate(source, wrong, data=tmp_path / "data.npz")
    assert (validate(source, wrong, data={"x": [1, 2, 3]}).verdict, result.verdict, result.calls) == (
        "match",
        "differs",
        2,
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"picture": np.ones((1, 6, 8, 3))}, 'the data has "picture", but the inputs are "image"'),
        ({"image": np.ones((1, 8, 6, 3))}, r"is \[1,8,6,3\], not \[1,6,8,3\]"),
        ({"image": np.full((1, 6, 8, 3), "a")}, "does not fit float32"),
        (__file__, "not an .npz"),
    ],
)
def test_unfit_data_is_explained(data, message):
    with pytest.raises(UsageError, match=message):
        validate(CNN, data=data)


def test_the_round_trip_counts_operators():
    trip = validate(CNN, round_trip=True).round_trip
    assert (trip.passed, trip.operators_before, trip.operators_after) == (True, 5, 5)


def test_an_export_that_differs_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setitem(PLAIN, "SOFTMAX", PLAIN["LOG_SOFTMAX"])
    with pytest.raises(ValidationError, match="op 4, SOFTMAX"):
        tflite2tf.convert(CNN, tmp_path / "model", validate=True)
    assert not list(tmp_path.iterdir())


def test_the_report_is_one_page_in_which_names_stay_text(tmp_path):
    name = '<script src="x.js">&'
    validate(build(op("SIN", op("ABS", feed(3)), out=result(name=name))).data, report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page and "&lt;script src=&quot;x.js&quot;&gt;&amp;" in page
    assert "Match" in page and page.count("<circle") == 2 and "http:" not in page
    (tmp_path / "notes.html").write_text("mine")
    with pytest.raises(UsageError, match="not an earlier report"):
        validate(CNN, report=tmp_path / "notes.html")


def test_a_worker_survives_a_crash_and_a_hang():
    crashing, sleeping = Worker("os"), Worker("time")
    with pytest.raises(RuntimeFailure, match="ended with status 7"):
        crashing.call("_exit", 7)
    assert crashing.call("getcwd")
    with pytest.raises(RuntimeUnavailable, match="did not finish"):
        sleeping.call("sleep", 60, timeout=0.5)
