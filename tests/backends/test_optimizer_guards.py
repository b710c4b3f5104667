"""Patterns that Grappler or oneDNN would rewrite into something else."""

import numpy as np
import pytest

import tflite2tf
from tests.support.cases import check, table
from tests.support.models import build, constant, feed, given, op, random
from tests.support.networks import SAME
from tests.support.runtimes import assert_same_results, calls_of, op_types, run_litert, run_saved_model
from tflite2tf.backends.tensorflow import program


def number(data):
    return constant(data, "float32")


def inner(*shape):
    """Arithmetic on a bare input is clamped, which stops most rewrites by itself."""
    return op("TANH", feed(*shape))


def add(x, y):
    return op("ADD", x, y)


def mul(x, y):
    return op("MUL", x, y)


def conv(x, channels=3):
    return op("CONV_2D", x, random(channels, 1, 1, x.shape[3]), random(channels), **SAME)


def dense(x, bias=True):
    return op("FULLY_CONNECTED", x, random(4, 3), random(4) if bias else None)


def normalized(x, axes, scale, offset):
    """As tf.nn.moments and tf.nn.batch_normalization write it."""
    mean = op("MEAN", x, axes, keep_dims=True)
    variance = op("MEAN", op("SQUARED_DIFFERENCE", x, mean), axes, keep_dims=True)
    factor = mul(op("RSQRT", add(variance, number(1e-3))), scale)
    return add(mul(x, factor), op("SUB", offset, mul(mean, factor)))


def leaky_maximum(slope):
    x = inner(2, 3)
    return op("MAXIMUM", x, mul(x, number(slope)))


def mask():
    return op("CAST", given(np.ones((3, 4), np.int32)), out="float32")


def residual_block():
    return op("LEAKY_RELU", add(conv(feed(1, 4, 5, 3)), inner(1, 4, 5, 3)), alpha=0.1)


def masked_scores():
    return add(inner(3, 4), add(mul(mask(), number(1e9)), number(-1e9)))


def stacked():
    return op("PACK", inner(2, 3), inner(2, 3), values_count=2, axis=0)


def with_inner_output(y):
    return [y.producer.inputs[0], y]


MISFUSED = [
    residual_block(),
    normalized(inner(1, 4, 5, 3), [1, 2], number(1.5), number(0.3)),
    normalized(inner(1, 4, 5, 3), [1, 2], random(4, 5, 3), random(4, 5, 3)),
    normalized(inner(1, 4, 5), [2], random(1, 1, 5), random(1, 1, 5)),
    with_inner_output(normalized(inner(1, 4, 5, 3), [1, 2], random(3), random(3))),
    leaky_maximum(1.5),
    leaky_maximum([[[0.3]]]),
    add(dense(feed(1, 3), bias=False), random(1, 1, 4)),
    add(mul(op("BATCH_MATMUL", feed(1, 2, 4, 3), feed(1, 2, 4, 3), adj_y=True), number(0.5)), inner(2, 1, 4, 4)),
    add(conv(feed(1, 4, 5, 3)), op("PAD", inner(1, 4, 5, 2), [[0, 0], [0, 0], [0, 0], [0, 1]])),
    op("DEPTHWISE_CONV_2D", conv(feed(1, 7, 3, 1), 1), random(1, 1, 1, 1), number([0]), **SAME),
]
REGROUPED = [
    masked_scores(),
    add(add(mul(mask(), number(1e9)), number(-1e9)), random(3, 4)),
    mul(mul(op("SUB", number(1), mask()), number(-3e38)), number(1.44)),
    op("SUB", add(mul(inner(9), number(9)), number(1.5 * 2**23)), number(1.5 * 2**23)),  # a way to round
    add(conv(feed(1, 4, 5, 3)), random(1, 4, 5, 1)),
    add(dense(feed(1, 3)), random(1, 1)),
]
REPLACED = [
    op("FLOOR", op("DIV", given(np.arange(0, 4100, 41), "float32"), number(41))),
    op("SIN", op("STRIDED_SLICE", stacked(), [0, 0], [1, 0], [1, 1], shrink_axis_mask=1, new_axis_mask=2)),
    op("SIN", op("POW", feed(1, 3), number(np.full((2, 3), 2)))),
    op("LOGICAL_NOT", op("LESS", op("LOG", given([-1.0, 0.5, 2.0])), number(0))),
    op("REDUCE_MIN", op("SQRT", dense(feed(30, 3))), [1], keep_dims=False),
    *(op("ARG_MAX", op(f, dense(feed(30, 3))), 1, out="int32", output_type="int32") for f in ("RELU", "FLOOR", "SIGN")),
]


def second_half(*shape, **details):
    return op("SPLIT", 0, feed(*shape, **details), out=2, num_splits=2)[1]


def doubled(x):
    return op("RESHAPE", op("PACK", x, x, values_count=2, axis=1), [-1])


MISREAD = [
    doubled(second_half(4, 3)),
    doubled(second_half(4, 3, dtype="int32")),
    doubled(op("TOPK_V2", feed(2, 5), 3, out=["float32", "int32"])[1]),
    op(
        "SIN",
        mul(op("UNPACK", inner(2, 1, 2, 1, 3, 1, 4), out=2, num=2, axis=0)[1], number(np.ones((1, 1, 2, 1, 2, 1)))),
    ),
]


@table(MISFUSED + REGROUPED + REPLACED + MISREAD)
def test_the_result_survives_the_optimizers(case):
    check(case, variants=("dynamic",))


def test_a_bias_behind_a_grouped_convolution_is_not_fused_with_it():
    grouped = op("CONV_2D", feed(2, 3, 2, 4), random(6, 3, 1, 2), number(np.zeros(6)), **SAME)
    check(add(op("TRANSPOSE", grouped, [0, 1, 2, 3]), random(6)), variants=("dynamic",))


@table([residual_block(), masked_scores()])
def test_the_guards_survive_being_saved_again(case):
    built = build(case)
    assert_same_results(run_litert(built), run_saved_model(built.data, calls_of(built), trainable=True))


def test_the_guards_leave_no_trace_in_tflite():
    x = normalized(inner(1, 4, 5, 3), [1, 2], random(3), random(3))
    result = tflite2tf.validate(build(op("DIV", op("LEAKY_RELU", x, alpha=0.1), number(41))).data, round_trip=True)
    assert result.passed, result.reason
    assert result.round_trip.operators_after <= result.round_trip.operators_before


def test_a_plain_residual_block_needs_no_guard():
    block = op("RELU", add(conv(feed(1, 4, 5, 3)), inner(1, 4, 5, 3)))
    assert sorted(op_types(build(block).data)) == ["AddV2", "BiasAdd", "Conv2D", "Relu", "Tanh"]


@pytest.mark.parametrize("after", [lambda y: y, lambda y: [op("FLOOR", y), op("ABS", y)], lambda y: op("FLOOR", y)])
def test_the_validator_does_not_take_a_rewrite_for_drift(after, monkeypatch):
    monkeypatch.setattr(program, "guard", lambda scope: None)
    scores = add(dense(inner(3, 3)), add(mul(op("SIGN", op("EXP", inner(3, 4))), number(1e9)), number(-1e9)))
    result = tflite2tf.validate(build(after(scores)).data)
    assert result.verdict == "differs"
    assert "once TensorFlow has optimized the graph" in result.reason


def test_a_gate_that_is_an_output_survives_its_fusion():
    x = feed(2, 8)
    gate = op("LOGISTIC", x)
    check([gate, op("MUL", x, gate, table="MulOptions")])
