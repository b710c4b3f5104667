"""Exports pass, and a fault that is planted in one does not."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import tflite2tf
from tests.support.models import build
from tests.support.networks import cnn, integer_cnn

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
    assert {check.place.split()[-1] for check in sound.operators if check.isolated} >= {
        "CONV_2D",
        "DEPTHWISE_CONV_2D",
        "SOFTMAX",
    }
    edit_weights(files[1], (4, 1, 3, 3), np.flip)
    broken = tflite2tf.validate(*files)
    assert broken.verdict == "differs" and "DEPTHWISE_CONV_2D" in broken.reason
