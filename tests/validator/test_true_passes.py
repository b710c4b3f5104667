"""A pass means right: wrong exports that noise and a plain tolerance would miss."""

import flatbuffers
import numpy as np
import pytest

import tflite2tf
from scripts.plant_faults import KINDS, planted
from tests.lowering.plain.test_control_flow import loop
from tests.support.files import edited as edited_file
from tests.support.models import Subgraph, build, constant, feed, op, random, result
from tests.support.networks import cnn, integer_cnn
from tests.support.spoiling import spoil_outputs
from tests.validator.test_validation import edited, shift
from tflite2tf import validate
from tflite2tf.backends.tensorflow.session import TensorFlowSession
from tflite2tf.comparison.magnitudes import ordinary_peak
from tflite2tf_schema import metadata, metadata_reading
from tflite2tf_schema.tflite import bindings as fb


def arithmetic(name, x, y):
    return op(name, x, y, table=f"{name.title()}Options")


def dense(x, bias=None):
    weights = random(5, x.shape[-1] if x.shape else 6, name="weights", rng=np.random.default_rng(0))
    return op("FULLY_CONNECTED", x, weights, bias, table="FullyConnectedOptions")


def verdicts(case, tmp_path, **options):
    """Of the right export, and of one whose weights are off by a hundredth."""
    source = build(case).data if not isinstance(case, bytes) else case
    wrong = edited(source, tmp_path, lambda nodes: shift(nodes["weights"], np.float32(0.01)), **options)
    return validate(source, **options).verdict, validate(source, wrong).verdict


@pytest.mark.parametrize(
    ("entries", "peak"),
    [
        ([0.3, -2, -1e9], 2),
        ([0.5] + [-1e9] * 99, 0.5),
        ([1, -2, 3, 0.5, 2, -1, -1e4], 3),
        ([0, 0, 0, -1e9], 0.01),
        ([1e-9, 1e-5, 1], 1),
        ([3, 2000, -9000, 5000], 9000),
        ([np.nan, -np.inf, -3.4e38, 7], 7),
    ],
)
def test_huge_entries_are_set_aside(entries, peak):
    assert ordinary_peak(np.float32(entries)) == pytest.approx(peak)


@pytest.mark.parametrize("mask", [-1e4, -1e9, -3.4e38])
@pytest.mark.parametrize("options", [{}, {"batch": 2}])
def test_a_mask_hides_no_fault(mask, options, tmp_path):
    case = dense(feed(1, 6), constant([mask, 0.0, mask, mask, 0.5]))
    assert verdicts(case, tmp_path, **options) == ("match", "differs")


def when(condition, x, then):
    a, b = feed(1, 6), feed(1, 6)
    other = op("SLICE", b, [0, 0], [1, 5])
    return op(
        "IF",
        condition,
        x,
        out="float32",
        then_subgraph_index=Subgraph([then(a)], [a]),
        else_subgraph_index=Subgraph([other], [b]),
    )


def above(x, threshold):
    return op("GREATER", op("REDUCE_MIN", x, [0, 1], keep_dims=False), threshold)


def hidden_behind():
    x, code = feed(1, 6), feed(1, dtype="int32")
    yield dense(op("LOG", arithmetic("SUB", x, 2.0)))
    yield dense(op("SQRT", arithmetic("ADD", arithmetic("MUL", x, -0.01), -3.0)))
    yield dense(op("RELU", arithmetic("SUB", x, 700.0)))
    yield when(above(x, 1.5), x, dense)
    yield when(op("EQUAL", code, 77), x, dense)
    yield when(above(x, -9.0), x, lambda inner: when(above(inner, 40.0), inner, dense))


@pytest.mark.parametrize("case", list(hidden_behind()), ids=["log", "root", "relu", "branch", "integer", "nested"])
def test_inputs_are_found_that_exercise_every_operator(case, tmp_path):
    source = build(case).data
    other = tflite2tf.load(source)
    weights = next(node for node in other.nodes() if node.output.name == "weights")
    weights.options = tflite2tf.ir.Constant.of(weights.options.numpy() * np.float32(1.01))
    tflite2tf.convert(other, tmp_path / "other")
    assert (validate(source).verdict, validate(source, tmp_path / "other").verdict) == ("match", "differs")


def test_the_metadata_hints_at_a_range():
    builder = flatbuffers.Builder(0)

    def table(**fields):
        builder.StartObject(6)
        for field, offset in fields.items():
            builder.PrependUOffsetTRelativeSlot(int(field[1]), offset, 0)
        return builder.EndObject()

    def vector(offset):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    high, low = (builder.CreateNumpyVector(np.float32([bound])) for bound in (777.4, 777.1))
    builder.Finish(table(f3=vector(table(f2=vector(table(f5=table(f0=high, f1=low)))))))
    blob = bytes(builder.Output())
    assert (
        metadata_reading.input_ranges(blob) == [pytest.approx((777.1, 777.4))]
        and metadata_reading.input_ranges(blob[:30]) == []
    )

    def describe(record, graph):
        record.buffers.append(fb.BufferT(np.frombuffer(blob, np.uint8)))
        record.metadata = [fb.MetadataT(metadata.NAME, len(record.buffers) - 1)]

    bucket = op("BUCKETIZE", feed(4), boundaries=[777.0, 777.5], out="int32")
    case = op("SQRT", op("CAST", arithmetic("MUL", op("FLOOR_MOD", bucket, 2), 1), out="float32"))
    assert validate(build(case).data).operators[-1].status == "not compared"
    assert validate(edited_file(case, describe)).operators[-1].status == "matched"


