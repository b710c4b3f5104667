import pytest

import tflite2tf
from tests.passes.test_new_sizes import NETWORKS, NEW, OLD, made_for
from tflite2tf.passes import new_sizes
from tflite2tf.validator.resized_part import RESIZED_NOTE


@pytest.mark.parametrize("sizes", [NEW, (None, None)], ids=["fixed", "free"])
@pytest.mark.parametrize(
    "name", ["classifier", "greatest", "image pooling", "detector", "tokens", "decoder", "channels"]
)
def test_an_export_for_other_sizes_passes(name, sizes, tmp_path):
    source = made_for(NETWORKS[name], OLD).data
    export = tflite2tf.convert(source, tmp_path / "model.onnx", input_shape={"image": (1, *sizes, 3)}).destination
    result = tflite2tf.validate(source, export)
    assert result.passed and RESIZED_NOTE in result.notes, result.reason
    assert len(result.input_shapes) == (1 if sizes == NEW else 3)


def test_a_pool_that_has_kept_its_old_window_differs(tmp_path, monkeypatch):
    source = made_for(NETWORKS["classifier"], OLD).data
    with monkeypatch.context() as patch:
        patch.setitem(new_sizes._RULES, "AVERAGE_POOL_2D", lambda site, node: False)
        export = tflite2tf.convert(source, tmp_path / "model.onnx", input_shape={"image": (1, 10, 8, 3)}).destination
    assert tflite2tf.validate(source, export).verdict == "differs"
