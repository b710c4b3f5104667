"""Whatever a container holds very many of is charged to its budget, and nothing takes quadratic time."""

import struct
import time
import zipfile

import pytest

import tflite2tf
from benchmarks.containers import CONTENTS
from tests.containers.test_c_arrays import MODEL
from tests.support.containers import MODEL as MODEL_SECTION
from tests.support.containers import gzipped, litertlm, zipped
from tflite2tf import InvalidModelError
from tflite2tf.containers import open_source
from tflite2tf.errors import LimitError
from tflite2tf.limits import Allowance

SIZE = 400_000
FEW_THINGS = ("one comment", "one array", "spaces after a length", "gzip padding")


@pytest.fixture
def small_budget(monkeypatch):
    """Enough to unpack `SIZE` bytes and to scan one array in them, and little more."""
    monkeypatch.setattr("tflite2tf.containers.costs.SOURCE_BYTE", 1)
    monkeypatch.setattr("tflite2tf.containers.containers.UNPACKED_BYTES", Allowance(4 * SIZE, 0, "unpacked bytes"))


@pytest.mark.parametrize("name", CONTENTS)
def test_many_things_are_refused_and_few_are_read_quickly(name, small_budget):
    data, start = gzipped(CONTENTS[name](SIZE)), time.process_time()
    with pytest.raises(InvalidModelError) as refusal:
        tflite2tf.load(data)
    assert time.process_time() - start < 1
    assert isinstance(refusal.value, LimitError) != (name in FEW_THINGS), refusal.value


def test_a_gzip_of_several_members_with_padding():
    assert open_source(gzipped(MODEL[:5]) + bytes(7) + gzipped(MODEL[5:]) + bytes(99)).data == MODEL


def test_a_member_is_found_quickly_among_deep_folders():
    data, start = zipped({"a/" * 2000 + "m.tflite": MODEL, "n.tflite": MODEL}), time.process_time()
    assert open_source(data, "a/a").data == MODEL
    assert time.process_time() - start < 1


def test_a_long_directory_of_packed_files_is_not_parsed():
    folders = zipped({f"{number:01000}/": b"" for number in range(300)}, zipfile.ZIP_STORED)
    with pytest.raises(LimitError, match="bytes that list its packed files"):
        tflite2tf.load(MODEL + folders)


def test_a_huge_header_of_a_language_model_is_not_parsed():
    data = bytearray(litertlm([(MODEL_SECTION, None, MODEL + bytes(2**19))]))
    struct.pack_into("<Q", data, 24, 2**19)
    with pytest.raises(InvalidModelError, match="its header has over"):
        tflite2tf.load(data)
