"""A .litertlm as Google's own builder writes it."""

from litert_lm_builder import litertlm_builder as lm

import tflite2tf
from tests.importer.test_stored_constants import with_external_weights
from tests.support.models import build, feed, op
from tests.support.networks import cnn


def test_models_weights_and_tokenizers_come_out_as_they_went_in(tmp_path):
    files = {
        "weights.bin": with_external_weights(tmp_path, "tflite_weights"),
        "embedder.tflite": build(op("ABS", feed(2))).data,
        "tokenizer.json": b'{"vocab": ["a", "b"]}',
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    builder, bundle = lm.LitertLmFileBuilder(), tmp_path / "chat.litertlm"
    builder.add_hf_tokenizer(str(tmp_path / "tokenizer.json"))
    builder.add_tflite_model(str(tmp_path / "model.tflite"), lm.TfLiteModelType.PREFILL_DECODE)
    builder.add_tflite_model(str(tmp_path / "embedder.tflite"), lm.TfLiteModelType.EMBEDDER)
    builder.add_tflite_weights(str(tmp_path / "weights.bin"), lm.TfLiteModelType.PREFILL_DECODE)
    with bundle.open("wb") as stream:
        builder.build(stream)

    assert tflite2tf.members(bundle) == ["tf_lite_prefill_decode", "tf_lite_embedder"]
    model = tflite2tf.load(bundle, member="prefill_decode")
    assert model.packed_files["tokenizer.json"].numpy().tobytes() == files["tokenizer.json"]
    exports = [tflite2tf.convert(each, tmp_path / f"{n}.pb") for n, each in enumerate([model, build(cnn()).data])]
    assert exports[0].destination.read_bytes() == exports[1].destination.read_bytes()
