"""Quantization tables that LiteRT rejects or misreads are repaired in its copy, and in every file that we write."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import tflite2tf
from tests.support.models import build, feed, op, random, result
from tests.support.networks import SAME
from tests.support.tuning import updated
from tflite2tf.cli import main

SCALES = np.float32([0.002, 0.003, 0.004])
STRAY_AXIS = build(
    op(
        "DEPTHWISE_CONV_2D",
        feed(1, 4, 4, 3, dtype="int8").quantized(0.02),
        random(1, 3, 3, 3, dtype="int8", low=-127).quantized(SCALES, axis=3),
        random(3, dtype="int32", name="bias").quantized(SCALES * np.float32(0.02), axis=3),
        out=result("int8", scale=0.05, zero_point=0),
        **SAME,
    )
).data
FILTER = random(1, 3, 3, 32, dtype="int8", low=-127, name="filter").quantized(0.01)
ONE_SCALE = build(op("DEPTHWISE_CONV_2D", feed(1, 4, 4, 32), FILTER, random(32), **SAME)).data


def load(path):
    Interpreter(str(path)).allocate_tensors()


@pytest.mark.parametrize("options", [{}, {"batch": 2}])
def test_a_converted_file_loads(options, tmp_path, capsys):
    (original := tmp_path / "old.tflite").write_bytes(STRAY_AXIS)
    with pytest.raises(ValueError, match="quantized_dimension"):
        load(original)
    conversion = tflite2tf.convert(original, tmp_path / "new.tflite", validate=True, **options)
    load(conversion.destination)
    assert conversion.validation.passed and "That is repaired" in " ".join(conversion.notes)
    for path, is_flawed in ((original, True), (conversion.destination, False)):
        assert main(["inspect", str(path)]) == 0
        assert ('"bias" has a quantized_dimension beyond its axes' in capsys.readouterr().out) == is_flawed


def test_an_updated_file_loads_and_an_untouched_one_stays(tmp_path):
    load(updated(STRAY_AXIS, tmp_path)[0].destination)
    (tmp_path / "untouched").mkdir()
    outcome, _ = updated(STRAY_AXIS, tmp_path / "untouched", lambda name, weight: weight)
    assert outcome.destination.read_bytes() == STRAY_AXIS


@pytest.mark.parametrize("name", ["model", "model.tflite", "model.onnx"])
def test_a_depthwise_filter_with_one_scale_has_it_for_every_channel(name, tmp_path):
    validation = tflite2tf.convert(ONE_SCALE, tmp_path / name, validate=True).validation
    assert validation.verdict == "match"
    assert any('"filter" is a dynamic-range depthwise filter with one scale' in note for note in validation.notes)
