"""A .litertlm as Google's own builder writes it."""

import io

import pytest
from litert_lm_builder import litertlm_builder as lm
from litert_lm_builder.litertlm_peek import peek_litertlm_file

import tflite2tf
from tests.importer.test_stored_constants import with_external_weights
from tests.support.models import build, feed, op
from tests.support.networks import cnn
from tflite2tf.containers import open_source


@pytest.fixture
def built(tmp_path):
    """The bundle, and the files in it."""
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
    return bundle, files


def test_models_weights_and_tokenizers_come_out_as_they_went_in(built, tmp_path):
    bundle, files = built
    assert tflite2tf.members(bundle) == ["tf_lite_prefill_decode", "tf_lite_embedder"]
    model = tflite2tf.load(bundle, member="prefill_decode")
    assert model.packed_files["tokenizer.json"].numpy().tobytes() == files["tokenizer.json"]
    exports = [tflite2tf.convert(each, tmp_path / f"{n}.pb") for n, each in enumerate([model, build(cnn()).data])]
    assert exports[0].destination.read_bytes() == exports[1].destination.read_bytes()


@pytest.mark.parametrize("member", ["prefill_decode", "embedder"])
def test_its_reader_unpacks_a_rewritten_bundle(member, built, tmp_path):
    def unpacked(bundle):
        folder = tmp_path / bundle.stem
        folder.mkdir()
        peek_litertlm_file(str(bundle), str(folder), io.StringIO())
        return {path.name: path.read_bytes() for path in folder.iterdir()}

    bundle, _ = built
    edits = {"input_shape": {"t0": [3]}} if member == "embedder" else {}
    result = tflite2tf.convert(bundle, tmp_path / "new.litertlm", member=member, **edits)
    before, after = unpacked(bundle), unpacked(result.destination)
    (changed,) = (name for name in before | after if before[name] != after[name])
    assert changed.endswith(f"{member}.tflite") and after[changed] == open_source(result.destination, member).data
    assert any("unused" in note for note in result.notes) == (member == "prefill_decode")
    assert tflite2tf.validate(bundle, result.destination).passed
