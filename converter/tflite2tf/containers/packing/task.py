"""Writes a .task. MediaPipe runs its models where they lie in the zip, so every member is stored and aligned."""

import struct
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from tflite2tf.containers.mapping import DataStream, chunks
from tflite2tf.containers.zips import zip_directory, zip_member
from tflite2tf.errors import InvalidModelError
from tflite2tf.limits import UNPACKED_BYTES
from tflite2tf.text.quoting import quoted

_ALIGNMENT = 16  # as the schema asks of a model's buffers
_PADDING_FIELD = struct.Struct("<HHH")  # its kind, its size and the alignment, as Android's tools write it
_PADDING_KIND = 0xD935
_UTF8_NAME = 0x800  # a flag
_LONGEST_COMMENT = 0xFFFF
_LARGEST_WITHOUT_ZIP64 = 2**31 - 2**27  # a little under the size at which zipfile would choose it unasked


def write_task(old: memoryview, place: int, part: memoryview, stream: BinaryIO, ending: bytes) -> None:
    """Writes the members in their order, with `part` as the one at `place`. `ending` ends the zip's comment."""
    stream.write(bytes(bytes(old[:16]).index(b"PK")))  # some clients know a bundle by the zeros that it starts with
    with zipfile.ZipFile(stream, "w") as archive, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Duplicate name")
        archive.comment = _comment(old, ending)
        for number, (info, contents) in enumerate(zip(zip_directory(old), task_parts(old))):
            _write_member(archive, info, part if number == place else contents, stream.tell())


def task_parts(data: memoryview) -> Iterator[memoryview]:
    budget = UNPACKED_BYTES.budget(len(data))
    for info in zip_directory(data):
        try:
            yield zip_member(data, info, budget)
        except InvalidModelError as error:
            raise type(error)(f"the bundle's member {quoted(info.filename)} cannot be copied: {error}") from error


def _comment(old: memoryview, ending: bytes) -> bytes:
    """Returns the old comment and then the ending, which replaces that of an earlier copy."""
    with zipfile.ZipFile(DataStream(old)) as archive:
        comment = archive.comment
    if not ending:
        return comment
    mark = ending.rpartition(b" ")[0]
    return comment.partition(mark)[0][: _LONGEST_COMMENT - len(ending)] + ending


def _write_member(archive: zipfile.ZipFile, old: zipfile.ZipInfo, contents: memoryview, position: int) -> None:
    info = zipfile.ZipInfo(_name(old), old.date_time)
    info.create_system = old.create_system
    info.external_attr = old.external_attr
    info.comment = old.comment
    info.CRC = info.compress_size = 0  # zipfile needs them to lay out a header, and fills them in later
    is_large = len(contents) > _LARGEST_WITHOUT_ZIP64
    start = position + len(info.FileHeader(is_large))
    if start % _ALIGNMENT:
        spare = -(start + _PADDING_FIELD.size) % _ALIGNMENT
        info.extra = _PADDING_FIELD.pack(_PADDING_KIND, 2 + spare, _ALIGNMENT) + bytes(spare)
    with archive.open(info, "w", force_zip64=is_large) as member:
        for chunk in chunks(contents):
            member.write(chunk)


def _name(info: zipfile.ZipInfo) -> str:
    """Returns the name that zipfile writes as the old one's bytes. Some tools write UTF-8, and do not say so."""
    if not info.flag_bits & _UTF8_NAME:
        with suppress(UnicodeError):
            return info.filename.encode("cp437").decode()
    return info.filename
