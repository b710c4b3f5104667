from concurrent.futures import ThreadPoolExecutor

from scripts import validate_models
from tests.support.models import build, feed, op


def test_a_model_without_a_reference_fails_the_script(tmp_path, monkeypatch):
    (tmp_path / "sound.tflite").write_bytes(build(op("ABS", feed(2))).data)
    monkeypatch.setattr(validate_models, "ProcessPoolExecutor", ThreadPoolExecutor)
    for verdict, status in (("match", 0), ("not validated", 1), ("differs", 1), ("refused", 1)):
        monkeypatch.setattr(validate_models, "check", lambda *_, verdict=verdict: (verdict, "there is no reference"))
        assert validate_models.main([tmp_path]) == status
