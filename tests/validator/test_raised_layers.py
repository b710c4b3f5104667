"""Exports whose operators stand for several of the original's, whose state is explicit, or whose batch is free."""

import numpy as np
import pytest

import tflite2tf
from tests.lowering.recurrent.test_integer_lstm import wide
from tests.support.layered_exports import use_layers
from tests.support.models import Subgraph, build, feed, op, random, result
from tests.support.recurrent import hybrid, lstm, lstm_parameters
from tests.support.spoiling import spoil_outputs
from tests.support.state_models import assign, call_once, handle, initializer, read
from tflite2tf.backends import FORMATS
from tflite2tf.backends.tensorflow.session import TensorFlowSession
from tflite2tf.ir import Quantization
from tflite2tf.options import Options
from tflite2tf.planning import prepare
from tflite2tf.runtimes.session import Results


def codes(scale, zero_point=0):
    return result("int8", scale=scale, zero_point=zero_point)


def dense(x, weights, **details):
    return op("FULLY_CONNECTED", x, weights, None, table="FullyConnectedOptions", **details)


def convolution(image, weights, bias, **details):
    return op(
        "CONV_2D", image, weights, bias, table="Conv2DOptions", padding="VALID", stride_w=1, stride_h=1, **details
    )


def integer_conv_1d():
    image = op("RESHAPE", feed(1, 30, 4, dtype="int8", scale=0.02), [1, 1, 30, 4])
    bias = random(5, dtype="int32", scale=1e-4)
    sums = convolution(image, random(5, 1, 3, 4, dtype="int8", scale=0.005), bias, out=codes(0.02))
    return op("RESHAPE", sums, [1, 28, 5])


def hybrid_dilation():
    image = op("SPACE_TO_BATCH_ND", feed(1, 8, 8, 3), [2, 2], [[0, 0], [0, 0]])
    sums = convolution(image, hybrid(4, 3, 3, 3), random(4, low=0, high=0))
    return op("ADD", op("BATCH_TO_SPACE_ND", sums, [2, 2], [[0, 0], [0, 0]]), random(4), table="AddOptions")


def hybrid_attention():
    x = feed(1, 5, 16)
    queries, keys, values = (
        op("TRANSPOSE", op("RESHAPE", dense(x, hybrid(8, 16)), [1, 5, 2, 4]), [0, 2, 1, 3]) for _ in range(3)
    )
    scores = op("MUL", op("BATCH_MATMUL", queries, keys, adj_y=True), 0.5, table="MulOptions")
    heads = op("BATCH_MATMUL", op("SOFTMAX", scores, beta=1.0), values, adj_y=False)
    return dense(op("RESHAPE", op("TRANSPOSE", heads, [0, 2, 1, 3]), [1, 5, 8]), hybrid(6, 8), keep_num_dims=True)


def integer_swish():
    x = op("QUANTIZE", feed(1, 400), out=codes(0.004))
    wider = op("MUL", x, random(1, dtype="int8", low=127, scale=0.1), out=codes(0.05), table="MulOptions")
    gate = op("LOGISTIC", wider, out=codes(1 / 256, -128))
    return op("MUL", wider, gate, out=codes(0.001), table="MulOptions")


def last_step(sequence):
    return op("STRIDED_SLICE", sequence, [0, -1, 0], [0, 0, 0], [1, 1, 1], begin_mask=5, end_mask=7, shrink_axis_mask=2)


def streaming():
    start, resource = call_once(initializer(random(1, 3))), handle()
    state = op("TANH", dense(op("CONCATENATION", read(resource, (1, 3)), feed(1, 20), axis=1), hybrid(3, 23)))
    return Subgraph([op("NEG", state)], effects=[start, assign(resource, state)])


CASES = {
    "convolution between reshapes": (integer_conv_1d(), ["Conv1D", "Clip"]),
    "dilated convolution": (hybrid_dilation(), ["CONV_2D"]),
    "attention": (hybrid_attention(), ["MultiHeadAttention"]),
    "swish": (integer_swish(), ["Clip", "MUL", "Clip", "Silu", "Clip"]),
    "one step of an LSTM": (lstm(lstm_parameters(hybrid)), ["EXPAND_DIMS", "Lstm"]),
    "last step of a hybrid LSTM": (last_step(lstm(lstm_parameters(hybrid), time_major=False)), ["Lstm"]),
    "last step of an integer LSTM": (last_step(wide(time_major=False)), ["Lstm"]),
    "variable": (streaming(), ["CONCATENATION", "FULLY_CONNECTED", "TANH", "NEG"]),
}


@pytest.mark.parametrize("name", CASES)
def test_the_right_export_passes_and_one_with_larger_weights_does_not(name, monkeypatch, tmp_path):
    use_layers(monkeypatch)
    case, operators = CASES[name]
    source = build(case).data
    model = prepare(tflite2tf.load(source), Options(quantization="float"), FORMATS["savedmodel"])
    assert [node.op for node in model.nodes() if node.op != "Const"] == operators
    right = tflite2tf.validate(source, quantization="float")
    assert right.passed and right.changed_by == ["--quantization float"], right.reason
    with monkeypatch.context() as patch:
        dequantize = Quantization.dequantize
        patch.setattr(Quantization, "dequantize", lambda self, codes: dequantize(self, codes) * np.float32(1.03))
        tflite2tf.convert(source, tmp_path / "wrong.pb", quantization="float")
    assert tflite2tf.validate(source, tmp_path / "wrong.pb").verdict == "differs"


def test_a_chain_is_held_to_the_tolerance_of_any_float(monkeypatch):
    use_layers(monkeypatch)
    [check] = tflite2tf.validate(build(CASES["attention"][0]).data, quantization="float").operators
    assert check.end_to_end.error > 1e-3 and check.isolated.error < check.isolated.tolerance == 1e-4


@pytest.mark.parametrize("name", ["attention", "last step of a hybrid LSTM"])
def test_rounded_weights_in_a_chain(name, monkeypatch):
    use_layers(monkeypatch)
    found = tflite2tf.validate(build(CASES[name][0]).data, quantization="float", weights_dtype="bfloat16")
    assert found.passed, found.reason


def test_a_batch_that_was_freed_unasked_is_tried_at_several_sizes(monkeypatch):
    use_layers(monkeypatch, frees_batch=True)
    source = build(CASES["attention"][0]).data
    assert tflite2tf.validate(source, quantization="float").passed

    spoil_outputs(monkeypatch, lambda array: array[::-1])
    assert tflite2tf.validate(source, quantization="float").verdict == "differs"


@pytest.mark.parametrize(
    ("declares", "factor", "verdict"), [(True, 3, "match"), (False, 3, "differs"), (True, 2**40, "differs")]
)
def test_a_runtime_without_64_bit_numbers_is_judged_by_their_values(declares, factor, verdict, monkeypatch):
    run = TensorFlowSession._run

    def narrowed(*arguments):
        narrow = {"int64": np.int32, "float64": np.float32}
        return Results(*({key: x.astype(narrow[x.dtype.name]) for key, x in each.items()} for each in run(*arguments)))

    monkeypatch.setattr(TensorFlowSession, "_run", narrowed)
    monkeypatch.setattr(TensorFlowSession, "narrows_64_bits", declares)
    product = op("MUL", op("ARG_MAX", feed(6, 9), 1, out="int64", output_type="int64"), np.int64(factor))
    assert tflite2tf.validate(build([product, op("CAST", product, out="float64")]).data).verdict == verdict
