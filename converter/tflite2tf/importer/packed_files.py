"""Label and vocabulary files, which the metadata tools append to a model as a zip archive, or its container holds."""

from __future__ import annotations

import zlib
from functools import partial

import numpy as np

from tflite2tf.containers import ModelFile
from tflite2tf.containers.mapping import DataStream
from tflite2tf.containers.model_file import Companion
from tflite2tf.errors import InvalidModelError
from tflite2tf.ir import Array, Constant, DType
from tflite2tf.limits import MOST_PACKED_DIRECTORY_BYTES, MOST_PACKED_FILES, Budget, check_count
from tflite2tf.text.names import unused_name
from tflite2tf.text.quoting import quoted

_START_OF_DIRECTORY = b"PK\x01\x02"
_END_OF_ARCHIVE = b"PK\x05\x06"
_LONGEST_ARCHIVE_END = 22 + 0xFFFF


def read_packed_files(file: ModelFile, budget: Budget) -> dict[str, Constant]:
    """The model's own files keep their names, which its metadata refers to."""
    files = _appended_files(file, budget)
    for name, companion in file.member.companions.items() if file.member else ():
        # The container has a limit of its own on what it unpacks.
        files[unused_name(name, files)] = Constant(DType.UINT8, (companion.size,), partial(_as_array, companion))
    return files


def _as_array(companion: Companion) -> Array:
    return np.frombuffer(companion.read(), np.uint8)


def _check_directory(data: bytes) -> None:
    if data.startswith(_START_OF_DIRECTORY):
        check_count(len(data), MOST_PACKED_DIRECTORY_BYTES, "bytes that list its packed files")


def _appended_files(file: ModelFile, budget: Budget) -> dict[str, Constant]:
    if _END_OF_ARCHIVE not in bytes(file.data[-_LONGEST_ARCHIVE_END:]):
        return {}
    import zipfile  # slow to load, and most models have no archive

    def read(member: zipfile.ZipInfo) -> Array:
        what = f"the packed file {quoted(member.filename)}"
        # With other methods, and without a size, zipfile inflates all that there is, whatever the archive declares.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InvalidModelError(f"{what} is neither stored nor deflated; pack it again")
        try:
            with archive.open(member) as stream:
                return np.frombuffer(stream.read(member.file_size), np.uint8)
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, OverflowError, RuntimeError, ValueError) as error:
            raise InvalidModelError(f"{what} is damaged ({error!r})") from error

    data = DataStream(file.data, on_read=_check_directory)
    try:
        archive = zipfile.ZipFile(data)
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError, OverflowError):
        return {}  # weights that happen to contain the marker
    data.on_read = None
    members = [member for member in archive.infolist() if not member.filename.endswith("/")]
    check_count(len(members), MOST_PACKED_FILES, "packed files")
    budget.spend(sum(member.file_size for member in members))
    return {m.filename: Constant(DType.UINT8, (m.file_size,), partial(read, m)) for m in members}
