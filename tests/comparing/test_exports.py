"""A model beside its exports, and two exports."""

import pytest

from tests.support.comparing import ROWS, chain, changed, erring
from tests.support.models import build
from tests.support.networks import cnn, integer_cnn
from tflite2tf import UsageError, compare, convert


@pytest.mark.parametrize("suffix", [".onnx", ".py", ""])
def test_an_export_with_one_changed_layer(suffix, tmp_path):
    tuned = convert(chain(changed(2)), tmp_path / f"tuned{suffix}").destination
    for found in (compare(chain(), tuned, data=ROWS[:3]), compare(tuned, chain(), data=ROWS[:3])):
        assert {layer.paired_by for layer in found.layers} == {"origin"} and not found.unpaired
        assert erring(found, "own") == ["layer2"]
        assert erring(found, "accumulated") == ["layer2", "layer3"]
        [moved] = found.moved_weights
        assert "layer2" in moved.a and len(found.weights) == 8


@pytest.mark.parametrize("suffix", [".onnx", ".py"])
def test_two_exports_of_one_format(suffix, tmp_path):
    first = convert(chain(), tmp_path / f"first{suffix}").destination
    found = compare(first, convert(chain(changed(2)), tmp_path / f"second{suffix}").destination, data=ROWS[:3])
    [culprit] = erring(found, "own")
    assert culprit.startswith("layer2") and erring(found, "accumulated")[-1].startswith("layer3")
    assert found.outputs[0].deviation.relative > 0.01
    assert found.moved_weights[0].deviation.relative == pytest.approx(0.2)


def test_an_export_in_another_layout_and_of_a_part(tmp_path):
    model = build(cnn()).data
    export = convert(model, tmp_path / "m.onnx", channels_first=True, batch=2, outputs="deep").destination
    found = compare(model, export)
    assert [layer.a for layer in found.layers] == ["image", "stem", "deep"]
    assert erring(found, "own") == [] and found.outputs[0].deviation.relative < 1e-5


def test_the_layers_of_another_models_export_are_not_guessed(tmp_path):
    codes = build(integer_cnn()).data
    floats = convert(codes, tmp_path / "float.tflite", quantization="float").destination
    found = compare(floats, convert(codes, tmp_path / "m.onnx").destination)
    assert found.outputs[0].deviation.largest < 0.1
    assert not found.layers and found.notes[-1].startswith("No layers were paired")
    assert found.weights and max(weight.deviation.relative for weight in found.weights) < 1e-5


def test_a_back_end_needs_a_keras_export():
    with pytest.raises(UsageError, match="neither model"):
        compare(chain(), chain(), backend="jax")
