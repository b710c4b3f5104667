"""Exports pass, and a fault that is planted in one does not."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import tflite2tf
from tests.support.layer_cases import conv
from tests.support.models import build, feed, op, random
from tests.support.networks import cnn, integer_cnn
from tests.support.recurrent import CELLS
from tests.support.recurrent_loops import add, fused_lstm, loop, tanh

MODELS = {"float": cnn, "int8": integer_cnn, "uint8": lambda: integer_cnn("uint8")}


def converted(case, folder, **options):
    (folder / "model.tflite").write_bytes(build(case).data)
    tflite2tf.convert(folder / "model.tflite", folder / "model.onnx", **options)
    return folder / "model.tflite", folder / "model.onnx"


def edit_weights(path, shape, change):
    model = onnx.load(path)
    (tensor,) = (tensor for tensor in model.graph.initializer if tuple(tensor.dims) == shape)
    tensor.CopyFrom(numpy_helper.from_array(change(numpy_helper.to_array(tensor)), tensor.name))
    onnx.save(model, path)


@pytest.mark.parametrize("mode", ["qdq", "exact", "float"])
@pytest.mark.parametrize("name", MODELS)
def test_a_sound_export_passes_and_a_flipped_filter_is_traced(name, mode, tmp_path):
    files = converted(MODELS[name](), tmp_path, quantization=mode)
    sound = tflite2tf.validate(*files, per_op=True)
    assert sound.passed, sound.reason
    assert {check.operator for check in sound.operators if check.isolated} >= {
        "CONV_2D",
        "DEPTHWISE_CONV_2D",
        "SOFTMAX",
    }
    edit_weights(files[1], (4, 1, 3, 3), np.flip)
    broken = tflite2tf.validate(*files)
    assert broken.verdict == "differs" and "DEPTHWISE_CONV_2D" in broken.reason


def test_a_bias_that_is_a_few_steps_off_is_found(tmp_path):
    files = converted(integer_cnn(), tmp_path)
    edit_weights(files[1], (5,), lambda bias: bias + 4000)  # a step of the result is some 1100 of these
    broken = tflite2tf.validate(*files)
    assert broken.verdict == "differs" and "FULLY_CONNECTED" in broken.reason


def test_exact_allows_no_step(tmp_path):
    files = converted(integer_cnn(), tmp_path, quantization="exact")
    edit_weights(files[1], (192, 5), lambda codes: codes ^ 1)
    assert tflite2tf.validate(*files).verdict == "differs"


def test_a_wrong_transpose_at_the_output_is_found(tmp_path):
    files = converted(conv(feed(1, 4, 4, 2), 3, 1, 1, 2), tmp_path)
    model = onnx.load(files[1])
    model.graph.node[-1].attribute[0].ints[:] = [0, 3, 2, 1]
    onnx.save(model, files[1])
    assert tflite2tf.validate(*files).verdict == "differs"


def test_state_that_is_not_handed_on_is_found(tmp_path):
    files = converted(fused_lstm(), tmp_path)
    assert tflite2tf.validate(*files, per_op=True).verdict == "match"
    model = onnx.load(files[1])
    (last,) = (node for node in model.graph.node if model.graph.output[-1].name in node.output)
    last.CopyFrom(onnx.helper.make_node("Identity", [model.graph.input[-1].name], last.output))
    onnx.save(model, files[1])
    assert tflite2tf.validate(*files).verdict == "differs"


@pytest.mark.parametrize("options", [{"batch": "dynamic"}, {"channels_first": True}, {"outputs": "deep"}], ids=str)
def test_options_validate_in_qdq(options, tmp_path):
    result = tflite2tf.validate(*converted(integer_cnn(), tmp_path, **options))
    assert result.passed, result.reason


def test_a_dynamic_range_recurrence_whose_last_result_is_also_its_state(tmp_path):
    def dense(x):
        weights = random(CELLS, x.shape[-1], dtype="int8", low=-127).quantized(0.01)
        return op("FULLY_CONNECTED", x, weights, None, out="float32", table="FullyConnectedOptions")

    steps = loop(lambda x, state: [tanh(add(dense(x), dense(state)))])[1]
    last = op("STRIDED_SLICE", steps, [-1], [0], [1], shrink_axis_mask=1)
    result = tflite2tf.validate(*converted(tanh(last), tmp_path, quantization="float"))
    assert result.passed, result.reason