def test_what_no_input_exercises_is_not_compared_and_the_verdict_says_so():
    x = feed(1, 6)
    found = validate(build(dense(op("LOG", op("NEG", op("EXP", op("TANH", x)))))).data)
    assert (found.verdict, found.tally) == ("match", "3 matched, 0 differ, 2 not compared")
    assert "no input exercised 2 of 5 operators, from subgraph 0, op 3, LOG" in found.reason
    never = validate(build(when(above(op("TANH", x), 2.0), x, dense)).data)
    assert never.operators[-1].status == "not compared" and "no input exercised" in never.reason


def amplified():
    x = op("FULLY_CONNECTED", feed(8, 300), random(30, 300), table="FullyConnectedOptions")
    for _ in range(2):
        x = op("SIN", arithmetic("MUL", x, 20.0))
    return build(x).data


def test_drift_is_held_against_how_far_litert_itself_moves(monkeypatch):
    source = amplified()
    right = validate(source)
    [output] = right.outputs
    assert right.verdict == "drift" and output.difference.error <= 3 * output.evidence.error < 0.5
    assert f"LiteRT's own moves by {output.evidence} under noise of" in right.reason

    spoil_outputs(monkeypatch, lambda array: array + np.float32(0.5))
    monkeypatch.setattr(TensorFlowSession, "optimizer", "")
    wrong = validate(source)
    assert wrong.verdict == "differs" and "LiteRT's own moves only by" in wrong.reason


def test_a_change_on_purpose_is_called_that(tmp_path):
    found = validate(build(integer_cnn()).data, quantization="float", report=tmp_path / "report.html")
    assert found.passed and found.changed_by == ["--quantization float"]
    assert f'on purpose by --quantization float: output "scores" moved by {found.outputs[0].difference}' in found.reason
    assert 'unchanged">' not in (tmp_path / "report.html").read_text()
    assert validate(build(cnn()).data, quantization="float").changed_by == []


def test_a_loop_with_rounded_weights_has_no_allowance(tmp_path):
    source = build(loop(3, lambda x: op("TANH", arithmetic("MUL", x, random(3, name="gain"))), feed(3))).data

    def plant(nodes):
        tensor = nodes["gain/float16"].attr["value"].tensor
        tensor.tensor_content = (np.frombuffer(tensor.tensor_content, np.float16) * np.float16(1.03)).tobytes()

    assert validate(source, weights_dtype="float16").passed
    assert validate(source, edited(source, tmp_path, plant, weights_dtype="float16")).verdict == "differs"


def test_an_overflowing_accumulator_is_named_and_is_no_fault():
    x = feed(1, 8, dtype="int8").quantized(1.0)
    weights, bias = constant(np.full((2, 8), 127), "int8").quantized(1e-7), constant([2**31 - 99] * 2).quantized(1e-7)
    case = op("FULLY_CONNECTED", x, weights, bias, out=result("int8", scale=2.0), table="FullyConnectedOptions")
    found = validate(build(case).data, quantization="float")
    assert found.passed and "accumulator overflows in subgraph 0, op 0, FULLY_CONNECTED" in found.reason


def masked_attention():
    x = op("PAD", feed(1, 4, 6), [[0, 0], [1, 1], [0, 0]])
    scores = op("BATCH_MATMUL", op("TANH", x), op("BATCH_MATMUL", x, random(6, 6), adj_y=False), adj_y=True)
    masked = arithmetic("SUB", arithmetic("MUL", scores, 0.4), np.triu(np.full((6, 6), 1e9, np.float32), 1))
    return op("BATCH_MATMUL", op("SOFTMAX", masked, beta=1.0), x, adj_y=False)


def guarded_logarithm():
    magnitude = op("MINIMUM", op("ABS", feed(1, 64)), 3000.0)
    return op("LOG", arithmetic("ADD", magnitude, 1e-6))


def hashed_ids():
    ids = feed(8, dtype="int64", low=0)
    return op("GATHER", random(97, 2), op("FLOOR_MOD", arithmetic("MUL", ids, np.int64(100_003)), np.int64(97)), axis=0)


def test_planted_faults_of_every_kind_are_caught():
    models = [
        build(case).data for case in (cnn(), integer_cnn(), masked_attention(), guarded_logarithm(), hashed_ids())
    ]
    outcomes = [outcome for model in models for outcome in planted(model, 7, seed=1)]
    assert {outcome.kind for outcome in outcomes} == set(KINDS) and len(outcomes) >= 15
    assert [outcome for outcome in outcomes if outcome.verdict != "differs"] == []
    assert [validate(model).verdict for model in models] == ["match"] * 5
