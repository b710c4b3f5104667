import numpy as np
import pytest

import tflite2tf
from tests.support.decoders import decoder
from tests.support.runtimes import assert_same
from tests.support.torch_runtime import USER, torch_export


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    return torch_export(decoder(), tmp_path_factory.mktemp("decoder"))


def test_a_decoder_is_stock_layers_with_one_table(export):
    _, source, _ = export
    classes, shapes, _ = USER.call("contents", source)
    assert (classes["Embedding"], classes["Linear"], classes["RMSNorm"]) == (1, 14, 5) and len(shapes) == 20
    assert "enable_gqa=True" in source.read_text()


def test_fx_export_and_compile_take_a_decoder(export):
    results = USER.call("through_each_tool", *export[1:])
    for way in ("fx", "export", "compile"):
        for want, got in zip(results["eager"], results[way], strict=True):
            assert_same(want, got)


def test_half_and_to_move_all_of_a_decoder(export):
    outputs, types = USER.call("in_half", *export[1:])
    assert types == {"torch.float16"}
    np.testing.assert_allclose(outputs[0], USER.call("call", *export[1:])[0], atol=0.2)
    assert USER.call("devices_after_moving", *export[1:]) == {"meta"}


def test_a_tuned_decoder_goes_back(export, tmp_path):
    data, source, feeds = export
    tuned = USER.call("tune", source, feeds, tmp_path / "tuned.safetensors")
    tflite2tf.update(data, tmp_path / "tuned.safetensors", tmp_path / "new.tflite")
    again = tflite2tf.convert(tmp_path / "new.tflite", tmp_path / "again.py", format="torch")
    assert_same(tuned[0], USER.call("call", again.destination, feeds)[0])
