"""The two zip files, the weights beside a source and a `.keras` file, and where the record lies in them.

NumPy saves an archive again with the same names, and users edit all of its arrays in loops. So there the record is the
name of a last member. The source's `load_weights` hands that name on to a layer's configuration, which Keras saves.
"""

import hashlib
import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import numpy as np

from tflite2tf.errors import UsageError
from tflite2tf.files.archives import is_unedited_archive, member_names, write_archive
from tflite2tf.ir import Array
from tflite2tf.ir.constant import Derivation
from tflite2tf.record.format import MOST_RECORD_BYTES, RECORD_NAME, Record, parse_record, record_in_names
from tflite2tf.record.older import OPTIONS_NAME, older_keras_record
from tflite2tf.text.quoting import printable

_KERAS_MARK = b"tflite2tf"
_CONFIGURATION = "config.json"
_STRIP = 64  # columns


def _source_mark(source: Path) -> bytes:
    return b"For the source whose SHA-256 is " + hashlib.sha256(source.read_bytes()).hexdigest().encode()


def _npy(array: Array) -> bytearray:
    """Returns what `np.save` writes for the array in C order, having copied the numbers only once."""
    stream = io.BytesIO()
    header = {"descr": np.lib.format.dtype_to_descr(array.dtype), "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_1_0(stream, header)
    start = stream.tell()
    data = bytearray(start + array.nbytes)
    data[:start] = stream.getvalue()
    numbers = np.frombuffer(data, array.dtype, offset=start).reshape(array.shape)
    if array.ndim == 2 and not array.flags.c_contiguous:  # a transpose is quicker in strips that the cache holds
        for column in range(0, array.shape[1], _STRIP):
            numbers[:, column : column + _STRIP] = array[:, column : column + _STRIP]
    else:
        numbers[...] = array
    return data


def write_weights(path: Path, arrays: Mapping[str, Derivation], record: Record, source: Path) -> None:
    members = ((f"{key}.npy", _npy(np.asarray(array.load()))) for key, array in arrays.items())
    holders = [(f"{name}.npy", _npy(np.zeros(1, np.float32))) for name in record.as_names()]
    write_archive(path, chain(members, holders), _source_mark(source))


def holds_a_record(name: str) -> bool:
    """Returns whether an array of this name is only there for the sake of a record."""
    return name.startswith((RECORD_NAME, OPTIONS_NAME)) and "/" not in name


def write_keras_file(path: Path, saved: Path, record: Record) -> None:
    """Writes what Keras has `saved`, without the date and the addresses that would differ from run to run."""
    with zipfile.ZipFile(saved) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    metadata = json.loads(members["metadata.json"])
    members["metadata.json"] = json.dumps({**metadata, "date_saved": "1980-01-01@00:00:00"}).encode()
    numbers: dict[bytes, int] = {}
    members[_CONFIGURATION] = re.sub(
        rb'(?<="shared_object_id": )\d+',
        lambda address: b"%d" % numbers.setdefault(address[0], len(numbers) + 1),
        members[_CONFIGURATION],
    )
    if record.as_names()[0].encode() not in members[_CONFIGURATION]:  # it has no layer that could hold the record
        members[RECORD_NAME] = record.to_json().encode()
    write_archive(path, members.items(), _KERAS_MARK)


def is_unedited_source(source: Path, weights: Path) -> bool:
    return is_unedited_archive(weights, _source_mark(source))


def is_unedited_keras_file(path: Path) -> bool:
    """Returns whether it is as we wrote it. Format version 2 has no comment, but a member that Keras would drop."""
    if is_unedited_archive(path, _KERAS_MARK):
        return True
    return OPTIONS_NAME in member_names(path) and is_unedited_archive(path, b"")


def record_in(path: Path) -> Record | None:
    """Returns the record of either kind of file. None if it has lost that, or never had one."""
    members = member_names(path)
    if not members:
        return None
    with _opened(path) as archive:
        if RECORD_NAME in members:
            with archive.open(RECORD_NAME) as member:
                return parse_record(member.read(MOST_RECORD_BYTES))
        texts = [archive.read(_CONFIGURATION).decode(errors="replace")] if _CONFIGURATION in members else members
        return record_in_names(texts) or older_keras_record(archive)


def has_own_classes(path: Path) -> bool:
    with _opened(path) as archive:
        return b'"registered_name": "Custom>' in archive.read(_CONFIGURATION)


@contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(f"{printable(str(path))} is damaged: {error}") from error
