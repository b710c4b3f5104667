"""Saves the models that tests build, for scripts/fuzz.py: `python -m tests.support.corpus FOLDER [TESTS...]`."""

import sys
import zlib
from pathlib import Path

import pytest

from tests.support.containers import every_kind
from tests.support.models import Built, build, feed, op, random


def save_containers(folder):
    for name, data in every_kind(build(op("ADD", feed(2, 3), random(3))).data).items():
        (folder / name).write_bytes(data)


class _Collector:
    """Ends each test at its first model."""

    def __init__(self, folder):
        self._folder = folder

    @pytest.fixture(autouse=True)
    def save_first_model(self, request, monkeypatch):
        pack = Built.data.fget

        def save(built):
            data, code = pack(built), (built.record.operatorCodes or [None])[-1]
            group = f"{request.path.stem}_{code and code.builtinCode}"
            (self._folder / f"{group}-{zlib.crc32(data):08x}.tflite").write_bytes(data)
            pytest.skip()

        monkeypatch.setattr(Built, "data", property(save))


if __name__ == "__main__":
    folder, *tests = sys.argv[1:]
    Path(folder).mkdir(parents=True, exist_ok=True)
    save_containers(Path(folder))
    sys.exit(
        pytest.main(
            ["-q", *(tests or ["tests/lowering", "tests/backends", "tests/importer"])],
            [_Collector(Path(folder).resolve())],
        )
    )
