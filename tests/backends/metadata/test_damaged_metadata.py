"""Damaged metadata is kept or refused, and never a crash."""

import subprocess
import sys
from pathlib import Path

from tests.backends.metadata.test_describing import translated
from tests.backends.metadata.test_following import FILES, KINDS, anchors_for, masker, raw_detector, statistics
from tests.backends.metadata.test_packing import newer_metadata
from tests.support.metadata import described, tensor, with_blob
from tests.support.models import feed, op
from tests.support.networks import cnn, integer_cnn

FUZZ = Path(__file__).parents[3] / "scripts/fuzz.py"


def save_models(folder):
    photo = statistics(tensor("photo", "Bytes.", mean=[1, 2, 3], std=4), 0, 255)
    models = {
        "translated": translated(),
        "mask": masker(),
        "detector": raw_detector(anchors_for(8, 16), classes=5),
        "newer": with_blob(cnn(), newer_metadata()),
        "sound": described(op("ABS", feed(1, 5)), [tensor(audio=(8000, 1))], [KINDS], FILES),
        **{kind: described(integer_cnn(kind), [photo], [statistics(KINDS, 0, 1)], FILES) for kind in ("int8", "uint8")},
    }
    for name, data in models.items():
        (folder / f"{name}.tflite").write_bytes(data)


def test_seeded_mutations_give_no_findings(tmp_path):
    save_models(tmp_path)
    done = subprocess.run([sys.executable, FUZZ, tmp_path, "--count=300"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    counts = {outcome: int(count) for count, outcome in map(str.split, done.stdout.splitlines())}
    assert min(counts["converted"], counts["refused"]) > 50
