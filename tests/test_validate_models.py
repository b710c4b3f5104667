from concurrent.futures import ThreadPoolExecutor

from scripts import validate_models
from tests.support.models import build, feed, op


def test_a_model_without_a_reference_fails_the_script(tmp_path, monkeypatch):
    (tmp_path / "sound.tflite").write_bytes(build(op("ABS", feed(2))).data)
    monkeypatch.setattr(validate_models, "ProcessPoolExecutor", ThreadPoolExecutor)
    for verdict, status in (("match", 0), ("not validated", 1), ("differs", 1), ("refused", 1)):
        monkeypatch.setattr(validate_models, "check", lambda *_, verdict=verdict: (verdict, "there is no reference"))
        assert validate_models.main([str(tmp_path)]) == status


def test_the_parts_together_cover_every_other_format(tmp_path, monkeypatch):
    (tmp_path / "sound.tflite").write_bytes(build(op("ABS", feed(2))).data)
    formats = []
    monkeypatch.setattr(validate_models, "ProcessPoolExecutor", ThreadPoolExecutor)
    monkeypatch.setattr(validate_models, "check", lambda job: formats.append(job.format) or ("match", ""))
    for turn in (7, 8):
        assert validate_models.main(["--all-formats", str(tmp_path), "--part", f"{turn}/2"]) == 0
    assert sorted(formats) == ["graphdef", "keras", "onnx", "pbtxt", "python", "tflite", "torch"]
