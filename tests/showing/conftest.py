import pytest

from tests.support.pictures import write_photo


@pytest.fixture(autouse=True)
def photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_photo("photo.png")
